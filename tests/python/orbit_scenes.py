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


def thin_slices(thickness, lean=0, width=0.4):
    """Few voxels, in two tiles each way along x and the axis, far from that axis."""
    cosine, sine = np.cos(lean), np.sin(lean)
    direction = [[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]
    return conebeam.Grid((18, 35, 3), (width, thickness, width), (12, -5, -17), direction)


# The name of a GPU's kernel, and a scan that takes it.
CASES = {
    "knots 16 apart": ("helical-window", helix(1, 2, 24), thin_slices(0.15)),
    "knots 4 apart": ("helical-window", helix(-0.7, -2.5, 24).cylindrical(400), thin_slices(0.6)),
    "knots in wide voxels": ("helical-half", helix(1, 2, 24, 2000), thin_slices(0.6, width=4)),
    "leaning slices": ("helical", helix(1.2, 2, 24), thin_slices(0.15, 0.2)),
    "half fan": ("helical", helix(0.5, 3, 24, shift=40), thin_slices(1)),
    "cylinder": (None, helix(0, 1, 24).cylindrical(300), thin_slices(0.6)),
}


def on_this_gpu(kernel):
    """Windows need the shared memory of an H100 or a B200."""
    has_room = conebeam.devices()[0].compute_capability[0] in (9, 10, 11)
    return "helical-half" if kernel == "helical-window" and not has_room else kernel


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
            assert "precision" in options or on_this_gpu(kernel) in (None, gpu.report.kernel), name


def random_helix(seed, side, views_a_turn):
    """Voxels about as large as a window takes, in a grid that hangs over the detector's edges."""
    draw = np.random.default_rng(seed)
    size = draw.integers((30, 100), (200, 260))
    distance, height = draw.uniform(260, 900), size[1] / 2
    pitch, turns = draw.uniform(0.3, 1.2) * draw.choice([-1, 1]), draw.choice([-1.5, 1.5])
    geometry = helix(pitch, turns, views_a_turn, distance, height=height)
    if seed % 3 == 0:
        geometry = geometry.cylindrical(2 * distance)
    detector = conebeam.Detector(size, 1)
    angle, upwards = draw.uniform(0, 2 * np.pi), draw.choice([-1, 1])
    cosine, sine = np.cos(angle), np.sin(angle)
    direction = [[cosine, 0, -sine], [0, upwards, 0], [sine, 0, cosine]]
    corner = draw.uniform(-0.2, 0.2, 3) * (size[0], height, size[0])
    spacing = draw.uniform((0.3, 0.1, 0.3), (1, 0.9, 1))
    grid = conebeam.Grid(
        draw.integers((5, 33, 5), (side, 2 * side, side)), spacing, corner, direction
    )
    cuts = {"slab_slices": int(draw.integers(20, 99)), "batch_views": int(draw.integers(9, 150))}
    views = noise(geometry, detector) * np.float32(10 ** draw.uniform(-9, 9))
    return views, geometry, grid, {"detector": detector, "hardware": "cuda", **cuts}


def compare_precisions(seeds, side, views_a_turn):
    """Returns the kernels that were chosen. One wrong cell fails the second limit."""
    chosen = set()
    for seed in seeds:
        views, geometry, grid, settings = random_helix(seed, side, views_a_turn)
        expected = conebeam.fdk(views, geometry, grid, precision="single", **settings)
        with conebeam.FDK(geometry, grid=grid, **settings) as fdk:
            volume = fdk.update(views)
            chosen.add(fdk.report.kernel)
        assert error(volume, expected) < 2e-3, seed
        assert np.abs(volume - expected).max() < 4e-3 * np.abs(expected).max(), seed
    return chosen


def compare_beside_a_wild_pixel():
    """It is in the first view, which has no weight."""
    _, geometry, grid = CASES["knots 16 apart"]
    views = noise(geometry)
    views[0, 9, 7] = 1e6
    settings = {"detector": DETECTOR, "hardware": "cuda"}
    expected = conebeam.fdk(views, geometry, grid, precision="single", **settings)
    for kernel in on_this_gpu("helical-window"), "helical-half":
        assert (
            error(conebeam.fdk(views, geometry, grid, kernel=kernel, **settings), expected) < 2e-3
        )


if __name__ == "__main__":
    compare_gpu_with_cpu()
    compare_beside_a_wild_pixel()
    assert compare_precisions([12, 13, 14], 20, 12) >= {"helical-window", "helical-half"}
