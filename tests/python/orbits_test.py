"""Cylindrical detectors and helical scans."""

import os
import sys
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import conebeam
from tests.python import orbit_scenes
from tests.python.gpu_test import FAKE_DRIVER, needs_gpu
from tests.python.orbit_scenes import CASES, DENSITY, DETECTOR, GRID, HEIGHT, PHANTOM, helix, noise
from tests.python.scene import error

pytestmark = pytest.mark.filterwarnings("error")


def reconstruct(geometry, views=None, grid=GRID, detector=DETECTOR, **settings):
    views = PHANTOM.project(geometry, detector) if views is None else views
    return conebeam.fdk(views, geometry, grid, detector=detector, **{"hardware": "cpu"} | settings)


def inner_error(volume, grid=GRID, phantom=PHANTOM):
    """RMS over the voxels of the phantom that are two from any edge, over its density."""
    truth = phantom.draw(grid)
    blocks = sliding_window_view(np.pad(truth, 2, mode="edge"), (5, 5, 5))
    inside = (np.ptp(blocks, axis=(3, 4, 5)) == 0) & (truth > 0)
    return np.sqrt(np.mean((volume - truth)[inside] ** 2)) / DENSITY


def rod_error(geometry):
    """The same for long rods, from pixels that are each the mean of four rays."""
    rods = conebeam.Phantom(
        [
            conebeam.Ellipsoid((1, 0, -1), (26, 1e4, 23), DENSITY),
            conebeam.Ellipsoid((10, 0, 6), (8, 1e4, 8), DENSITY / 2),
        ]
    )
    grid, detector = conebeam.Grid((28, 1, 26), 2), conebeam.Detector((56, 4), (3, 20))
    rays = rods.project(geometry, conebeam.Detector((224, 4), (0.75, 20)))
    views = rays.reshape(-1, 4, 56, 4).mean(3)
    return inner_error(reconstruct(geometry, views, grid, detector), grid, rods)


@pytest.fixture(scope="module")
def circular_error():
    return inner_error(reconstruct(helix(0, 1)))


def test_a_cylinder_is_where_rtk_puts_it_and_survives_a_file(tmp_path):
    flat = conebeam.Geometry.circular(
        1, source_to_isocentre=200, source_to_detector=400, projection_offset=(7, 0)
    )
    flat.cylindrical(300).write_xml(tmp_path / "curved.xml")
    curved = conebeam.Geometry.read_xml(tmp_path / "curved.xml")
    assert (flat.detector_radius, curved.detector_radius) == (0, 300)
    ball = conebeam.Phantom([conebeam.Ellipsoid(0, 60, 1)])
    row = ball.project(curved, conebeam.Detector((81, 1), 3))[0, 0]
    angles = (3 * (np.arange(81) - 40) + 7) / 300
    misses = 200 * np.sin(np.arctan2(300 * np.sin(angles), 400 - 300 * (1 - np.cos(angles))))
    np.testing.assert_allclose(row, 2 * np.sqrt(np.maximum(60**2 - misses**2, 0)), atol=1e-3)


@pytest.mark.parametrize(
    ("radius", "turns", "shift"),
    [(160, 1, 0), (90, 1, 3), (900, 1, 0), (160, 0.7, 0), (160, 1, 50)],
)
def test_a_cylinder_is_as_accurate_as_a_flat_detector(radius, turns, shift):
    """The fan is 56 degrees wide. The last two are a short scan and a half-fan scan."""
    flat = helix(0, turns, 120, distance=80, shift=shift)
    assert rod_error(flat.cylindrical(radius)) < 1.1 * rod_error(flat)


@pytest.mark.parametrize("geometry", [helix(0, 1, distance=80).cylindrical(160), helix(1, 2)])
def test_resampling_keeps_the_resolution(geometry):
    """The contrast of a bead that is two and a half pixels wide."""
    bead = conebeam.Phantom([conebeam.Ellipsoid((14, 0, 9), 2.5, 1)])
    centre = conebeam.Grid((1, 1, 1), 1, (14, 0, 9))
    fine = conebeam.Detector((80, 40), 2)
    circle = helix(0, 1, distance=80 if geometry.detector_radius else 250)
    peaks = [
        reconstruct(each, bead.project(each, fine).reshape(-1, 20, 2, 40, 2).mean((2, 4)), centre)
        for each in (circle, geometry)
    ]
    assert peaks[1] == pytest.approx(peaks[0], rel=0.04)


