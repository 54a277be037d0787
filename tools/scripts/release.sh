# shellcheck shell=bash
# Part of tools/dev: makes a release, and checks it in the ways that are too slow for CI.

package_needs() { [[ $1 == wheel ]] && echo //tools/python || echo //tools/package; }

package() (
  cd "$ROOT" || exit
  bazel build --show_result=0 "$(package_needs "$1")" && python -B -m tools.package.package "$@"
)

# For pip: `wheel FOLDER` or `io-wheel FOLDER`. pip's clone is temporary, so this leaves no Bazel
# server and no outputs behind. A cache beside the environment spares the second wheel the core.
command_pip-build() (
  cd "$ROOT" || exit
  outputs=$(mktemp -d)
  trap 'chmod -R u+w "$outputs" && rm -rf "$outputs"' EXIT
  bazel --batch --output_base="$outputs/base" build --symlink_prefix="$outputs/" \
    --disk_cache="$CONEBEAM_ENV.cache" "$(package_needs "$1")"
  python -B -m tools.package.package --built "$outputs/bin" "$@"
)

command_package() {
  package archive "$ROOT/dist"
  package wheel "$ROOT/dist"
  package io-wheel "$ROOT/dist"
}

command_install() {
  (($# == 1)) || die "install takes one folder, such as ~/.local"
  package install "$(realpath -m "$1")"
}

command_abi() {
  cd "$ROOT" || exit
  bazel build //:libconebeam.so //:libconebeam_io.so
  python -B tests/api/abi.py tests/api/abi.txt bazel-bin/libconebeam{,_io}.so
}

install_from_git() (
  git clone --quiet "file://$ROOT" "$1/clone" && cd "$1/clone" || exit
  trap 'bazel clean --expunge' EXIT
  tools/dev install "$1/prefix" &&
    (cd "$1" && run_demo env -i prefix/bin/conebeam)
)

pip_from_git() {
  python -m venv "$1/from-git" &&
    "$1/from-git/bin/pip" install "conebeam[io] @ git+file://localhost$ROOT" &&
    (cd "$1" && run_demo env -i from-git/bin/conebeam &&
      env -i from-git/bin/python -c 'import conebeam
print(conebeam.reconstruct(geometry="geometry.xml", path=".", regexp="^projections", size=32))')
}

depend_through_git() {
  local workspace=$1/workspace program
  cp -r "$ROOT/docs/examples/bazel" "$workspace"
  sed -i -e '1a load("@bazel_tools//tools/build_defs/repo:git.bzl", from_git = "git_repository")' \
    -e 's/^local_repository(/from_git(/' \
    -e "s|path = .*|remote = \"file://$ROOT\", commit = \"$(git rev-parse HEAD)\",|" \
    "$workspace/WORKSPACE"
  cat >> "$workspace/WORKSPACE" << END
load("@conebeam//tools/bazel:dependencies.bzl", "conebeam_io_dependencies")
conebeam_io_dependencies(prefix = "$CONEBEAM_ENV")
END
  cp "$ROOT/docs/examples/c/from_folder.c" "$workspace"
  echo 'cc_binary(name = "io", srcs = ["from_folder.c"], deps = ["@conebeam//:conebeam_io"])' \
    >> "$workspace/BUILD.bazel"
  example_bazel "$workspace" test --test_output=errors //... || return
  program=$(example_bazel "$workspace" info bazel-bin)/sphere_test
  x86_64-conda-linux-gnu-nm "$program" | grep '_fatbin$' &&
    example_bazel "$workspace" clean --expunge
}

compare_with_rtk() {
  package wheel "$1" && python -m venv "$1/venv" &&
    "$1/venv/bin/pip" install --quiet "$1"/*.whl itk-rtk pytest &&
    "$1/venv/bin/python" -B -m pytest -p no:cacheprovider -s tests/release/rtk_test.py
}

# Of the last commit, but for the wheel. It needs a network, for NumPy and RTK.
command_check-release() {
  local name
  start_checks
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
  (($# > 0)) || set -- install_from_git pip_from_git depend_through_git compare_with_rtk
  for name in "$@"; do
    check "$name" "$name" "$SCRATCH"
  done
  summarise
}
