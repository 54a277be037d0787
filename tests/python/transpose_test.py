"""The transpose of FDK: <FDK p, x> = <p, FDK' x>, and every back end agrees with the reference."""

import os
import sys

import numpy as np
import pytest

import conebeam
from tests.python.gpu_test import FAKE_DRIVER, needs_gpu
from tests.python.scene import error

pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")

KINDS = {
    "plain": {},
    "half-fan": {"projection_offset": (14, 1)},
    "other half-fan": {"projection_offset": (-13, 0), "in_plane_angle": 0.06},
    "short": {"arc": 4.2, "in_plane_angle": -0.04},
    "tilted": {"in_plane_angle": 0.3, "out_of_plane_angle": 0.15, "source_offset": (2, -1)},
    "turned": {"in_plane_angle": 1.5, "arc": -4.5},
    "parallel": {"source_to_detector": 0, "arc": np.pi, "in_plane_angle": 0.1},
    "fan": {},
}
SEEDS = range(3 * len(KINDS))


def scene(seed):
    """A geometry, a detector, a grid and settings. The voxels are 0.3 to 3 pixels wide."""
    random = np.random.default_rng(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    distances = {"source_to_isocentre": 70, "source_to_detector": random.uniform(90, 130)}
    geometry = conebeam.Geometry.circular(
        21, first_angle=random.random(), **distances | KINDS[kind]
    )
    size, pixels = random.integers(5, 12, 3), random.integers(17, 24, 2)
    if kind == "fan":
        size[1] = pixels[1] = 1
    turn = np.eye(3) if kind == "fan" else np.eye(3)[random.permutation(3)]
    mirror = np.diag(random.choice([-1, 1], 2))
    settings = {
        "window": random.choice(["ram-lak", "shepp-logan", "hann"]),
        "cutoff": random.choice([1, 0.7]),
        "axial_hann": random.choice([0, 0.6]),
        "padding": random.choice([0, 0.3, 1]),
        "average_voxels": random.random() < 0.3,
        "mask_field_of_view": kind != "fan" and random.random() < 0.4,
    }
    grid = conebeam.Grid(size, random.uniform(0.5, 4, 3), direction=turn)
    return geometry, conebeam.Detector(pixels, (2, 2.2), direction=mirror), grid, settings


def make(seed, **where):
    *objects, settings = scene(seed)
    return conebeam.FDK(*objects, transposable=True, precision="single", **settings | where)


def noise(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def check(seed, **where):
    fdk, reference = make(seed, **where), make(seed, hardware="reference")
    volume = noise(fdk.grid.shape)
    transposed = fdk.transpose(volume)
    assert error(transposed, reference.transpose(volume)) < 1e-5
    assert np.array_equal(transposed, fdk.transpose(volume))
    # With p = FDK' x plus as much noise, neither product is near 0.
    views = transposed + noise(transposed.shape) * transposed.std()
    for each in fdk, reference:
        product = np.vdot(views.astype(float), each.transpose(volume))
        assert np.vdot(each.update(views).astype(float), volume) == pytest.approx(product, rel=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_is_the_transpose(seed):
    check(seed, hardware="cpu")


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("seed", SEEDS)
def test_it_is_the_transpose_on_a_gpu(seed):
    check(seed, hardware="cuda", **({"slab_slices": 3, "batch_views": 8} if seed % 2 else {}))


@pytest.mark.skipif(not FAKE_DRIVER.exists(), reason="the build has no CUDA")
def test_the_gpus_arithmetic_is_right_on_the_fake_driver(run):
    fake = {"LD_LIBRARY_PATH": str(FAKE_DRIVER.parent), "FAKE_CUDA": "devices=1"}
    script = "from tests.python.transpose_test import *\n"
    script += "for seed in SEEDS: test_it_is_the_transpose_on_a_gpu(seed)"
    run(sys.executable, "-B", "-Wignore", "-c", script, env=os.environ | fake)


def test_threads_change_no_bit_and_parts_only_rounding():
    volume = noise(make(4, hardware="cpu").grid.shape)
    one, many = (make(4, hardware="cpu", threads=count).transpose(volume) for count in (1, 3))
    assert np.array_equal(one, many)
    parts = make(4, hardware="cpu", slab_slices=2, batch_views=5)
    out = np.full(one.shape[::-1], np.nan, np.float32).T
    assert error(parts.transpose(volume.astype(float), out=out), one) < 1e-6


@pytest.mark.parametrize(
    "setting",
    [{"water": 0.02}, {"method": "auto"}, {"corrections": conebeam.Corrections(open_beam=9)}],
    ids=lambda setting: next(iter(setting)),
)
def test_what_has_no_transpose_is_refused_by_name(setting):
    with pytest.raises(conebeam.UnsupportedError, match=f"transposable.*{next(iter(setting))}"):
        make(0, hardware="cpu", **setting)


def test_a_cylinder_and_a_helix_are_refused():
    geometry, detector, grid, _ = scene(0)
    rise = np.linspace((0, -9), (0, 9), 63)
    distances = {"source_to_isocentre": 70, "source_to_detector": 110}
    helix = conebeam.Geometry.circular(
        63, arc=6 * np.pi, source_offset=rise, projection_offset=rise, **distances
    )
    for name, each in ("cylindrical", geometry.cylindrical(110)), ("helical", helix):
        with pytest.raises(conebeam.UnsupportedError, match=name):
            conebeam.FDK(each, detector, grid, transposable=True)


def test_a_filter_must_be_made_for_it_within_the_budget():
    *objects, _ = scene(0)
    plain = conebeam.FDK(*objects, hardware="cpu", threads=1)
    with pytest.raises(conebeam.InvalidStateError, match="transposable"):
        plain.transpose(noise(plain.grid.shape))
    needed = conebeam.FDK(*objects, hardware="cpu", threads=1, transposable=True).report.host_memory
    assert needed > plain.report.host_memory
    tight = conebeam.FDK(*objects, hardware="cpu", transposable=True, host_memory=needed - 1)
    assert tight.report.host_memory < needed