@pytest.mark.parametrize(
    "geometry",
    [
        helix(0.5, 3.5),
        helix(-0.8, 2.5),
        helix(1, -2),
        helix(-1.3, -1.7),
        helix(1.3, 1.7).cylindrical(500),
        helix(1, 2, shift=-5, in_plane_angle=0.01, out_of_plane_angle=0.005),
    ],
)
def test_a_helix_is_as_accurate_as_a_circle(geometry, circular_error):
    assert inner_error(reconstruct(geometry)) < 1.3 * circular_error


@pytest.mark.parametrize(
    ("pitch", "turns", "shift"), [(0.3, 5, 50), (-0.5, 3.5, 62), (0.6, -3, -30), (0.7, 3, -50)]
)
def test_a_half_fan_helix_is_as_accurate_as_a_half_fan_circle(pitch, turns, shift):
    helical, circular = helix(pitch, turns, shift=shift), helix(0, 1, shift=shift)
    assert inner_error(reconstruct(helical)) < 1.3 * inner_error(reconstruct(circular))


def test_a_half_fan_helix_reaches_the_wide_side():
    assert rod_error(helix(0.6, 3, shift=50)) < 1.1 * rod_error(helix(0, 1, shift=50))
    with pytest.warns(match="shifted-helix|narrow side"):
        conebeam.FDK(helix(1.2, 3, shift=50), DETECTOR, GRID, hardware="cpu")


def test_vectors_may_lie_anywhere_turn_the_detector_and_change_the_pitch(circular_error):
    vectors = helix(0.5, 2.6).vectors(DETECTOR).reshape(-1, 4, 3)
    vectors[:, :2, 1] += 4e-4 * vectors[:, :2, 1] ** 3 + 0.1 * noise(vectors)[:, :1, 0]
    views = PHANTOM.project(conebeam.Geometry.from_vectors(vectors, columns=40, rows=20))
    turn = np.linalg.qr(np.random.default_rng(2).standard_normal((3, 3)))[0]
    turn *= np.linalg.det(turn)
    moved = vectors[:, [0, 1, 3, 2]] @ turn.T + np.outer([1, 1, 0, 0], [30, -70, 11])
    geometry = conebeam.Geometry.from_vectors(moved, columns=20, rows=40)
    grid = conebeam.Grid(GRID.size, 2, turn @ GRID.origin + [30, -70, 11], turn)
    volume = reconstruct(geometry, views.transpose(0, 2, 1), grid, None)
    assert inner_error(volume) < 1.3 * circular_error


def test_many_views_share_their_hilbert_transforms():
    """A wide rod in a wide fan, where that term is a tenth of the value."""
    rod = conebeam.Phantom([conebeam.Ellipsoid((3, 0, 0), (30, 1e4, 28), DENSITY)])
    grid, geometry = conebeam.Grid((9, 1, 9), 4), helix(1.1, 1.5, 500, distance=110)
    volume = reconstruct(geometry, rod.project(geometry, DETECTOR), grid)
    assert np.abs(volume / DENSITY - 1).max() < 0.01


@pytest.mark.parametrize("name", CASES)
def test_the_cpu_equals_the_reference_however_the_job_is_cut(name):
    _, geometry, grid = CASES[name]
    views = PHANTOM.project(geometry, DETECTOR) + 0.01 * noise(geometry)
    settings = {"padding": 0.2, "axial_hann": 0.9}
    whole = reconstruct(geometry, views, grid, **settings)
    # The reference has no knots, so it differs by their interpolation.
    limit = 4e-3 if "knots" in name or "slices" in name else 2e-4
    assert (
        error(whole, reconstruct(geometry, views, grid, hardware="reference", **settings)) < limit
    )
    cut = reconstruct(geometry, views, grid, slab_slices=9, batch_views=5, **settings)
    assert error(cut, whole) < 1e-5
    with conebeam.FDK(geometry, DETECTOR, grid, hardware="cpu", streaming=True, **settings) as fdk:
        for view in np.random.default_rng(3).permutation(len(geometry)):
            fdk.push(int(view), views[view])
        assert error(fdk.finish(), whole) < 1e-5


