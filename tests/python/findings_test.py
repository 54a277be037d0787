"""Warnings with codes, for arrays."""

import math

import numpy as np
import pytest

import conebeam
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PHANTOM, PROJECTIONS, reconstruct

pytestmark = pytest.mark.filterwarnings("error")

LENGTHS = {"source_to_isocentre": 200, "source_to_detector": 400}
TRANSMISSION = np.exp(-PROJECTIONS)


def circular(views=90, **parameters):
    return conebeam.Geometry.circular(views, **LENGTHS, **parameters)


def from_angles(angles):
    return conebeam.Geometry.from_parameters(angles, **LENGTHS)


def codes(call):
    with pytest.warns(conebeam.ReconstructionWarning) as caught:
        call()
    assert {warning.filename.split("/")[-2] for warning in caught} == {"python"}  # the caller's
    return [warning.message.code for warning in caught]


@pytest.mark.parametrize(
    "make",
    [
        *(lambda arc=arc: circular(arc=arc) for arc in (360, -360, 180, 200.5, 90, 720)),
        lambda: circular(72, arc=360),
        lambda: circular(9000, arc=360),
        lambda: circular(first_angle=90),
        lambda: circular(first_angle=-22.5),
        lambda: circular(in_plane_angle=0.84),
        lambda: circular(in_plane_angle=90),
        lambda: circular(out_of_plane_angle=30),
        lambda: circular(out_of_plane_angle=3),
        lambda: from_angles(np.linspace(0, 180, 721, dtype=np.float32)),
        lambda: from_angles(np.arange(200) * 137.508 % 360),
        lambda: from_angles(np.random.default_rng(1).normal(np.arange(360), 0.01)),
        lambda: reconstruct(short_scan_gap=20),
    ],
)
def test_degrees_in_place_of_radians_give_a_warning(make):
    assert codes(make) == ["degrees-as-radians"]


@pytest.mark.parametrize(
    "make",
    [
        *(lambda turns=turns: circular(401, arc=turns * math.tau) for turns in (-1, 2, 10.5)),
        lambda: circular(arc=6.28, first_angle=3),
        lambda: circular(first_angle=np.radians(725)),
        lambda: circular(in_plane_angle=1.57, out_of_plane_angle=0.05),
        lambda: circular(in_plane_angle=math.pi, out_of_plane_angle=np.radians(31.7)),
        lambda: from_angles(np.arange(500) * math.pi * (3 - 5**0.5)),
        lambda: from_angles(np.radians(np.arange(4000, dtype=np.float32))),
        lambda: from_angles(np.random.default_rng(1).normal(np.arange(3000) / 57, 0.001)),
        lambda: from_angles(0),
    ],
)
def test_radians_give_none(make):
    assert make().findings == ()


@pytest.mark.parametrize(
    "readings",
    [
        (50000 * TRANSMISSION).astype(np.uint16),
        (200 * TRANSMISSION).astype(np.uint8),
        np.random.default_rng(1).poisson(900 * TRANSMISSION).astype(np.float32),
        4e6 * TRANSMISSION.astype(np.float64),
        TRANSMISSION,
        TRANSMISSION[:, [24] * 48],  # a rod that is longer than the detector
    ],
)
def test_readings_without_a_logarithm_give_a_warning(readings):
    assert codes(lambda: reconstruct(readings)) == ["no-logarithm"]
    rings = conebeam.Corrections(rings=np.zeros(DETECTOR.shape))
    assert codes(lambda: reconstruct(readings, corrections=rings)) == ["no-logarithm"]
    reconstruct(readings, corrections=conebeam.Corrections(open_beam=readings.max()))


@pytest.mark.parametrize("scale", [30, 100])
def test_line_integrals_of_any_size_give_none(scale):
    reconstruct(conebeam.Phantom.shepp_logan(scale).project(GEOMETRY, DETECTOR))
    reconstruct((600 * scale * PROJECTIONS).astype(np.uint16))
    reconstruct(0 * PROJECTIONS)


def test_a_filter_lists_the_findings_of_its_geometry_and_of_its_last_scan():
    with pytest.warns(conebeam.ReconstructionWarning):
        geometry = circular(60, first_angle=90)
    fdk = conebeam.FDK(geometry, DETECTOR, GRID, hardware="cpu", streaming=True)
    assert codes(lambda: fdk.push(0, 1000 * TRANSMISSION[0])) == ["no-logarithm"]
    fdk.push(1, 1000 * TRANSMISSION[1])
    assert [(each.code, each.level) for each in fdk.findings] == [
        ("degrees-as-radians", "warning"),
        ("no-logarithm", "warning"),
    ]
    fdk.discard()
    fdk.update(PROJECTIONS)
    assert [each.code for each in fdk.findings] == ["degrees-as-radians"]


def test_strict_makes_a_warning_an_error():
    with pytest.warns(conebeam.ReconstructionWarning):
        geometry = circular(60, arc=360)
    for options, code in [
        ({"geometry": geometry}, "degrees-as-radians"),
        ({"projections": TRANSMISSION}, "no-logarithm"),
    ]:
        with pytest.raises(conebeam.CheckError) as caught:
            reconstruct(**options, strict=True)
        assert caught.value.code == code
    assert np.array_equal(reconstruct(strict=True), reconstruct())


def test_check_finds_nothing_in_a_sound_scan():
    counts = (50000 * TRANSMISSION).astype(np.uint16)
    corrections = conebeam.Corrections(open_beam=50000)
    result = conebeam.check(counts, GEOMETRY, pixel_size=(2, 2.5), corrections=corrections)
    assert [each for each in result.findings if each.level == "warning"] == []
    assert result.faulty_views == {}


def test_check_names_a_wrong_axis_and_truncation():
    shifted = PHANTOM.project(circular(60, projection_offset=(-6, 0)), DETECTOR)
    assert codes(lambda: conebeam.check(shifted, GEOMETRY, detector=DETECTOR)) == ["wrong-axis"]
    narrow = PROJECTIONS[:, :, 16:48]
    assert "truncated" in codes(lambda: conebeam.check(narrow, GEOMETRY, pixel_size=(2, 2.5)))


def test_check_lists_the_faulty_views():
    counts = 50000 * TRANSMISSION
    counts[17], counts[40] = 50000, 0
    options = {"detector": DETECTOR, "corrections": conebeam.Corrections(open_beam=50000)}
    with pytest.warns(conebeam.ReconstructionWarning):
        result = conebeam.check(counts, GEOMETRY, **options)
    assert result.faulty_views == {17: "blank", 40: "unwritten"}
    assert {"blank-views", "unwritten-views"} <= {each.code for each in result.findings}
    with pytest.raises(conebeam.CheckError):
        conebeam.check(counts, GEOMETRY, **options, strict=True)
