"""conebeam.solve and conebeam.Solver: what Python adds to the library's solvers."""

import io

import numpy as np
import pytest

import conebeam
from tests.python.gpu_test import needs_gpu
from tests.python.scene import PHANTOM, error

GEOMETRY = conebeam.Geometry.circular(24, source_to_isocentre=200, source_to_detector=400)
DETECTOR = conebeam.Detector((26, 22), (4.5, 5))
GRID = conebeam.Grid((19, 17, 21), 2.6)
PROJECTIONS = PHANTOM.project(GEOMETRY, DETECTOR)
TRUTH = PHANTOM.draw(GRID)


def solve(projections=PROJECTIONS, **options):
    return conebeam.solve(projections, GEOMETRY, GRID, detector=DETECTOR, hardware="cpu", **options)


def make(**settings):
    return conebeam.Solver(GEOMETRY, DETECTOR, GRID, hardware="cpu", **settings)


@pytest.mark.parametrize("method", ["tv", "sart", "sirt", "cg"])
def test_each_method_finds_the_phantom_and_reports_its_passes(method):
    passes = []
    with make(method=method, passes=12, tolerance=0, on_pass=passes.append) as solver:
        assert error(solver.update(PROJECTIONS), TRUTH) < 0.3
        assert solver.report.history == tuple(passes)
        assert (solver.report.hardware, solver.report.memory) == ("cpu", "host")
    assert [each.number for each in passes] == list(range(1, 13))
    assert passes[-1].residual < passes[0].residual


def test_a_mask_weights_and_a_start_reach_the_solver():
    inside = TRUTH > 0
    masked = solve(method="cg", passes=2, mask=inside)
    assert masked[inside].all() and not masked[~inside].any()
    spoilt, weights = PROJECTIONS.copy(), np.ones_like(PROJECTIONS)
    spoilt[3], weights[3] = 2, 0
    ignored = [
        solve(each, method="cg", passes=2, weights=weights) for each in (spoilt, PROJECTIONS)
    ]
    assert error(*ignored) < 1e-6
    assert error(solve(method="sart", passes=0, start=TRUTH), TRUTH) < 1e-6


def test_a_run_that_is_stopped_goes_on_from_its_state_to_the_same_bits():
    state = io.BytesIO()
    solver = make(passes=4, on_pass=lambda done: done.number == 2 and not solver.save(state))
    solver.update(PROJECTIONS)
    assert len(solver.report.history) == 2
    again = make(passes=4)
    volume = again.update(PROJECTIONS, resume=io.BytesIO(state.getvalue()))
    assert np.array_equal(volume, solve(passes=4))
    assert again.report.resumed_passes == 2
    with pytest.raises(conebeam.InvalidStateError, match="cut short"):
        again.update(PROJECTIONS, resume=io.BytesIO(state.getvalue()[:-9]))


def test_what_on_pass_raises_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        solve(method="cg", on_pass=lambda done: 1 / 0)


def test_a_sinogram_of_counts_gives_an_image():
    row = conebeam.Detector((26, 1), 4.5)
    counts = 1000 * np.exp(-PHANTOM.project(GEOMETRY, row)[:, 0])
    raw = conebeam.Corrections(open_beam=1000)
    image = conebeam.solve(counts, GEOMETRY, (20, 22), pixel_size=4.5, corrections=raw)
    assert image.shape == (22, 20)
    assert image[9:13, 8:12].mean() == pytest.approx(0.02, rel=0.05)


def test_a_mistake_is_named():
    with pytest.raises(ValueError, match="method must be one of"):
        solve(method="fdk")
    with pytest.raises(TypeError, match="'window' is none of"):
        solve(window="hann")
    with pytest.raises(conebeam.UnsupportedError, match="tikhonov"):
        solve(method="sart", tikhonov=1)
    with pytest.raises(ValueError, match="mask"):
        make().update(PROJECTIONS, mask=TRUTH > 0)


@pytest.mark.gpu
@needs_gpu
def test_cupy_arrays_are_solved_on_their_gpu():
    cupy = pytest.importorskip("cupy")
    options = {"detector": DETECTOR, "passes": 3, "precision": "single"}
    mask = cupy.asarray(TRUTH > 0)
    volume = conebeam.solve(cupy.asarray(PROJECTIONS), GEOMETRY, GRID, mask=mask, **options)
    assert error(volume.get(), solve(passes=3, mask=TRUTH > 0)) < 1e-3
