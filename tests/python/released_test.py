"""Programs that were written for release 0.1.0 keep working. Its names are never edited."""

import math
import os
from pathlib import Path

import numpy as np
import pytest

import conebeam
from tests.python.names import describe

RELEASED = set(Path("tests/python/names-0.1.0.txt").read_text().splitlines())


def test_no_name_or_parameter_has_gone_or_moved():
    assert sorted(RELEASED - set(describe(conebeam))) == []


def test_no_released_call_needs_another_argument():
    released = {fact.split()[0] for fact in RELEASED}
    added = [fact.split() for fact in set(describe(conebeam)) - RELEASED]
    assert [fact for fact in added if fact[0] in released and fact[1] == "needs"] == []


@pytest.mark.parametrize(
    ("offset", "voxel_size", "size", "origin"),
    [
        ((0, 0), None, (62, 58, 62), (-36.969697, -34.5454545, -36.969697)),
        ((40, 7), None, (98, 58, 98), (-58.7878788, -30.3030303, -58.7878788)),
        ((0, -11), 0.7, (107, 100, 107), (-37.1, -41.3166667, -37.1)),
    ],
)
def test_the_default_grid_is_the_released_one(offset, voxel_size, size, origin):
    geometry = conebeam.Geometry.circular(
        90, source_to_isocentre=200, source_to_detector=330, projection_offset=offset
    )
    grid = geometry.field_of_view(conebeam.Detector((64, 47), (2, 2.5)), voxel_size)
    assert grid.size == size
    assert grid.origin == pytest.approx(origin, abs=1e-6)


def test_files_fail_with_pythons_own_exceptions(tmp_path):
    geometry = conebeam.Geometry.from_parameters(
        np.arange(4) * math.pi / 2, source_to_isocentre=200, source_to_detector=400
    )
    with pytest.raises(FileNotFoundError, match="absent.xml"):
        conebeam.Geometry.read_xml(tmp_path / "absent.xml")
    with pytest.raises(FileNotFoundError, match="absent/g.xml"):
        geometry.write_xml(tmp_path / "absent/g.xml")
    with pytest.raises(IsADirectoryError):
        conebeam.Geometry.read_xml(tmp_path)


def test_xml_goes_through_a_pipe_and_may_be_in_a_code_page(tmp_path):
    geometry = conebeam.Geometry.circular(4, source_to_isocentre=200, source_to_detector=400)
    geometry.write_xml(tmp_path / "g.xml")
    declaration = ' encoding="windows-1252"?><!-- Zo\xeb -->'
    text = (tmp_path / "g.xml").read_text().replace("?>", declaration)
    (tmp_path / "g.xml").write_text(text, encoding="cp1252")
    reading, writing = os.pipe()
    conebeam.Geometry.read_xml(tmp_path / "g.xml").write_xml(f"/dev/fd/{writing}")
    os.close(writing)
    again = conebeam.Geometry.read_xml(f"/dev/fd/{reading}")
    os.close(reading)
    assert again.matrices() == pytest.approx(geometry.matrices(), abs=1e-9)
