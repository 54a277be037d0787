"""README.md and docs/*.md: their commands work, and what they name exists."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.program import PATIENCE, PROGRAM, conebeam, read_mha

ROOT = Path("README.md").resolve().parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# Every other command in a block of `sh` or `console` is run as it stands.
NOT_RUN = {
    "tools/dev test": "it is what runs this test",
    "tools/dev demo": "`tools/dev test` runs it last",
    "tools/dev bazel": "Bazel cannot run inside one of its own tests",
    "tools/dev install": "it needs Bazel; tests/package runs the program that it calls",
    "tools/dev package": "the same",
    "pip install dist/": "tests/package/wheel_test.py installs the wheels",
    "python -m tools.bench": "it takes minutes and a GPU; tests/bench runs it on a tiny scan",
    "export PKG_CONFIG_PATH=PREFIX": "tests/package/archive_test.py builds against a prefix",
    "cc reconstruct.c": "the same",
    "cc from_folder.c": "the same",
    "conebeam fdk tooth.h5": "tests/scanners/beamlines_test.py runs it, with its file",
    "conebeam fdk neutron_sinogram.tif": "the same",
    "conebeam fdk scan.h5 --dataset": "the same",
    "conebeam fdk sinograms": "the same",
}

# These print the axis or the range of values that they found. The rest must be quiet.
TELLS_FINDINGS = "calibrate|--sid .* --pixel|dicom"

SCAN_FOLDERS = ["scan", "scan_folder", "another_scan", "scans/a", "scans/b"]
VIEW_HEADER = (
    b"NDims = 2\nDimSize = 44 40\nElementSpacing = 10 10\nOffset = -215 -195\n"
    b"ElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def commands(page):
    """Each command, with the output that the page shows for it or None."""
    for block in blocks(page, "(?:sh|console)"):
        block = block.replace("\\\n", "")
        if block.startswith("$ "):
            yield from re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
        else:
            yield from ((line, None) for line in block.splitlines() if line)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The scans that the pages take for granted."""
    folder = tmp_path_factory.mktemp("folders")
    geometry, stack, images = folder / "g.xml", folder / "stack.mha", folder / "images"
    conebeam("geometry", "-n", 36, "-o", geometry)
    conebeam("phantom", "-g", geometry, "--size", "44,40", "--spacing", 10, "-o", stack)
    images.mkdir()
    for number, view in enumerate(read_mha(stack)):
        (images / f"view{number}.mha").write_bytes(VIEW_HEADER + view.tobytes())
    for name in SCAN_FOLDERS:
        shutil.copy(geometry, shutil.copytree(images, folder / name) / "geometry.xml")
    geometry.unlink()
    stack.unlink()
    return folder


@each_page
def test_every_command_works(page, folders, request, tmp_path):
    shutil.copytree(folders, tmp_path, dirs_exist_ok=True)
    (tmp_path / "jobs.json").write_text("".join(blocks(page, "json")))
    environment = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": environment, "text": True, "timeout": PATIENCE}
    for command, shown in commands(page):
        if command.startswith(tuple(NOT_RUN)):
            continue
        if " cylinder/" in command and not (tmp_path / "cylinder").exists():
            cylinder = request.getfixturevalue("data").absolute() / "cylinder"
            (tmp_path / "cylinder").symlink_to(cylinder)
        result = subprocess.run(["sh", "-ec", command], capture_output=True, **options)
        assert result.returncode == 0, f"{command}\n{result.stderr}"
        if shown is not None:
            assert result.stdout + result.stderr == shown, command
        elif not re.search(TELLS_FINDINGS, command):
            assert result.stderr == "", command
        assert all((tmp_path / name).exists() for name in re.findall(r" -o (\S+)", command))


def test_each_flag_of_the_walkthrough_mends_its_fault(run, tmp_path):
    table = run(sys.executable, ROOT / "tools/scripts/walkthrough.py", PROGRAM, tmp_path)
    right, *faults = map(str.split, table.splitlines())
    assert right[3:] == [], "a clean scan gives no warning"
    assert [name for name, wrong, mended, *_ in faults if float(mended) > 0.7 * float(wrong)] == []
    rows = re.findall(r"slice-(\w+)\.png(.*)", prose(ROOT / "docs/walkthrough.md"))
    shown = {name: re.findall(r"`(\w[\w-]*)`", row) for name, row in rows}
    assert shown == {name: codes for name, _, _, *codes in [right, *faults]}


def test_each_command_that_is_not_run_is_still_shown():
    shown = [command for page in PAGES for command, _ in commands(page)]
    assert [start for start in NOT_RUN if not any(c.startswith(start) for c in shown)] == []


@each_page
def test_every_block_says_its_language(page):
    assert "" not in re.findall(r"^```(.*)", page.read_text(), re.MULTILINE)[::2]
    assert blocks(page, "(?:bash|shell)") == [], "write sh, so that the commands are run"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_every_link_resolves(page):
    for link in re.findall(r"\]\((?!https:)(.*?)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_every_source_file_that_is_named_exists(page):
    paths = re.findall(r"`((?:hal|recon|tools|tests|third_party|docs)/[\w./-]+)[` ]", prose(page))
    headers = [f"include/{name}" for name in re.findall(r"`(conebeam/[\w/]+\.h)`", prose(page))]
    assert [path for path in paths + headers if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_every_flag_of_the_help_is_in_the_manual():
    names = re.findall(r"^  (\w+)  ", conebeam("--help").stdout, re.MULTILINE)
    assert {"fdk", "calibrate", "devices"} <= set(names)
    helps = "".join(conebeam(name, "--help").stdout for name in names)
    flags = set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", helps, re.MULTILINE))
    manual = "".join(page.read_text() for page in PAGES)
    assert flags - set(re.findall(r"--[\w-]+", manual)) == set()
