# shellcheck shell=bash
# Part of tools/dev: the formatters and linters.

C_FILES='\.(c|cc|cu|cuh|h)$'
BAZEL_FILES='(^|/)WORKSPACE$|\.(bazel|bzl|BUILD)$'
PYTHON_FILES='\.py$'
TYPED_PYTHON_FILES='^(docs|tools)/.*\.py$'
SHELL_FILES='\.sh$|^tools/dev$|^\.ci/run$'

# A source archive has no repository. An empty one then serves, to apply .gitignore.
list_files() (
  if [[ $(git -C "$ROOT" rev-parse --show-toplevel 2> /dev/null) != "$ROOT" ]]; then
    git init --quiet --bare "$ROOT/out/empty.git"
    export GIT_DIR=$ROOT/out/empty.git GIT_WORK_TREE=$ROOT
  fi
  git ls-files --full-name --cached --others --exclude-standard -- "$@"
)

# Sets FILES to the given files and folders, or to the whole project, and moves to its root.
choose_files() {
  local file
  FILES=()
  while IFS= read -r file; do
    if [[ -f $ROOT/$file ]]; then
      FILES+=("$file")
    fi
  done < <(list_files "${@:-$ROOT}")
  ((${#FILES[@]} > 0)) || die "there is no source file in ${*:-$ROOT}"
  cd "$ROOT" || exit
}

# on_files PATTERN PROGRAM...: runs the program on the chosen files that match, if there are any.
on_files() {
  local matches
  mapfile -t matches < <(printf '%s\n' "${FILES[@]}" | grep -E "$1")
  ((${#matches[@]} == 0)) || "${@:2}" "${matches[@]}"
}

clang_tidy() {
  bazel build --aspects=//tools/bazel:clang_tidy.bzl%clang_tidy --keep_going --show_result=0 \
    --norun_validations "${@/#/--output_groups=tidy/}" //...
}

lint_clang_format() { on_files "$C_FILES" clang-format --dry-run --Werror; }

lint_buildifier() {
  on_files "$BAZEL_FILES" buildifier -mode=check -lint=warn -warnings="$BUILDIFIER_WARNINGS"
}

lint_ruff() {
  on_files "$PYTHON_FILES" ruff check --quiet && on_files "$PYTHON_FILES" ruff format --quiet --diff
}

lint_mypy() { on_files "$TYPED_PYTHON_FILES" mypy --no-error-summary; }

lint_shellcheck() { on_files "$SHELL_FILES" shellcheck --external-sources; }

lint_clang_tidy() { on_files '\.(c|cc)$' clang_tidy; }

LINTERS=(clang_format buildifier ruff mypy shellcheck clang_tidy)

# The build uses the rules built into Bazel 7, since loading them would need a download.
BUILDIFIER_WARNINGS=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-import
BUILDIFIER_WARNINGS+=,-native-cc-common,-native-cc-info,-native-cc-toolchain
BUILDIFIER_WARNINGS+=,-native-cc-toolchain-suite,-native-sh-test,-native-sh-binary

command_lint() {
  local linter status=0
  choose_files "$@"
  for linter in "${LINTERS[@]}"; do
    "lint_$linter" || status=1
  done
  return "$status"
}

command_format() {
  choose_files "$@"
  on_files "$C_FILES" clang-format -i
  on_files "$BAZEL_FILES" buildifier
  on_files "$PYTHON_FILES" ruff format --quiet
}
