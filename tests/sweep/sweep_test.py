"""The start of the sweep: two of each mistake, and some clean scans."""

import pytest

from tests.sweep.mistakes import MISTAKES
from tests.sweep.sweep import try_clean, try_mistake


@pytest.mark.parametrize("seed", range(2 * len(MISTAKES)))
def test_a_mistake_is_named_or_does_no_harm(seed):
    outcome = try_mistake(seed)
    assert not outcome.is_silent, outcome


@pytest.mark.parametrize("seed", range(20))
def test_a_clean_scan_gives_no_warning(seed):
    assert try_clean(seed) == []
