import copy
import math

import numpy as np
import pytest

import conebeam
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PHANTOM, error, reconstruct


def test_astras_cone_vec_about_z_gives_the_phantom():
    angles = np.arange(60) * math.tau / 60
    sine, cosine, zero = np.sin(angles), np.cos(angles), 0 * angles
    source, centre = [200 * sine, -200 * cosine, zero], [-200 * sine, 200 * cosine, zero]
    vectors = np.column_stack(
        [*source, *centre, 2 * cosine, 2 * sine, zero, zero, zero, zero + 2.5]
    )
    geometry = conebeam.Geometry.from_astra(
        {"type": "cone_vec", "Vectors": vectors, "DetectorColCount": 64, "DetectorRowCount": 48}
    )
    assert geometry.vectors() == pytest.approx(vectors, abs=1e-9)
    volume = conebeam.fdk(PHANTOM.project(geometry), geometry, GRID, hardware="cpu")
    assert error(volume, PHANTOM.draw(GRID)) < 0.15
    with pytest.raises(conebeam.UnsupportedError, match="'cyl_cone_vec', not one of"):
        conebeam.Geometry.from_astra({"type": "cyl_cone_vec"})


def test_matrices_give_the_same_volume_as_parameters():
    geometry = conebeam.Geometry.from_matrices(-3 * GEOMETRY.matrices(DETECTOR), DETECTOR)
    assert error(reconstruct(geometry=geometry, detector=None), reconstruct()) < 1e-5


@pytest.mark.parametrize("source_to_detector", [400, 0])
def test_every_parameter_survives_xml(tmp_path, source_to_detector):
    random = np.random.default_rng(2)
    geometry = conebeam.Geometry.from_parameters(
        random.uniform(-7, 7, 5),
        source_to_isocentre=random.uniform(200, 210, 5),
        source_to_detector=source_to_detector,
        out_of_plane_angle=-0.1,
        in_plane_angle=random.uniform(-0.1, 0.1, 5),
        source_offset=(1, 2),
        projection_offset=random.uniform(-5, 5, (5, 2)),
        collimation=(10, 20, 30, 40),
    )
    geometry.write_xml(tmp_path / "first.xml")
    again = copy.deepcopy(conebeam.Geometry.read_xml(tmp_path / "first.xml"))
    again.write_xml(tmp_path / "second.xml")
    assert again.parallel == (source_to_detector == 0)
    assert again.matrices() == pytest.approx(geometry.matrices(), abs=1e-9)
    assert "<CollimationUSup>20</CollimationUSup>" in (tmp_path / "second.xml").read_text()


def test_reads_what_rtk_wrote(data):
    # Reading compares each view with the matrix that RTK wrote beside it.
    files = list(data.glob("rtk-cases/*/geometry.xml"))
    assert len(files) == 19
    for file in files:
        assert len(conebeam.Geometry.read_xml(file)) == file.read_text().count("</Projection>")


def xml(body, version=3):
    start = "<SourceToIsocenterDistance>200</SourceToIsocenterDistance>"
    start += "<SourceToDetectorDistance>400</SourceToDetectorDistance>"
    root = "RTKThreeDCircularGeometry"
    return f'<{root} version="{version}">{start}{body}</{root}>'


def test_a_value_carries_over_to_later_views(tmp_path):
    first = "<Projection><projectionoffsetx>5</projectionoffsetx><Other/></Projection>"
    (tmp_path / "g.xml").write_text(xml(f"{first}<Projection><Angle>90</Angle></Projection>"))
    expected = conebeam.Geometry.from_parameters(
        [0, math.pi / 2], source_to_isocentre=200, source_to_detector=400, projection_offset=(5, 0)
    )
    assert conebeam.Geometry.read_xml(tmp_path / "g.xml").matrices() == pytest.approx(
        expected.matrices()
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        (xml("<Projection>"), "malformed"),
        (xml(""), "no <Projection>"),
        (xml("<Projection/>", version=1), "version"),
        (xml("<Projection><GantryAngle>ten</GantryAngle></Projection>"), "GantryAngle.*'ten'"),
        (xml("<Projection><GantryAngle>nan</GantryAngle></Projection>"), "GantryAngle.*'nan'"),
        (xml(f"<Projection><Matrix>{'1 ' * 12}</Matrix></Projection>"), "Matrix of view 0"),
        (xml("<RadiusCylindricalDetector>-9</RadiusCylindricalDetector><Projection/>"), "is -9"),
        (xml("<a>" * 64 + "</a>" * 64), "nested over 64"),
        (xml(f"<Angle>{'0' * 4096}</Angle>"), "limit of 4095 characters"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + xml("<Projection/>"), "declarations in the DOCTYPE"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_xml_is_refused_by_name(tmp_path, text, words):
    (tmp_path / "bad.xml").write_text(text)
    with pytest.raises(conebeam.Error, match=f"bad.xml: .*{words}"):
        conebeam.Geometry.read_xml(tmp_path / "bad.xml")


def test_damaged_xml_is_read_or_refused_and_nothing_else(tmp_path):
    path = tmp_path / "g.xml"
    conebeam.Geometry.circular(2, source_to_isocentre=200, source_to_detector=400).write_xml(path)
    whole = np.fromfile(path, np.uint8)
    random = np.random.default_rng(3)
    refusals = 0
    for _ in range(500):
        damaged = whole.copy()
        damaged[random.integers(whole.size)] = random.choice(whole)
        damaged.tofile(path)
        try:
            assert np.isfinite(conebeam.Geometry.read_xml(path).matrices()).all()
        except conebeam.Error:
            refusals += 1
    assert 250 < refusals < 500


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"\(views, 12\)"):
        conebeam.Geometry.from_vectors(np.ones((5, 11)), columns=4, rows=4)
    with pytest.raises(ValueError, match="source_to_detector"):
        conebeam.Geometry.circular(5, source_to_isocentre=1, source_to_detector=[2, 3])
    with pytest.raises(ValueError, match="spacing needs 3 numbers"):
        conebeam.Grid(8, (1, 1))
