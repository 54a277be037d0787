# shellcheck shell=bash
# Part of tools/dev: runs every check, and counts them. Each check appends "OUTCOME NAME" to $RESULTS.

announce() { echo "== $* (at $SECONDS s)"; }

start_checks() {
  cd "$ROOT" || exit
  mkdir -p out
  RESULTS=$ROOT/out/test-results.txt
  : > "$RESULTS"
}

# check NAME COMMAND...: counts a command as one test.
check() {
  local outcome=passed
  announce "$1"
  "${@:2}" || outcome=failed
  echo "$outcome $1" >> "$RESULTS"
}

# bazel_tests NAME OPTION...: counts each case of each test program. A failure that no case accounts
# for, such as a file that does not compile, counts as one more.
bazel_tests() {
  local name=$1 status=0 events=$ROOT/out/test-events.json cases
  announce "$name"
  bazel test --keep_going --build_event_json_file="$events" "${@:2}" //... || status=$?
  cases=$(python "$ROOT/tools/scripts/count_tests.py" "$events") || status=$?
  if ((status != 0)) && ! grep -q '^failed' <<< "$cases"; then
    cases+=$'\n'"failed the build"
  fi
  sed -n "s/ / ($name) /p" <<< "$cases" >> "$RESULTS"
}

count() { grep -c "^$1" "$RESULTS" || true; }

# Tests that lack different files of the test data are counted under one reason.
summarise() {
  announce "summary"
  grep '^failed' "$RESULTS" || true
  sed -n 's/^skipped.*\t//p' "$RESULTS" |
    sed 's/^set CONEBEAM_TEST_DATA: .*/the test data are missing: set CONEBEAM_TEST_DATA/' |
    sort | uniq -c | sort -rn | sed -E 's/^ *([0-9]+) /\1 skipped: /'
  echo "$(count passed) passed, $(count failed) failed, $(count skipped) skipped"
  (($(count failed) == 0))
}

command_test() {
  local linter
  start_checks
  choose_files
  for linter in "${LINTERS[@]}"; do
    check "${linter/_/-}" "lint_$linter"
  done
  bazel_tests "address and undefined behaviour sanitizers" \
    --config=asan --build_tests_only --test_tag_filters=asan
  bazel_tests "thread sanitizer" --config=tsan --build_tests_only --test_tag_filters=tsan
  bazel_tests "without CUDA" --config=cpu --build_tests_only --test_tag_filters=cpu
  check "the portable C for aarch64" build_for_aarch64
  check "a second Bazel workspace" test_bazel_example
  # Last, so that bazel-bin is left with the programs that users want.
  bazel_tests "optimised"
  check "the demo" command_demo
  summarise
}
