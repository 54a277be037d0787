"""The forms of arrays and grids that users of ASTRA and other toolkits bring."""

import numpy as np
import pytest

import conebeam
from conebeam._dlpack import open_capsule
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PROJECTIONS, error, reconstruct

CPU = {"hardware": "cpu"}
ANGLES = np.linspace(0, 2 * np.pi, 90, endpoint=False)
BEAD = (12, -6, 0)
PHANTOM = conebeam.Phantom([conebeam.Ellipsoid(0, 20, 0.02), conebeam.Ellipsoid(BEAD, 4, 0.02)])
ROW = conebeam.Detector((64, 1), 2)
SINOGRAM = PHANTOM.project(GEOMETRY, ROW)[:, 0]


def bead_index(volume):
    return np.argwhere(volume > 0.032).mean(axis=0)


def test_a_sinogram_gives_the_image_of_a_detector_of_one_row():
    volume = conebeam.fdk(SINOGRAM[:, np.newaxis], GEOMETRY, detector=ROW, **CPU)
    image = conebeam.fdk(SINOGRAM, GEOMETRY, pixel_size=2, **CPU)
    assert volume.shape[1] == 1 and np.array_equal(image, volume[:, 0])
    assert image[len(image) // 2, len(image) // 2] == pytest.approx(0.02, rel=0.03)
    out = np.empty_like(image, order="F")
    assert conebeam.fdk(SINOGRAM, GEOMETRY, detector=ROW, out=out, **CPU) is out
    assert np.array_equal(out, image)
    grid = GEOMETRY.field_of_view(ROW)
    assert conebeam.fdk(SINOGRAM, GEOMETRY, grid, detector=ROW, **CPU).shape == grid.shape
    with pytest.raises(conebeam.InvalidArgumentError, match=r"60 views, not \(64, 60\)"):
        conebeam.fdk(SINOGRAM.T, GEOMETRY, pixel_size=2, **CPU)


@pytest.mark.parametrize("shape", [(64,), (1, 64), (2, 64), (2, 1, 64)])
def test_a_sinogram_of_counts_takes_rows_as_its_flats_and_dark(shape):
    flat, dark = np.linspace(900, 1100, 64), np.linspace(5, 9, 64)
    counts = dark + (flat - dark) * np.exp(-SINOGRAM)
    positions = np.linspace(0, 1, len(GEOMETRY)) if shape[0] == 2 else None
    raw = conebeam.Corrections(
        dark=dark, flats=np.broadcast_to(flat, shape), flat_positions=positions
    )
    options = {"pixel_size": 2, "corrections": raw}
    expected = conebeam.fdk(SINOGRAM, GEOMETRY, pixel_size=2, **CPU)
    assert error(conebeam.fdk(counts, GEOMETRY, **options, **CPU), expected) < 1e-4
    assert conebeam.check(counts, GEOMETRY, **options).faulty_views == {}


@pytest.mark.parametrize(
    ("choice", "grid"),
    [
        ((21, 15, 17), conebeam.Grid((21, 15, 17), 1)),
        (np.array([21, 15, 17]), conebeam.Grid((21, 15, 17), 1)),
        (9, conebeam.Grid(9, 1)),
        ((9, 2.5), conebeam.Grid(9, 2.5)),
        (((21, 15, 17), 2), GRID),
        (((4, 5, 6), (1, 2, 3), (0, 1, 2)), conebeam.Grid((4, 5, 6), (1, 2, 3), (0, 1, 2))),
        ((21, 17), conebeam.Grid((21, 1, 17), 1)),
    ],
)
def test_a_tuple_is_a_size_or_the_arguments_of_a_grid(choice, grid):
    with conebeam.FDK(GEOMETRY, DETECTOR, choice, **CPU) as fdk:
        assert (fdk.grid.size, fdk.grid.spacing) == (grid.size, pytest.approx(grid.spacing))
        assert fdk.grid.origin == pytest.approx(grid.origin, abs=1e-6)
        assert fdk.update(PROJECTIONS).shape == tuple(side for side in grid.shape if side > 1)


@pytest.mark.parametrize("choice", ["big", (), (1, 2, 3, 4), (2.5, 2.5, 2.5), {}, 0.5, (8, 0, 8)])
def test_what_is_no_grid_is_refused(choice):
    with pytest.raises(conebeam.InvalidArgumentError):
        conebeam.FDK(GEOMETRY, DETECTOR, choice, **CPU)


SOURCE = {"DistanceOriginSource": 200, "DistanceOriginDetector": 100}
PANEL = {"DetectorColCount": 64, "DetectorRowCount": 20, "ProjectionAngles": ANGLES}
PANEL |= {"DetectorSpacingX": 1.5, "DetectorSpacingY": 2}
LINE = {"DetectorCount": 64, "DetectorWidth": 1.5, "ProjectionAngles": ANGLES}
WINDOW = {"WindowMinX": -20, "WindowMaxX": 24, "WindowMinY": -15, "WindowMaxY": 21}
IMAGE = {"GridColCount": 44, "GridRowCount": 18, "option": WINDOW}


@pytest.mark.parametrize(
    ("astra", "vectors"),
    [
        (PANEL | SOURCE | {"type": "cone"}, [200, 0, 0, -100, 0, 0, 0, 1.5, 0, 0, 0, 2]),
        (PANEL | {"type": "parallel3d"}, [1, 0, 0, 0, 0, 0, 0, 1.5, 0, 0, 0, 2]),
        (LINE | SOURCE | {"type": "fanflat"}, [200, 0, 0, -100, 0, 0, 0, 1.5, 0, 0, 0, 1.5]),
        (LINE | {"type": "parallel"}, [1, 0, 0, 0, 0, 0, 0, 1.5, 0, 0, 0, 1.5]),
    ],
)
def test_astras_orbits_are_the_vectors_of_its_geom_2vec(astra, vectors):
    geometry = conebeam.Geometry.from_astra(astra | {"ProjectionAngles": [np.pi / 2]})
    assert geometry.vectors()[0] == pytest.approx(vectors, abs=1e-9)


def test_astras_volume_has_its_order_and_its_window():
    geometry = conebeam.Geometry.from_astra(PANEL | SOURCE | {"type": "cone"})
    window = WINDOW | {"WindowMinZ": -6, "WindowMaxZ": 9}
    volume = IMAGE | {"GridSliceCount": 10, "option": window}
    found = conebeam.fdk(PHANTOM.project(geometry), geometry, volume, **CPU)
    assert found.shape == (10, 18, 44)
    assert bead_index(found) == pytest.approx([3.5, 4, 31.5], abs=0.3)


@pytest.mark.parametrize("kind", ["parallel", "fanflat", "fanflat_vec"])
def test_astras_2d_image_has_its_first_row_at_the_top(kind):
    astra = LINE | SOURCE | {"type": kind.removesuffix("_vec")}
    geometry = conebeam.Geometry.from_astra(astra)
    sinogram = PHANTOM.project(geometry)[:, 0]
    astra |= {"type": kind, "Vectors": geometry.vectors()[:, [0, 1, 3, 4, 6, 7]]}
    found = conebeam.fdk(sinogram, conebeam.Geometry.from_astra(astra), IMAGE, **CPU)
    assert found.shape == (18, 44) and found[10, 20] == pytest.approx(0.02, rel=0.03)
    assert bead_index(found) == pytest.approx([13, 31.5], abs=0.3)
    with pytest.raises(conebeam.InvalidArgumentError, match="turns about another axis"):
        conebeam.fdk(SINOGRAM, GEOMETRY, IMAGE, detector=ROW, **CPU)


class OnlyDLPack:
    def __init__(self, array, device=1, code=None):
        self.array, self.device, self.code = array, device, code

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        if self.code is not None:
            open_capsule(capsule)[0].code = self.code
        return capsule


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("kind", [OnlyDLPack, OldDLPack])
def test_host_arrays_that_speak_only_dlpack_are_read_and_written_in_place(kind):
    out = np.zeros(GRID.shape, np.float32, order="F")
    strided = PROJECTIONS[::-1].astype(np.float64)[::-1]
    reconstruct(kind(strided), out=kind(out))
    assert error(out, reconstruct()) < 1e-6
    assert conebeam.check(kind(strided), GEOMETRY, detector=DETECTOR).faulty_views == {}
    flat = conebeam.Corrections(flats=kind(np.ones(DETECTOR.shape)))
    assert error(reconstruct(np.exp(-PROJECTIONS), corrections=flat), out) < 1e-5


def test_a_read_only_dlpack_array_is_read_but_not_written():
    frozen = OnlyDLPack(np.broadcast_to(PROJECTIONS, PROJECTIONS.shape))
    assert np.array_equal(reconstruct(frozen), reconstruct())
    with pytest.raises(conebeam.InvalidArgumentError, match="out is read-only"):
        reconstruct(out=OnlyDLPack(np.broadcast_to(np.float32(0), GRID.shape)))


def test_dlpack_types_and_devices_that_numpy_lacks():
    bfloat, rocm = 4, 10
    halves = (PROJECTIONS.view(np.uint32) >> 16).astype(np.uint16)
    rounded = (PROJECTIONS.view(np.uint32) & 0xFFFF0000).view(np.float32)
    assert np.array_equal(reconstruct(OnlyDLPack(halves, code=bfloat)), reconstruct(rounded))
    with pytest.raises(conebeam.UnsupportedError, match="device type 10"):
        reconstruct(OnlyDLPack(PROJECTIONS, device=rocm))
