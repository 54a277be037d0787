# shellcheck shell=bash
# Part of tools/dev: creates the environment, keeps it current and runs Bazel in it.

find_installer() {
  local name
  for name in "${MAMBA_EXE:-}" micromamba mamba "${CONDA_EXE:-}" conda; do
    if command -v "$name"; then
      return
    fi
  done
  die "found no micromamba, mamba or conda. Install one, for example as" \
    "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html describes."
}

packages_in() { grep -oE '^  - [^ ]+' "$1" | sort; }

# The environment keeps a copy of the file that it was made from. It serves any checkout that asks
# for no package beyond those.
environment_is_current() {
  local has=$CONEBEAM_ENV/environment.yml wants=$ROOT/environment.yml
  [[ -f $has && -z $(comm -13 <(packages_in "$has") <(packages_in "$wants")) ]]
}

install_environment() {
  local installer action=(env create)
  installer=$(find_installer)
  if [[ -d $CONEBEAM_ENV/conda-meta ]]; then
    action=(env update)
  fi
  echo "tools/dev: installing environment.yml into $CONEBEAM_ENV"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$installer" "${action[@]}" --quiet --prefix "$CONEBEAM_ENV" --file "$ROOT/environment.yml"
  cp "$ROOT/environment.yml" "$CONEBEAM_ENV/environment.yml"
}

enter_environment() {
  CONEBEAM_ENV=$(realpath -m "${CONEBEAM_ENV:-${XDG_CACHE_HOME:-$HOME/.cache}/conebeam/env}")
  CONEBEAM_TEST_DATA=$(realpath -m "${CONEBEAM_TEST_DATA:-$ROOT/../shared/data}")
  if ! environment_is_current; then
    mkdir -p "$(dirname "$CONEBEAM_ENV")"
    (
      flock 9
      environment_is_current || install_environment
    ) 9> "$CONEBEAM_ENV.lock" >&2
  fi
  export CONEBEAM_ENV CONEBEAM_TEST_DATA
  export PATH=$CONEBEAM_ENV/bin:$PATH
  export PYTHONNOUSERSITE=1
}

# conda's `bazel` is a wrapper that splits arguments at spaces, so this calls what it wraps. The
# output root must be the wrapper's: Bazel's own programs find their libraries relative to it.
bazel() {
  local tool=$CONEBEAM_ENV/bin/x86_64-conda-linux-gnu
  CC=$tool-gcc AR=$tool-ar CUDA_HOME=$CONEBEAM_ENV BAZEL_LINKOPTS=-Wl,--as-needed \
    bazel-real --output_user_root "$CONEBEAM_ENV/share/bazel" "$@"
}
