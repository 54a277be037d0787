"""average_voxels, against a volume of voxels as small as the pixels that is averaged down."""

import numpy as np
import pytest

import conebeam
from tests.python.scene import error

NO_GPU = pytest.mark.skipif(not conebeam.devices(), reason="there is no GPU")
GEOMETRY = conebeam.Geometry.circular(90, source_to_isocentre=300, source_to_detector=600)
DETECTOR = conebeam.Detector((96, 72), 2)  # 1 mm at the axis
SIDE = 60  # of the volumes, in mm
NOISE = np.random.default_rng(1).standard_normal((90, *DETECTOR.shape), np.float32)


def reconstruct(views, spacing, detector=DETECTOR, **settings):
    grid = conebeam.Grid(np.rint(SIDE / np.broadcast_to(spacing, 3)).astype(int), spacing)
    return conebeam.fdk(views, GEOMETRY, grid, detector=detector, **{"hardware": "cpu"} | settings)


def averaged_down(fine, ratios):
    x, y, z = np.broadcast_to(ratios, 3)
    return fine.reshape(SIDE // z, z, SIDE // y, y, SIDE // x, x).mean(axis=(1, 3, 5))


@pytest.fixture(scope="module")
def fine():
    return reconstruct(NOISE, 1)


@pytest.mark.parametrize("hardware", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])])
@pytest.mark.parametrize("ratios", [3, 2, 4, 6, (1, 5, 1), (3, 1, 3), (4, 3, 2)], ids=str)
def test_the_noise_is_that_of_a_fine_volume_averaged_down(fine, ratios, hardware):
    wanted = averaged_down(fine, ratios).std()
    averaged = reconstruct(NOISE, ratios, average_voxels=True, hardware=hardware)
    assert averaged.std() == pytest.approx(wanted, rel=0.1)
    assert reconstruct(NOISE, ratios).std() > 1.7 * wanted


def test_the_noise_falls_steadily_between_whole_ratios():
    noise = [reconstruct(NOISE, ratio, average_voxels=True).std() for ratio in (2, 2.4, 3, 3.3, 4)]
    assert np.all(np.diff(noise) < 0)


@pytest.mark.parametrize("settings", [{}, {"window": "hann", "axial_hann": 1}], ids=str)
def test_an_object_is_that_of_a_fine_volume_averaged_down(settings):
    views = conebeam.Phantom.shepp_logan(30).project(GEOMETRY, DETECTOR)
    wanted = averaged_down(reconstruct(views, 1, **settings), 3)
    averaged = reconstruct(views, 3, average_voxels=True, **settings)
    assert averaged.mean() == pytest.approx(wanted.mean(), rel=2e-3)
    assert error(averaged, wanted) < 0.4 * error(reconstruct(views, 3, **settings), wanted)


def test_slabs_and_the_reference_agree():
    expected = reconstruct(NOISE, 5, average_voxels=True, hardware="reference")
    assert error(reconstruct(NOISE, 5, average_voxels=True, slab_slices=2), expected) < 1e-5


def test_voxels_no_larger_than_the_pixels_are_left_alone(fine):
    assert np.array_equal(reconstruct(NOISE, 1, average_voxels=True), fine)


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_a_slice_thicker_than_the_detector_keeps_its_density(rows):
    detector = conebeam.Detector((96, rows), 2)
    views = conebeam.Phantom([conebeam.Ellipsoid(0, (25, 999, 25), 1)]).project(GEOMETRY, detector)
    volume = reconstruct(views, (3, SIDE, 3), detector, average_voxels=True)
    assert volume[8:12, 0, 8:12] == pytest.approx(1, abs=0.01)


def test_it_says_what_it_applied():
    grid = conebeam.Grid(8, (3, 2, 3))
    (finding,) = conebeam.FDK(
        GEOMETRY, DETECTOR, grid, average_voxels=True, hardware="cpu"
    ).findings
    assert (finding.code, finding.level) == ("voxels-averaged", "notice")
    assert "3.00 pixels across the rotation axis and 2.00 along it" in finding.message
