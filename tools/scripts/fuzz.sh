# shellcheck shell=bash
# Part of tools/dev: fuzzes with coverage, under the sanitizers.

command_fuzz() {
  cd "$ROOT" || exit
  bazel build --config=fuzz //tests/fuzz:fuzzer
  python -B -m tests.fuzz.run "$@"
}
