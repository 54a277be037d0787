"""Past each limit there is one line that names the cause, and no file is left behind."""

import re
import shutil
from pathlib import Path

import pytest

from tests.limits.cases import CASES, prepare
from tests.support.program import PROGRAM, conebeam


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        prepare(PROGRAM)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_by_name(good, tmp_path, monkeypatch, name):
    spoil, command, cause = CASES[name]
    monkeypatch.chdir(shutil.copytree(good, tmp_path / "case"))
    if spoil:
        spoil()
    before = set(Path().rglob("*"))
    result = conebeam(command.split(), expect=None)
    assert result.returncode in (1, 2)
    assert re.fullmatch(f"conebeam: .*{cause}.*\n", result.stderr)
    assert set(Path().rglob("*")) == before
