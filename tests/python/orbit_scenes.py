"""Small helical and cylindrical scans. As a program, it tests them on the GPU that it is given."""

import numpy as np

import conebeam
from tests.python.scene import error

DENSITY = 0.02
DETECTOR = conebeam.Detector((40, 20), 4)
HEIGHT = 40  # of that detector at the axis
GRID = conebeam.Grid((28, 12, 26), 2)
PHANTOM = conebeam.Phantom(
    [
        conebeam.Ellipsoid((1, 0, -1), (26, 18, 23), DENSITY),
        conebeam.Ellipsoid((10, 2, 6), 8, DENSITY / 2),
    ]
)


def helix(pitch, turns, views_a_turn=80, distance=250, shift=0, height=HEIGHT, **parameters):
    """The magnification is 2. `shift` moves the detector across the axis."""
    angles = np.arange(round(abs(turns) * views_a_turn)) * np.sign(turns) * 2 * np.pi / views_a_turn
    rise = pitch * height * (angles - angles.mean()) / (2 * np.pi)
    return conebeam.Geometry.from_parameters(
        angles,
        source_to_isocentre=distance,
        source_to_detector=2 * distance,
        source_offset=np.column_stack([0 * rise, rise]),
        projection_offset=np.column_stack([0 * rise + shift, rise]),
        **parameters,
    )


def noise(geometry, detector=DETECTOR):
    shape = len(geometry), *detector.size[::-1]
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def thin_slices(thickness, lean=0):
    """Few voxels, in two tiles each way along x and the axis, far from that axis."""
    cosine, sine = np.cos(lean), np.sin(lean)
    direction = [[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]
    return conebeam.Grid((18, 35, 3), (0.4, thickness, 0.4), (12, -5, -17), direction)


# The name of a GPU's kernel, and a scan that takes it.
CASES = {
    "knots 16 apart": ("helical-half", helix(1, 2, 24), thin_slices(0.15)),
    "knots 4 apart": ("helical-half", helix(-0.7, -2.5, 24).cylindrical(400), thin_slices(0.6)),
    "leaning slices": ("helical", helix(1.2, 2, 24), thin_slices(0.15, 0.2)),
    "half fan": ("helical", helix(0.5, 3, 24, shift=40), thin_slices(1)),
    "cylinder": (None, helix(0, 1, 24).cylindrical(300), thin_slices(0.6)),
}


def compare_gpu_with_cpu():
    for name, (kernel, geometry, grid) in CASES.items():
        counts = (20000 + 3000 * noise(geometry)).astype(np.uint16)
        counts[len(counts) // 2, 9, 7] = 0
        settings = {"corrections": conebeam.Corrections(open_beam=30000), "axial_hann": 0.9}
        cpu = conebeam.FDK(geometry, DETECTOR, grid, hardware="cpu", **settings)
        expected = cpu.update(counts)
        for options, limit in ({"slab_slices": 20}, 4e-3), ({"precision": "single"}, 1e-4):
            gpu = conebeam.FDK(geometry, DETECTOR, grid, hardware="cuda", **settings, **options)
            assert error(gpu.update(counts), expected) < limit, name
            assert gpu.report.clamped_pixels == cpu.report.clamped_pixels == 1, name
            assert "precision" in options or kernel in (None, gpu.report.kernel), name


if __name__ == "__main__":
    compare_gpu_with_cpu()
