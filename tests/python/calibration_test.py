"""The axis and the rings, from arrays."""

import h5py
import numpy as np
import pytest

import conebeam
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PHANTOM, PROJECTIONS, error, reconstruct

LENGTHS = {"source_to_isocentre": 200, "source_to_detector": 400}
SHIFTED = PHANTOM.project(
    conebeam.Geometry.circular(60, **LENGTHS, projection_offset=(-5, 0)), DETECTOR
)


def test_the_calibrated_geometry_gives_the_sharp_volume():
    counts = np.rint(50000 * np.exp(-SHIFTED)).astype(np.uint16)
    corrections = conebeam.Corrections(open_beam=50000)
    found = conebeam.calibrate(
        counts, GEOMETRY, pixel_size=(2, 2.5), corrections=corrections, keep_tilt=True
    )
    assert (found.offset_found, found.reversed, found.tilt) == (True, False, 0)
    assert found.offset == pytest.approx(2.5, abs=0.05)
    assert found.axis_pixel == pytest.approx((34, 23.5), abs=0.05)
    truth = PHANTOM.draw(GRID)
    assert error(reconstruct(SHIFTED, found.geometry), truth) < 0.15
    assert error(reconstruct(SHIFTED), truth) > 0.2


def test_a_dataset_is_read_where_it_lies(tmp_path):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["views"] = SHIFTED
        found = conebeam.calibrate(file["views"], GEOMETRY, detector=DETECTOR)
    assert found.offset == conebeam.calibrate(SHIFTED, GEOMETRY, detector=DETECTOR).offset


def test_the_ring_map_removes_a_stripe():
    striped = PROJECTIONS.copy()
    striped[:, :, 37] += 0.2
    rings = conebeam.estimate_rings(striped, GEOMETRY, detector=DETECTOR, window=5)
    corrections = conebeam.Corrections(rings=rings)
    clean = reconstruct()
    before = error(reconstruct(striped), clean)
    assert error(reconstruct(striped, corrections=corrections), clean) < before / 3


@pytest.mark.parametrize("estimate", [conebeam.calibrate, conebeam.estimate_rings])
def test_what_progress_raises_ends_the_work(estimate):
    def progress(share):
        raise ZeroDivisionError(share.stage)

    with pytest.raises(ZeroDivisionError, match="axis|rings"):
        estimate(PROJECTIONS, GEOMETRY, detector=DETECTOR, progress=progress)


@pytest.mark.parametrize("estimate", [conebeam.calibrate, conebeam.estimate_rings])
def test_a_wrong_shape_or_type_is_refused(estimate):
    with pytest.raises(ValueError, match=r"\(60, 48, 64\), not \(59, 48, 64\)"):
        estimate(PROJECTIONS[1:], GEOMETRY, detector=DETECTOR)
    with pytest.raises(ValueError, match="complex64"):
        estimate(PROJECTIONS.astype(np.complex64), GEOMETRY, detector=DETECTOR)