@pytest.mark.skipif(not FAKE_DRIVER.exists(), reason="the build has no CUDA")
def test_the_gpus_kernels_equal_the_cpu_under_the_fake_driver(run):
    fake = {"LD_LIBRARY_PATH": str(FAKE_DRIVER.parent), "FAKE_CUDA": "devices=1"}
    run(sys.executable, "-B", "-Wignore", "-m", orbit_scenes.__name__, env=os.environ | fake)


@pytest.mark.skipif(not FAKE_DRIVER.exists(), reason="the build has no CUDA")
def test_a_gpu_with_little_shared_memory_reads_a_helix_through_the_cache(run):
    fake = {"LD_LIBRARY_PATH": str(FAKE_DRIVER.parent), "FAKE_CUDA": "device shared=101376"}
    code = f"""from {orbit_scenes.__name__} import *
_, geometry, grid = CASES["knots 16 apart"]
print(conebeam.FDK(geometry, DETECTOR, grid, hardware="cuda").report.kernel)"""
    assert run(sys.executable, "-Bc", code, env=os.environ | fake).strip() == "helical-half"


@pytest.mark.gpu
@needs_gpu
def test_the_gpu_equals_the_cpu():
    with pytest.warns(conebeam.ReconstructionWarning):
        orbit_scenes.compare_gpu_with_cpu()
        orbit_scenes.compare_beside_a_wild_pixel()


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("views_a_turn", [12, 300])
def test_mixed_precision_equals_single_on_random_helices(views_a_turn):
    warnings.simplefilter("ignore", conebeam.ReconstructionWarning)  # of few views, or a high pitch
    assert "helical-half" in orbit_scenes.compare_precisions(range(100), 90, views_a_turn)


def test_the_default_grid_has_the_length_and_memory_does_not_grow_with_it():
    def plan(turns):
        geometry = helix(1, turns, 20, distance=400)
        grid = geometry.field_of_view(DETECTOR, 0.5)
        assert (turns - 0.2) * HEIGHT < grid.size[1] * 0.5 < (turns + 0.5) * HEIGHT
        return conebeam.FDK(geometry, DETECTOR, grid, hardware="cpu", threads=1).report

    short, long = plan(4), plan(40)
    assert long.slab_count > 6 * short.slab_count
    assert long.host_memory < 1.02 * short.host_memory


def test_the_ends_of_the_field_are_complete_and_the_mask_keeps_only_it():
    rod = conebeam.Phantom([conebeam.Ellipsoid(0, (36, 1e4, 36), DENSITY)])
    geometry, grid = helix(1, 2), conebeam.Grid((5, 70, 5), (10, 2, 10))
    volume = reconstruct(geometry, rod.project(geometry, DETECTOR), grid, mask_field_of_view=True)
    assert 38 <= np.count_nonzero(volume[2, :, 2]) <= 48
    assert np.abs(volume[volume != 0] / DENSITY - 1).max() < 0.04


def test_a_pitch_that_is_too_high_is_named():
    with pytest.warns(match="pitch of 1.80 is too high"):
        conebeam.FDK(helix(1.8, 3), DETECTOR, GRID, hardware="cpu")
    with pytest.raises(ValueError, match=r"pitch of 2\.20 is too high"):
        conebeam.FDK(helix(2.2, 3), DETECTOR, GRID, hardware="cpu")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda v: v[[*range(50), 48, *range(50, len(v))]], "view 50 turns back"),
        (lambda v: v * np.linspace([1, 1, 1], [1.1, 1, 1.1], len(v))[:, None], "no helix"),
    ],
)
def test_what_is_no_helix_is_sent_to_the_solvers(change, words):
    vectors = change(helix(1, 2).vectors(DETECTOR).reshape(-1, 4, 3))
    geometry = conebeam.Geometry.from_vectors(vectors, columns=40, rows=20)
    with pytest.raises(conebeam.UnsupportedError, match=f"{words}.*sart"):
        conebeam.FDK(geometry, grid=GRID, hardware="cpu")


@pytest.mark.parametrize(
    "geometry", [helix(1, 2.5, shift=5), helix(0, 1, shift=5).cylindrical(500)]
)
def test_the_axis_is_found_from_shared_rays(geometry):
    views = PHANTOM.project(geometry, conebeam.Detector((40, 20), 4, (-85, -38)))
    found = conebeam.calibrate(views + 0.005 * noise(geometry), geometry, detector=DETECTOR)
    assert found.offset == pytest.approx(7 / 4, abs=0.1)
    assert not found.reversed
