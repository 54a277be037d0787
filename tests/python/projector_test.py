"""conebeam.Projector: its operators, subsets and arrays, and its use as a matrix."""

import numpy as np
import pytest

import conebeam
from tests.python.gpu_test import needs_gpu
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PHANTOM, error

EVERY = "forward", "adjoint", "voxel", "voxel-unweighted"
VOLUME = np.random.default_rng(1).random(GRID.shape, np.float32)
VIEWS = np.random.default_rng(2).random((len(GEOMETRY), *DETECTOR.shape), np.float32)
ROW = conebeam.Detector((40, 1), 3)


def make(**settings):
    return conebeam.Projector(GEOMETRY, DETECTOR, GRID, **({"hardware": "cpu"} | settings))


@pytest.fixture(scope="module")
def projector():
    return make(operators=EVERY)


def test_a_drawn_phantom_projects_to_its_line_integrals():
    grid = conebeam.Grid((90, 86, 94), 0.5)
    projector = conebeam.Projector(GEOMETRY, DETECTOR, grid, hardware="cpu")
    projections = projector.forward(PHANTOM.draw(grid), views=slice(0, None, 7))
    assert error(projections, PHANTOM.project(GEOMETRY, DETECTOR)[::7]) < 0.02


def test_the_adjoint_is_the_transpose_and_the_voxel_operator_is_near_it(projector):
    volume = projector.adjoint(VIEWS)
    product = np.vdot(projector.forward(VOLUME).astype(float), VIEWS)
    assert np.vdot(volume.astype(float), VOLUME) == pytest.approx(product, rel=1e-5)
    assert 1e-4 < error(projector.backproject(VIEWS), volume) < 0.05
    counts = projector.backproject(np.ones_like(VIEWS), weighted=False)
    assert counts[8, 7, 10] == pytest.approx(len(GEOMETRY))


@pytest.mark.parametrize("views", [[41, 3, -1], slice(2, None, 9), np.arange(60) % 7 == 1, 5])
def test_a_subset_is_named_as_numpy_would(projector, views):
    chosen = np.atleast_1d(np.arange(len(GEOMETRY))[views])
    assert error(projector.forward(VOLUME, views=views), projector.forward(VOLUME)[chosen]) < 1e-6
    padded = np.zeros_like(VIEWS)
    padded[chosen] = VIEWS[chosen]
    assert error(projector.adjoint(VIEWS[chosen], views=views), projector.adjoint(padded)) < 1e-6


def test_arrays_have_any_strides_and_type(projector):
    sinograms = np.full(np.take(VIEWS.shape, [1, 0, 2]), np.nan, np.float32)
    out = sinograms.transpose(1, 0, 2)
    assert projector.forward(np.asfortranarray(VOLUME, float), out=out) is out
    assert error(out, projector.forward(VOLUME)) < 1e-6
    volume = np.full(GRID.shape, np.nan, np.float32)[::-1]
    assert error(projector.adjoint(out, out=volume), projector.adjoint(out.copy())) < 1e-6


def test_a_2d_image_has_a_sinogram():
    projector = conebeam.Projector(GEOMETRY, ROW, (30, 26), hardware="cpu")
    assert (projector.volume_shape, projector.projections_shape) == ((26, 30), (60, 40))
    image = np.random.default_rng(3).random((26, 30), np.float32)
    sinogram = projector.forward(image)
    assert np.array_equal(sinogram, projector.forward(image[:, None])[:, 0])
    assert np.vdot(projector.adjoint(sinogram), image) == pytest.approx(np.sum(sinogram**2), 1e-5)
    assert projector.forward(image, views=[4]).shape == (1, 40)
    assert projector.adjoint(sinogram[4:5], views=[4]).shape == (26, 30)


def test_it_is_a_matrix(projector):
    assert projector.shape == (VIEWS.size, VOLUME.size)
    assert np.array_equal(projector.matvec(VOLUME.ravel()), projector.forward(VOLUME).ravel())
    column = projector.rmatvec(VIEWS.reshape(-1, 1))
    assert np.array_equal(column, projector.adjoint(VIEWS).reshape(-1, 1))


def test_scipy_solves_with_it():
    linalg = pytest.importorskip("scipy.sparse.linalg")
    projector = conebeam.Projector(GEOMETRY, ROW, ((12, 1, 10), 3.5), hardware="cpu")
    image = np.random.default_rng(4).random(120)
    matrix = linalg.aslinearoperator(projector)
    assert error(linalg.lsqr(projector, matrix @ image, iter_lim=100)[0], image) < 1e-3
    assert (matrix.T @ np.ones((matrix.shape[0], 2))).shape == (120, 2)


def test_progress_is_told_and_what_it_raises_ends_only_that_run():
    shares = []

    def watch(share):
        shares.append(share)
        if len(shares) == 1:
            raise KeyboardInterrupt

    projector = make(progress=watch)
    with pytest.raises(KeyboardInterrupt):
        projector.forward(VOLUME)
    assert np.array_equal(projector.forward(VOLUME), make().forward(VOLUME))
    assert shares[-1] == 1
    assert projector.report("forward").total_seconds > 0
    assert projector.report("adjoint").total_seconds == 0


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda p: p.forward(VOLUME.T), r"volume has the shape \(21, 15, 17\), not \(17, 15, 21\)"),
        (lambda p: p.adjoint(VIEWS, views=[1, 2]), r"shape \(60, 48, 64\), not \(2, 48, 64\)"),
        (lambda p: p.forward(VOLUME, views=[60]), "views, of the geometry's 60"),
        (lambda p: p.forward(VOLUME, views=[0.5]), "views, of the geometry's 60"),
        (lambda p: p.forward(VOLUME, views=slice(0)), "one or more"),
        (lambda p: p.forward(VOLUME, out=VIEWS.astype(float)), "float32"),
        (lambda p: p.matvec(VOLUME), r"not \(5355,\)"),
        (lambda p: p.backproject(VIEWS), "'voxel' is not among the `operators`"),
        (lambda p: p.close() or p.forward(VOLUME), "the projector is closed"),
        (lambda p: make(operators="back"), "operators must be one of"),
        (lambda p: make(operators=[]), "operators"),
    ],
)
def test_a_mistake_is_named(use, message):
    with pytest.raises(conebeam.Error, match=message):
        use(make())


@pytest.mark.gpu
@needs_gpu
def test_cupy_arrays_stay_on_the_gpu(projector):
    cupy = pytest.importorskip("cupy")
    on_gpu = make(hardware="cuda", device=0, precision="single", operators=EVERY)
    projections = on_gpu.forward(cupy.asarray(VOLUME), views=[9, 2])
    assert error(projections.get(), projector.forward(VOLUME, views=[9, 2])) < 1e-5
    assert error(on_gpu.adjoint(cupy.asarray(VIEWS)).get(), projector.adjoint(VIEWS)) < 1e-5
    assert error(on_gpu.backproject(cupy.asarray(VIEWS)).get(), projector.backproject(VIEWS)) < 1e-5
    with pytest.raises(ValueError, match="on GPU 0, but the projector runs on the CPU"):
        projector.adjoint(projections, views=[9, 2])
