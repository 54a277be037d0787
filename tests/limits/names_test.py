"""Names and metadata text stay text, whatever bytes they hold."""

import json
import os
import re
import shutil

import pydicom
import pytest

from tests.limits.cases import prepare
from tests.support.program import PROGRAM, conebeam, read_report

ODD = b'odd"\\<&%s%n\x1b[2J\r\xc2\x9b\xff\xc2\xb5'
SHOWN = 'odd"\\<&%s%n\\x1b[2J\\x0d\\xc2\\x9b\\xffµ'
FLAGS = ["--hardware", "cpu", "--size", 4, "--no-auto-centre"]
NIKON = (
    b"[XTekCT]\nSrcToObject=200\nSrcToDetector=400\nDetectorPixelsX=8\nDetectorPixelsY=8\n"
    b"DetectorPixelSizeX=1\nDetectorPixelSizeY=1\nProjections=4\nAngularStep=90\nWhiteLevel=2000\n"
)


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Its name is odd, and so is a value of its metadata that causes a warning."""
    monkeypatch.chdir(tmp_path)
    prepare(PROGRAM)
    (tmp_path / "scan/a.xtekct").write_bytes(NIKON + b"MedianFilterKernelSize=" + ODD)
    return shutil.move("scan", os.fsdecode(ODD))


@pytest.mark.parametrize("command", ["info", "fdk --verbose -o v.mha", "batch -o volumes"])
def test_the_terminal_gets_no_control_character(scan, command):
    result = conebeam(command.split(), scan, FLAGS)
    printed = result.stdout + result.stderr
    assert f"{SHOWN}/a.xtekct" in printed and printed.count(SHOWN) >= 2
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f]", printed)


def test_json_holds_them_as_strings(scan):
    conebeam("fdk", scan, FLAGS, "-o", "v.mha")
    for report in [
        read_report("v.mha"),
        json.loads(conebeam("info", scan, FLAGS, "--json").stdout),
    ]:
        assert any(warning.count(SHOWN) == 2 for warning in report["warnings"])


def test_dicom_and_xml_hold_none_of_them(scan, tmp_path):
    conebeam("fdk", scan, FLAGS, "-o", f"{scan}.series", "--format", "dicom")
    conebeam("geometry", "-n", 4, "-o", f"{scan}.xml")
    slices = list((tmp_path / f"{scan}.series").iterdir())
    assert [pydicom.dcmread(file).Rows for file in slices] == [4] * 4
    assert not any(b"odd" in file.read_bytes() for file in slices)
    assert (tmp_path / f"{scan}.xml").read_bytes() == (tmp_path / "g.xml").read_bytes()
