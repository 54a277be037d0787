"""Scripts that were written for a release keep their meaning."""

import re
from pathlib import Path

from tests.support.program import conebeam

LINES = (Path(__file__).parent / "flags_0_1.txt").read_text().splitlines()[1:]


def meaning(command, word):
    """Every flag refuses an empty value, and names itself in doing so."""
    error = conebeam(command, f"--{word}=", expect=2).stderr
    return re.match(r"conebeam: (?:--([\w-]+))?", error)[1]


def test_each_released_prefix_keeps_its_meaning():
    for command, flag, prefix in map(str.split, LINES):
        assert meaning(command, prefix) == flag


def test_no_released_prefix_hides_a_later_flag():
    released = {line.split()[1] for line in LINES}
    listed = re.findall(r"^ +(?:-\w, )?--([\w-]+)", conebeam("fdk", "--help").stdout, re.MULTILINE)
    later = set(listed) - released
    assert "strict" in later
    assert {flag: meaning("fdk", flag) for flag in later} == {flag: flag for flag in later}
    assert meaning("fdk", "skip") == "skip-views"
