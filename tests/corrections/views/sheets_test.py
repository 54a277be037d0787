"""Contact sheets of a setting."""

import struct
import zlib

import numpy as np
import pytest

import conebeam
from tests.corrections.views.scans import INSERTS, WATER, Rig, flags, rod
from tests.support.program import conebeam as program

LABEL = 21  # rows of pixels
VALUES = {
    "ring_window": [3, 9, 21],
    "delta_beta": [1e5, 1e6, 4e6],
    "paganin_length": [0, 1, 3],
    "pad": [0, "auto", 0.1],
    "beam_hardening": [(0, 1), 0.3, (0, 1, 0, 0.2)],
    "cutoff": [0.2, 0.5, 1],
}


def read_png(path):
    """The rows of an 8-bit grey picture, still with the PNG filters, which look one row up."""
    data, at, packed = path.read_bytes(), 8, b""
    width, height = struct.unpack(">II", data[16:24])
    while at < len(data):
        size, kind = struct.unpack(">I4s", data[at : at + 8])
        packed += data[at + 8 : at + 8 + size] if kind == b"IDAT" else b""
        at += size + 12
    return np.frombuffer(zlib.decompress(packed), np.uint8).reshape(height, width + 1)


@pytest.fixture
def settings(tmp_path):
    rig = Rig(views=48, columns=64)
    stripes = np.random.default_rng(1).normal(0, 0.02, 64)
    return rig.write(tmp_path / "scan", rig.project([rod(0, 0, 50, WATER), *INSERTS]) + stripes)


@pytest.mark.parametrize("name", VALUES)
def test_a_tile_is_what_its_value_gives(tmp_path, settings, name):
    """A sheet of one tile from a scan that has the value equals that from a scan that lacks it."""
    settings |= {"no_checks": True, "hardware": "cpu", "threads": 1, "energy": 20}
    pictures = set()
    with conebeam.open_scan(**settings) as scan:
        before = scan.reconstruct(size=8).array
        for value in VALUES[name]:
            scan.write_sheet(tmp_path / "a.png", name, [value])
            pictures.add(read_png(tmp_path / "a.png")[LABEL:].tobytes())
        assert np.array_equal(scan.reconstruct(size=8).array, before)
    assert len(pictures) == 3
    own = {"energy": None} if name == "paganin_length" else {}
    with conebeam.open_scan(**settings | own | {name: value}) as scan:
        scan.write_sheet(tmp_path / "b.png", count=1)
    assert np.array_equal(*(read_png(tmp_path / n)[LABEL + 1 :] for n in ("a.png", "b.png")))


def test_the_command_line_has_a_usual_series_and_takes_lists(tmp_path, settings):
    job = ["calibrate", *flags(settings), "--hardware=cpu", "--sheet", tmp_path / "sheet.png"]
    program(job, "--sheet-of", "pad")
    rows = len(read_png(tmp_path / "sheet.png"))
    program(job, "--sheet-of", "beam-hardening", "--sheet-values", "0,1 0,1,0.2")
    lists = read_png(tmp_path / "sheet.png")
    assert rows == 3 * len(lists)
    program(job, "--sheet-of", "beam-hardening", "--sheet-values", "0,0.2")
    assert np.array_equal(read_png(tmp_path / "sheet.png")[LABEL + 1 :], lists[LABEL + 1 :])
    for wrong, words in [
        (["--sheet-of", "sid"], "no sheet of 'sid'"),
        (["--sheet-of", "ring-window", "--sheet-values", "3,4"], "odd"),
        (["--sheet-values", "3"], "--sheet-of"),
        (["--sheet-of", "pad", "--sheet-count", "3"], "--sheet-values"),
    ]:
        result = program(job, wrong, expect=None)
        assert result.returncode in (1, 2) and words in result.stderr
