"""Each solver against its definition in docs/methods.md, with dense matrices in double."""

import numpy as np
import pytest

import conebeam
from tests.python.hierarchical_test import HARDWARE
from tests.python.scene import error

VIEWS = 11
GEOMETRY = conebeam.Geometry.circular(VIEWS, source_to_isocentre=60, source_to_detector=100)
DETECTOR = conebeam.Detector((8, 5), 2.5)
GRID = conebeam.Grid((6, 4, 5), (2, 1.5, 2.5))
VOXELS, RAYS = np.prod(GRID.shape), VIEWS * np.prod(DETECTOR.shape)
VOXEL = np.sqrt(2 * 2.5)
# The rays of three interleaved subsets, in bit-reversed order.
SUBSETS = [np.repeat(np.arange(VIEWS) % 3 == s, RAYS // VIEWS) for s in (0, 2, 1)]

RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.uniform(0.5, 2, RAYS)
MASK = RANDOM.choice([0, 0.6, 1, 1, 1], VOXELS)
START = RANDOM.uniform(-0.02, 0.1, VOXELS)


def matrix(apply, shape):
    return np.column_stack([apply(unit.reshape(shape)).ravel() for unit in np.eye(np.prod(shape))])


def differences(axis):
    """Forward differences along an axis of the array, which are zero at the far face."""
    return matrix(lambda x: np.diff(x, axis=axis, append=x.take([-1], axis)), GRID.shape)


@pytest.fixture(scope="module")
def system():
    """A, B, and noisy line integrals."""
    with conebeam.Projector(
        GEOMETRY, DETECTOR, GRID, operators=("forward", "voxel"), hardware="reference"
    ) as projector:
        a = matrix(projector.forward, GRID.shape).astype(float)
        b = matrix(projector.backproject, (VIEWS, *DETECTOR.shape)).astype(float)
    random = np.random.default_rng(2)
    return a, b, a @ (0.1 * (random.random(VOXELS) > 0.5)) + random.normal(0, 0.02, RAYS)


def constrained(x):
    return np.maximum(x, 0) * MASK


def sart(a, b, p, passes, relaxation):
    x = constrained(START)
    for _ in range(passes):
        squares = 0
        for s in SUBSETS:
            misfit, lengths = a[s] @ x - p[s], a[s].sum(1)
            squares += WEIGHTS[s] @ misfit**2
            step = b[:, s] @ (WEIGHTS[s] * misfit * (lengths > 0) / np.maximum(lengths, VOXEL))
            x = constrained(x - relaxation * step / (b[:, s] @ WEIGHTS[s]))
        yield x, squares


def cg(a, b, p, passes, tikhonov, gamma):
    steps = [differences(axis) / GRID.spacing[2 - axis] for axis in range(3)]
    normal = b * WEIGHTS @ a + tikhonov * np.eye(VOXELS) + gamma * sum(g.T @ g for g in steps)
    normal = MASK[:, None] * normal * MASK
    u = START
    direction = r = MASK * (b @ (WEIGHTS * p)) - normal @ u
    for _ in range(passes):
        length = r @ r / (direction @ normal @ direction)
        u, before, r = u + length * direction, r @ r, r - length * normal @ direction
        direction = r + r @ r / before * direction
        yield MASK * u, WEIGHTS @ (a @ (MASK * u) - p) ** 2


def tv(a, b, p, passes, beta, delta):
    steps = [differences(axis) for axis in range(3)]
    shares = [b[:, s] * WEIGHTS[s] / s.mean() for s in SUBSETS]
    bound = np.max([bw @ a[s] @ MASK for bw, s in zip(shares, SUBSETS, strict=True)], 0)
    x = y = constrained(START)
    theta = 1
    for _ in range(passes):
        squares = 0
        for bw, s in zip(shares, SUBSETS, strict=True):
            misfit = a[s] @ y - p[s]
            squares += WEIGHTS[s] @ misfit**2
            norm = np.maximum(delta, np.linalg.norm([g @ y for g in steps], axis=0))
            gradient = bw @ misfit + beta * sum(g.T @ (g @ y / norm) for g in steps)
            new = constrained(y - gradient / (bound + 12 * beta / delta))
            before, theta = theta, (1 + np.sqrt(1 + 4 * theta**2)) / 2
            x, y = new, new + (before - 1) / theta * (new - x)
        yield x, squares


@pytest.mark.parametrize("hardware", [pytest.param(h, marks=m) for h, m in HARDWARE.items()])
@pytest.mark.parametrize(
    ("definition", "settings"),
    [
        (sart, {"relaxation": 0.8}),
        (cg, {"tikhonov": 3, "gamma": 20}),
        (tv, {"beta": 0.3, "delta": 0.02}),
    ],
)
def test_a_solver_and_its_report_follow_the_definition(system, definition, settings, hardware):
    p, heard = system[2], []
    volume = conebeam.solve(
        p.reshape(VIEWS, *DETECTOR.shape),
        GEOMETRY,
        GRID,
        detector=DETECTOR,
        method=definition.__name__,
        weights=WEIGHTS.reshape(VIEWS, *DETECTOR.shape),
        mask=MASK.reshape(GRID.shape),
        start=START.reshape(GRID.shape),
        subsets=1 if definition is cg else 3,
        passes=4,
        grow=False,
        hardware=hardware,
        precision="single",
        on_pass=heard.append,
        **settings,
    )
    *_, (before, _), (x, squares) = definition(*system, 4, **settings)
    assert error(volume.ravel(), x) < 1e-5
    assert heard[-1].residual == pytest.approx(np.sqrt(squares / (WEIGHTS @ p**2)), 1e-4)
    assert heard[-1].change == pytest.approx(abs(x - before).sum() / abs(x).sum(), 1e-4)
