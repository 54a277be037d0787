"""The CPU's kernels of the projector, for each instruction set, on volumes of several bricks."""

import functools

import numpy as np
import pytest

import conebeam
from tests.python.scene import error

pytestmark = pytest.mark.filterwarnings("ignore:.*looks like degrees")

EVERY = "forward", "adjoint", "voxel", "voxel-unweighted"

# The voxels, the pixels and their size, and what is unusual about the orbit. At the axis, a pixel
# of 2 is as large as a voxel.
SCENES = {
    "fine pixels": ((51, 9, 7), (41, 37), 0.7, {}),
    "upright": ((6, 70, 35), (19, 83), 2, {}),
    "upside down": ((35, 67, 6), (19, 50), 3.3, {"in_plane_angle": np.pi}),
    "coarse pixels": ((9, 70, 8), (9, 19), 9, {}),
    "tilted": ((50, 21, 6), (45, 29), 2, {"in_plane_angle": 0.02, "out_of_plane_angle": 0.05}),
    "tilted and fine": ((7, 13, 9), (21, 40), 1.1, {"in_plane_angle": -0.03}),
    "steep": ((11, 13, 12), (21, 23), 2, {"in_plane_angle": 0.5, "out_of_plane_angle": 0.8}),
    "parallel": ((9, 66, 10), (17, 61), 1.1, {"source_to_detector": 0}),
    "fan": ((53, 1, 50), (70, 1), 2, {}),
    "source inside": ((50, 9, 45), (21, 19), 2, {"source_to_isocentre": 17.3}),
}


def apply_all(name, **where):
    voxels, pixels, size, unusual = SCENES[name]
    orbit = {"source_to_isocentre": 150, "source_to_detector": 300} | unusual
    geometry = conebeam.Geometry.circular(5, first_angle=0.76, **orbit)
    detector, grid = conebeam.Detector(pixels, size), conebeam.Grid(voxels, 1)
    projector = conebeam.Projector(geometry, detector, grid, operators=EVERY, **where)
    random = np.random.default_rng(0)
    volume = random.random(projector.volume_shape, np.float32)
    views = random.random(projector.projections_shape, np.float32)
    return [
        projector.forward(volume),
        projector.adjoint(views),
        projector.backproject(views),
        projector.backproject(views, weighted=False),
    ]


@functools.cache
def expected(name):
    return apply_all(name, hardware="reference")


@pytest.mark.parametrize("kernel", ["avx512", "avx2", "portable"])
@pytest.mark.parametrize("name", SCENES)
def test_it_agrees_with_the_reference_to_the_same_bits_on_any_threads(name, kernel):
    try:
        alone = apply_all(name, hardware="cpu", kernel=kernel, threads=1)
    except conebeam.UnsupportedError as refusal:
        assert "lacks the instructions" in str(refusal)
        pytest.skip(str(refusal))
    together = apply_all(name, hardware="cpu", kernel=kernel, threads=3)
    for operator, one, many, exact in zip(EVERY, alone, together, expected(name), strict=True):
        assert error(one, exact) < 1e-5, operator
        assert np.array_equal(one, many), operator
