"""Command lines that were written for rtkfdk."""

import re
import struct

import numpy as np
import pytest

from tests.support.program import conebeam, read_mha

FLAGS = ["-g", "g.xml", "-p", ".", "-r", "views.mha", "--size", "12,8,10", "--spacing", 4]
CONFIG = """\ufeff# As gengetopt reads it.
geometry = g.xml
path="."   # a comment
regexp 'views.mha'

  size = 12,8
size=10
include "more # flags.conf"
lowmem
component = 0
""".replace("\n", "\r\n")


@pytest.fixture
def fdk(tmp_path):
    conebeam("geometry", "-n", 24, "--sid", 200, "--sdd", 400, "-o", "g.xml", cwd=tmp_path)
    sphere = ["--ellipsoid", "4,2,0,15,15,15,0.02", "--size", "32,24", "--spacing", "4,3"]
    conebeam("phantom", "-g", "g.xml", "-o", "views.mha", sphere, cwd=tmp_path)

    def run(*flags, expect=0):
        result = conebeam("fdk", *flags, "-o", "v.mha", cwd=tmp_path, expect=expect)
        return result.stderr if expect else read_mha(tmp_path / "v.mha")

    return run


def test_component_0_is_a_scalar_image(fdk):
    assert np.array_equal(fdk(FLAGS, "--component", 0), fdk(FLAGS))


def test_a_config_file_gives_the_flags_that_the_command_line_lacks(fdk, tmp_path):
    (tmp_path / "a.conf").write_text(CONFIG, encoding="utf-8")
    (tmp_path / "more # flags.conf").write_text("spacing 4\nhann = 0.5")
    assert np.array_equal(fdk("--config", "a.conf"), fdk(FLAGS, "--hann", 0.5))
    changes = ["--size", 6, "--hann", 1]
    expected = fdk(FLAGS[:6], "--spacing", 4, changes)
    assert np.array_equal(fdk(changes, "--config", "a.conf"), expected)
    assert np.array_equal(fdk("--config=a.conf", changes), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nzap = 1", "a.conf, line 2: unknown flag '--zap'"),
        ("size = 12 8", "line 1: stray text '8'"),
        ("path = 'a b", "a quote is not closed"),
        ("hann", "--hann needs a value"),
        ("nsort = 0", "--nsort takes no value"),
        ("pad = wide", "line 1: --pad: 'wide'"),
        ("include a.conf", "does one include itself?"),
        ("config = a.conf", "use include"),
        ("include absent.conf", "absent.conf: No such file"),
        ("p\0a\0d\0", "not text"),
        pytest.param("#" * (1 << 20) + "\n", "over the limit", id="large"),
    ],
)
def test_a_bad_config_file_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "a.conf").write_text(text)
    assert cause in conebeam("fdk", "--config", "a.conf", cwd=tmp_path, expect=2).stderr


def test_hnc_images_are_centred_readings_of_16_bits(fdk, tmp_path):
    header = bytearray(512)
    struct.pack_into("<2i", header, 120, 32, 24)
    struct.pack_into("<2d", header, 352, 4, 3)
    for number, view in enumerate(read_mha(tmp_path / "views.mha")):
        readings = np.round(65535 * np.exp(-view)).astype("<u2")
        (tmp_path / f"p{number}.hnc").write_bytes(header + readings.tobytes())
    expected = fdk(FLAGS)
    assert np.abs(fdk(FLAGS, "-r", "hnc") - expected).max() < 1e-3 * expected.max()
    (tmp_path / "p7.hnc").write_bytes(header + bytes(100))
    assert "p7.hnc" in fdk(FLAGS, "-r", "hnc", expect=1)


@pytest.mark.parametrize("form", ["%g", "%.4g", "%.2f", "%.3e"])
def test_a_matrix_may_be_rounded_but_not_stale(fdk, tmp_path, form):
    orbit = ["--sid", 1000.37, "--sdd", 1536.123456, "--proj_iso_x", 1.6, "-f", 0.3712345]
    conebeam("geometry", "-n", 24, orbit, "-o", "g.xml", cwd=tmp_path)
    file, expected = tmp_path / "g.xml", fdk(FLAGS)

    def rounded(text, form):
        return re.sub(r"-?\d+\.\d+(e-?\d+)?", lambda number: form % float(number[0]), text)

    text = re.sub("(?s)<Matrix>.*?</Matrix>", lambda m: rounded(m[0], form), file.read_text())
    file.write_text(text)
    assert np.array_equal(fdk(FLAGS), expected)
    text = re.sub(r"(Angle|Distance)>[\d.]+<", lambda m: rounded(m[0], "%g"), text)
    file.write_text(text)
    assert np.abs(fdk(FLAGS) - expected).max() < 1e-3 * expected.max()
    file.write_text(text.replace("<GantryAngle>45.3712<", "<GantryAngle>45.5<"))
    assert "the Matrix of view 3" in fdk(FLAGS, expect=1)
