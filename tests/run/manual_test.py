"""The commands that docs/output.md and docs/scaling.md show."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.run.scans import PROGRAM, read_mha

HEADER = (
    "NDims = 2\nDimSize = 44 40\nElementSpacing = 10 10\nOffset = -215 -195\n"
    "ElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", ["output.md", "scaling.md"])
def test_every_command_of_a_page_works(scan, run, tmp_path, name):
    folder = tmp_path / "scan"
    folder.mkdir()
    shutil.copy(scan.geometry, folder)
    for number, view in enumerate(read_mha(scan.exact)):
        (folder / f"view{number}.mha").write_bytes(HEADER.encode() + view.tobytes())
    for copy in ["scans/a", "scans/b"]:
        shutil.copytree(folder, tmp_path / copy)
    page = Path("docs", name).read_text()
    (tmp_path / "jobs.json").write_text("".join(blocks(page, "json")))
    script = "".join(blocks(page, "sh"))
    path = f"{PROGRAM.parent}:{os.environ['PATH']}"
    run("sh", "-ec", script, cwd=tmp_path, env=os.environ | {"PATH": path})
    outputs = re.findall(r" -o (\S+)", script)
    assert outputs and all((tmp_path / output).exists() for output in outputs)
