#!/usr/bin/env bash
# The program behind cone_pytest. Bazel starts it in the root of the test's runfiles.
exec python -B -m pytest --rootdir=. -p no:cacheprovider --basetemp="$TEST_TMPDIR/pytest" \
  --junitxml="$XML_OUTPUT_FILE" -k "${TESTBRIDGE_TEST_ONLY:-}" "$@"
