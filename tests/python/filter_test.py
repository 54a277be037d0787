import os
import signal
import threading
import time
import weakref

import numpy as np
import pytest

import conebeam
from tests.python.scene import (
    BEAD,
    DETECTOR,
    GEOMETRY,
    GRID,
    PHANTOM,
    PROJECTIONS,
    error,
    reconstruct,
)

EXPECTED = reconstruct()
ROUNDING = 1e-5


def make_filter(**settings):
    return conebeam.FDK(GEOMETRY, DETECTOR, GRID, hardware="cpu", **settings)


def test_the_volume_is_indexed_z_y_x_and_holds_attenuation():
    assert (EXPECTED.shape, EXPECTED.dtype) == ((17, 15, 21), np.float32)
    assert EXPECTED[8, 7, 10] == pytest.approx(0.02, rel=0.01)
    bead = np.argwhere(EXPECTED > 0.033).mean(axis=0)[::-1] * GRID.spacing + GRID.origin
    assert bead == pytest.approx(BEAD, abs=0.5)
    assert error(EXPECTED, PHANTOM.draw(GRID)) < 0.15


def test_the_default_grid_is_the_field_of_view():
    volume = conebeam.fdk(PROJECTIONS, GEOMETRY, pixel_size=(2, 2.5), hardware="cpu")
    grid = GEOMETRY.field_of_view(DETECTOR)
    assert grid.spacing == (1, 1, 1)
    assert grid.size == pytest.approx((63, 60, 63), abs=2)
    assert error(volume, PHANTOM.draw(grid)) < 0.25


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda array: np.ascontiguousarray(array.transpose(1, 0, 2)).transpose(1, 0, 2),  # ASTRA's
        lambda array: array[::-1, :, ::-1].copy()[::-1, :, ::-1],
        lambda array: array.astype(np.float64),
        lambda array: array.astype(">f4"),
        lambda array: np.frombuffer(b"?" + array.tobytes(), "f4", offset=1).reshape(array.shape),
        np.ndarray.tolist,
    ],
)
def test_any_layout_gives_the_same_volume(arrange):
    assert error(reconstruct(arrange(PROJECTIONS)), EXPECTED) < ROUNDING


def test_out_is_written_in_place_and_nothing_beside_it():
    block = np.full((17, 15, 42), -1, np.float32)
    out = block[:, :, ::2]
    assert reconstruct(out=out) is out
    assert error(out, EXPECTED) < ROUNDING
    assert (block[:, :, 1::2] == -1).all()


def test_corrections_turn_counts_into_line_integrals():
    random = np.random.default_rng(1)
    dark = random.uniform(90, 110, DETECTOR.shape)
    flat = random.uniform(40000, 50000, DETECTOR.shape)
    levels = random.uniform(0.9, 1.1, len(GEOMETRY))
    fraction = np.exp(-PROJECTIONS.astype(np.float64))
    drifting = levels[:, None, None] * fraction
    bad = np.zeros(DETECTOR.shape, bool)
    bad[24, 30] = True
    for counts, corrections, tolerance in [
        (np.rint(50000 * fraction).astype(np.uint16), {"open_beam": 50000}, 1e-4),
        (100 + 900 * fraction, {"open_beam": 1000, "dark": 100}, ROUNDING),
        (dark + (flat - dark) * fraction, {"dark": dark, "flats": flat}, ROUNDING),
        (1000 * drifting, {"open_beam": 1000 * levels}, ROUNDING),
        (flat * drifting, {"flats": flat, "open_beam": 500 * levels, "flat_level": 500}, ROUNDING),
        (PROJECTIONS / 2 + dark / 100, {"rings": dark / 100, "polynomial": [0, 2]}, 1e-4),
        (np.where(bad, 9, PROJECTIONS), {"defects": bad}, 1e-2),
    ]:
        volume = reconstruct(counts, corrections=conebeam.Corrections(**corrections))
        assert error(volume, EXPECTED) < tolerance, list(corrections)


def test_settings_reach_the_library():
    assert error(reconstruct(water=0.02), 1000 * (EXPECTED / 0.02 - 1)) < ROUNDING
    windows = ["ram-lak", "shepp-logan", "cosine", "hamming", "hann"]
    roughness = [np.diff(reconstruct(window=window)).std() for window in windows]
    assert roughness == sorted(set(roughness), reverse=True)
    report = make_filter(threads=1, slab_slices=8, batch_views=4).report
    assert (report.backprojection, report.device, report.threads) == ("cpu", None, 1)
    assert (report.slab_count, report.batch_views) == (2, 4)


