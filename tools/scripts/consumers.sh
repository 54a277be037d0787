# shellcheck shell=bash
# Part of tools/dev: builds conebeam as others do, for another processor and from another workspace.

# The portable C, which is the core less the CUDA back end, compiles and links for 64-bit Arm.
build_for_aarch64() {
  local sources
  mapfile -t sources < <(bazel cquery --config=cpu --output=files --noshow_progress \
    'filter("\.c$", kind("source file", deps(//:conebeam)))')
  clang-22 --target=aarch64-linux-gnu --sysroot="$CONEBEAM_ENV/aarch64-conda-linux-gnu/sysroot" \
    -std=c11 -Wall -Wextra -Werror -I. -Iinclude -fPIC -fvisibility=hidden "${sources[@]}" \
    -shared -nostdlib -fuse-ld=lld -o out/libconebeam-aarch64.so
}

# example_bazel WORKSPACE ARG...: runs Bazel in a copy of docs/examples/bazel. It knows nothing of
# the environment, and is given what it would otherwise download.
example_bazel() (
  local googletest=$ROOT/out/googletest
  mkdir -p "$googletest"
  ln -sfn "$CONEBEAM_ENV/include" "$googletest/include"
  touch "$googletest/WORKSPACE"
  cat > "$googletest/BUILD" << END
cc_library(
    name = "gtest_main",
    hdrs = glob(["include/gmock/**", "include/gtest/**"]),
    includes = ["include"],
    linkopts = ["-L$CONEBEAM_ENV/lib", "-lgmock_main", "-lgmock", "-lgtest"],
    visibility = ["//visibility:public"],
)
END
  cd "$1" || exit
  export -n CONEBEAM_ENV
  bazel --batch "$2" --symlink_prefix=/ --override_repository=googletest="$googletest" \
    --override_repository=rules_cc="$ROOT/third_party/rules_cc" \
    --override_repository=rules_java_builtin="$ROOT/third_party/rules_java" "${@:3}"
)

# It shows that the targets build and link from outside, so it spares the time to optimise them.
test_bazel_example() {
  local example=$ROOT/docs/examples/bazel log=$ROOT/out/missing-toolkit.log
  example_bazel "$example" test --repo_env=CONEBEAM_CUDA=none --per_file_copt='.*@-O0' \
    --test_output=errors //... &&
    ! example_bazel "$example" build --repo_env=CONEBEAM_CUDA=/no/toolkit //... 2> "$log" &&
    grep -q "There is no CUDA toolkit .* in /no/toolkit" "$log"
}
