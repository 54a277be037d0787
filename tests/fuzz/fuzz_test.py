"""A short run of each fuzz target, with the same inputs every time."""

from pathlib import Path

import pytest

from tests.fuzz.run import fuzz
from tests.fuzz.seeds import TARGETS

PROGRAM = Path("tests/fuzz/fuzzer").resolve()
RUNS = 2000


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_read_or_refused(target, tmp_path):
    flags = ["-seed=1", f"-runs={RUNS}", "-keep_seed=1", "-reload=0", "-use_cmp=0", "-use_memmem=0"]
    code, log = fuzz(PROGRAM, target, tmp_path, *flags, tmp_path / "corpus")
    assert code == 0, log[-8000:]
    assert f"Done {RUNS} runs" in log