def test_a_filter_runs_again_until_it_is_closed():
    with make_filter() as fdk:
        assert error(fdk.update(2 * PROJECTIONS), 2 * EXPECTED) < ROUNDING
        assert error(fdk.update(PROJECTIONS), EXPECTED) < ROUNDING
        assert fdk.report.total_seconds > 0
    fdk.close()
    with pytest.raises(conebeam.InvalidStateError, match="closed"):
        fdk.update(PROJECTIONS)


def test_a_filter_is_freed_with_its_last_reference():
    reference = weakref.ref(make_filter(progress=print))
    assert reference() is None


def test_pushed_frames_equal_the_stack_and_missing_ones_warn():
    fdk = make_filter(streaming=True)
    fdk.push(3, PROJECTIONS[0])
    fdk.discard()
    for view in reversed(range(len(GEOMETRY))):
        fdk.push(view, PROJECTIONS[view], geometry=GEOMETRY, geometry_view=view)
    assert error(fdk.snapshot(), EXPECTED) < ROUNDING
    assert error(fdk.finish(), EXPECTED) < ROUNDING
    fdk.push(0, PROJECTIONS[0])
    with pytest.warns(conebeam.IncompleteScanWarning, match="59"):
        assert fdk.finish().any()


def test_the_librarys_warnings_are_pythons():
    short = conebeam.Geometry.circular(60, arc=3.2, source_to_isocentre=200, source_to_detector=400)
    with pytest.warns(conebeam.ReconstructionWarning):
        reconstruct(geometry=short)


def test_an_exception_in_progress_cancels_the_run_and_reaches_the_caller():
    fractions = []

    def progress(fraction):
        fractions.append(fraction)
        if len(fractions) == 1:
            fdk.close()

    fdk = make_filter(progress=progress, batch_views=8)
    with pytest.raises(conebeam.InvalidStateError, match="in use"):
        fdk.update(PROJECTIONS)
    assert len(fractions) == 1
    assert error(fdk.update(PROJECTIONS), EXPECTED) < ROUNDING
    assert fractions[-1] == 1


def test_ctrl_c_stops_a_run_that_holds_no_gil():
    # Many minutes of work that takes no memory: every view is the same one.
    views = 200_000
    geometry = conebeam.Geometry.circular(views, source_to_isocentre=200, source_to_detector=400)
    projections = np.broadcast_to(PROJECTIONS[0], (views, *DETECTOR.shape))
    fdk = conebeam.FDK(geometry, DETECTOR, conebeam.Grid(200, 0.2), hardware="cpu", threads=1)

    def interrupt():
        time.sleep(0.2)  # It can wake only if the run has let go of the GIL.
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        fdk.update(projections)
    signal.signal(signal.SIGINT, previous)
    assert fdk.report.backprojection == "cpu"  # A filter that is still running would refuse.


READ_ONLY = np.broadcast_to(np.float32(0), GRID.shape)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"projections": PROJECTIONS[1:]}, ValueError, "59"),
        ({"projections": PROJECTIONS[0, 0]}, ValueError, r"3 dimensions.*\(64,\)"),
        ({"projections": PROJECTIONS.astype(complex)}, ValueError, "complex128"),
        ({"detector": None}, ValueError, "give a detector"),
        ({"pixel_size": 1}, ValueError, "pixel_size"),
        ({"out": np.empty(GRID.shape)}, ValueError, "float32"),
        ({"out": np.empty(GRID.size, np.float32)}, ValueError, "17"),
        ({"out": READ_ONLY}, ValueError, "read-only"),
        ({"out": READ_ONLY.tolist()}, ValueError, "must be an array"),
        ({"window": "box"}, ValueError, "'box'"),
        ({"cutoff": -2}, ValueError, "-2"),
        ({"device": 2**32}, ValueError, "4294967296"),
        ({"windows": "hann"}, TypeError, "'windows'"),
        ({"corrections": conebeam.Corrections(flats=np.ones((64, 48)))}, ValueError, "flats"),
        ({"corrections": conebeam.Corrections(open_beam=[1, 2])}, ValueError, r"not \(60,\)"),
        ({"corrections": conebeam.Corrections(dark=100)}, ValueError, "needs open_beam"),
        ({"host_memory": 1000}, MemoryError, "budget"),
        ({"hardware": "cuda", "device": 999}, conebeam.NoDeviceError, "999|driver|CUDA"),
    ],
)
def test_bad_input_raises_and_names_the_cause(options, kind, words):
    with pytest.raises(kind, match=words):
        reconstruct(**options)
