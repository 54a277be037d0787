"""The hierarchical method's image quality, against direct FDK and the truth.

Lengths are in voxels of 1 mm, each one pixel wide at the axis. The detector is tilted. Arrays are
[z, y, x], with y along the axis.
"""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import conebeam

DISTANCE = 1500
WIDTH = 128  # of the volumes
NO_GPU = pytest.mark.skipif(not conebeam.devices(), reason="there is no GPU")
HARDWARE = {"cpu": [], "cuda": [pytest.mark.gpu, NO_GPU]}


@dataclass(frozen=True)
class Scan:
    hardware: str
    side: int  # of the blocks, which follows from the number of views
    views: int
    cone: float  # degrees

    @property
    def height(self):
        return round(DISTANCE * np.tan(np.radians(self.cone)))

    @property
    def geometry(self):
        return conebeam.Geometry.circular(
            self.views,
            source_to_isocentre=DISTANCE,
            source_to_detector=2 * DISTANCE,
            in_plane_angle=np.radians(0.8),
            out_of_plane_angle=np.radians(0.3),
        )

    def detector(self, slices):
        size = np.array([216, slices + 36 + self.height // 7])
        # Direct FDK would not interpolate, and so not blur, where a slice met a row in all views.
        middle = np.array([0.6, 2 * self.height + 0.5])
        return conebeam.Detector(size, 2, origin=middle - (size - 1))

    def grid(self, slices):
        """The axis is at no special place of a block."""
        corner = np.array([-68.2, self.height - (slices - 1) / 2, -56.4])
        return conebeam.Grid((WIDTH, slices, WIDTH), 1, origin=corner)

    def reconstruct(self, projections, slices, method):
        where = {"hardware": self.hardware, "method": method}
        if method == "direct":
            where["precision"] = "single"
        with conebeam.FDK(self.geometry, self.detector(slices), self.grid(slices), **where) as fdk:
            assert fdk.report.block_side == (0 if method == "direct" else self.side)
            return fdk.update(projections).astype(float)

    def both(self, projections, slices):
        return [self.reconstruct(projections, slices, way) for way in ("hierarchical", "direct")]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(Scan(hardware, *rest), marks=marks, id="-".join(map(str, (hardware, *rest))))
        for hardware, marks in HARDWARE.items()
        for rest in ((32, 400, 0), (32, 400, 8), (64, 1400, 8))
    ],
)
def scan(request):
    return request.param


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def project_beads(scan, slices, centres):
    """Spheres 1.5 voxels wide, averaged over each pixel."""
    detector = scan.detector(slices)
    projections = np.zeros((scan.views, *detector.shape), np.float32)
    matrices = scan.geometry.matrices(detector)
    near = np.arange(-2, 3)
    parts = (np.arange(4) - 1.5) / 4
    for centre in centres:
        seen = matrices @ [*centre, 1]
        place = seen[:, :2] / seen[:, 2:]
        pixel = np.rint(place).astype(int)[..., None] + near  # [view, axis, pixel]
        shrink = (seen[:, 2] / matrices[:, 2, 3])[:, None, None, None]
        squares = (((pixel - place[..., None])[..., None] + parts) * shrink) ** 2
        distances = squares[:, 1, :, None, :, None] + squares[:, 0, None, :, None, :]
        chords = 2 * np.sqrt(np.maximum(0.75**2 - distances, 0)).mean(axis=(3, 4))
        views = np.arange(scan.views)[:, None, None]
        projections[views, pixel[:, 1, :, None], pixel[:, 0, None, :]] += chords
    return projections


def in_plane_spectrum(patch, frequency):
    angles = np.arange(16) * np.pi / 16
    z, x = np.indices((len(patch), len(patch)))
    ways = np.multiply.outer(np.cos(angles), x) + np.multiply.outer(np.sin(angles), z)
    return np.abs(np.tensordot(np.exp(2j * np.pi * frequency * ways), patch.sum(axis=1))).mean()


def test_beads_are_as_sharp_at_the_centres_and_corners_of_blocks(scan):
    middle = scan.side // 2
    places = [(middle, 63 + middle), (63 + middle, middle - 1), (63, 63)]
    places += [(96, 95)] if scan.side == 32 else []
    centres = [np.add(scan.grid(16).origin, (x, 8, z)) for x, z in places]
    volumes = scan.both(project_beads(scan, 16, centres), 16)
    for x, z in places:
        ours, direct = (volume[z - 8 : z + 9, :, x - 8 : x + 9] for volume in volumes)
        assert 0.98 <= in_plane_spectrum(ours, 0.25) / in_plane_spectrum(direct, 0.25) <= 1.06
        assert 0.97 <= in_plane_spectrum(ours, 0.4) / in_plane_spectrum(direct, 0.4) <= 1.12
        assert ours.max() / direct.max() >= 0.88


@functools.lru_cache(maxsize=1)
def noise_volumes(scan):
    slices = 96 * scan.side // 32
    shape = (scan.views, *scan.detector(slices).shape)
    return scan.both(np.random.default_rng(1).random(shape, np.float32) - 0.5, slices)


def test_noise_is_as_strong(scan):
    ours, direct = noise_volumes(scan)
    assert 0.92 <= rms(ours) / rms(direct) <= 1.05


def test_noise_is_even_within_a_block(scan):
    ours, _ = noise_volumes(scan)
    power = np.square(ours).mean(axis=1)
    blocks = WIDTH // scan.side
    power = power.reshape(blocks, scan.side, blocks, scan.side).mean(axis=(0, 2))
    places = np.lib.stride_tricks.sliding_window_view(power, (3, 3)).mean(axis=(2, 3))
    shares = np.sqrt(places / power.mean())
    assert shares.min() >= 0.93
    assert shares.max() <= 1.07


def test_noise_takes_no_step_at_the_edges_of_blocks(scan):
    ours, _ = noise_volumes(scan)
    at_edge = np.arange(1, WIDTH) % scan.side == 0
    for axis in (0, 2):
        steps = np.moveaxis(np.diff(ours, axis=axis), axis, 0)
        assert rms(steps[at_edge]) / rms(steps[~at_edge]) <= 1.03


BODY = 0.02


@functools.lru_cache(maxsize=1)
def phantom_scan(scan):
    """Rods along the axis, which FDK gets right at any cone angle, and two balls."""
    rods = [((0, 0), 60, BODY), ((22, -15), 14, BODY / 4), ((-25, 20), 9, -BODY / 2)]
    parts = [conebeam.Ellipsoid((x, 0, z), (r, 1e5, r), density) for (x, z), r, density in rods]
    parts += [conebeam.Ellipsoid((x, scan.height, 30), 4, BODY / 2) for x in (-3, 28)]
    phantom = conebeam.Phantom(parts)
    # Pixels and voxels are means of 2 x 2 and 2 x 2 x 2 points.
    detector, grid = scan.detector(16), scan.grid(16)
    projections = sum(
        phantom.project(
            scan.geometry,
            conebeam.Detector(detector.size, 2, origin=np.add(detector.origin, shift) - 0.5),
        )
        for shift in np.ndindex(2, 2)
    )
    fine = conebeam.Grid(np.multiply(grid.size, 2), 0.5, origin=np.subtract(grid.origin, 0.25))
    truth = phantom.draw(fine).reshape(WIDTH, 2, 16, 2, WIDTH, 2).mean(axis=(1, 3, 5))
    return projections / 4, truth, *scan.both(projections / 4, 16)


def test_a_clean_phantom_is_near_direct_fdk_and_no_block_is_biased(scan):
    _, truth, ours, direct = phantom_scan(scan)
    assert rms(ours - truth) / rms(direct - truth) <= 1.10
    assert rms(ours - direct) / rms(direct) <= 0.012
    blocks = WIDTH // scan.side
    biases = (ours - direct).reshape(blocks, scan.side, -1, blocks, scan.side).mean(axis=(1, 2, 4))
    assert np.abs(biases).max() <= 5e-4 * BODY


def test_a_noisy_phantom_is_as_near_the_truth(scan):
    projections, truth, _, _ = phantom_scan(scan)
    noise = np.random.default_rng(2).standard_normal(projections.shape, np.float32)
    ours, direct = scan.both(projections + noise * 0.003 * scan.views**0.5, 16)
    assert rms(ours - truth) / rms(direct - truth) <= 1.02


def blurred(volume):
    """By a Gaussian with a sigma of one voxel, where the volume holds all of it."""
    taps = np.exp(-0.5 * np.arange(-3, 4) ** 2)
    for axis in range(3):
        volume = np.lib.stride_tricks.sliding_window_view(volume, 7, axis) @ (taps / taps.sum())
    return volume


@pytest.mark.parametrize("hardware", [pytest.param(h, marks=m) for h, m in HARDWARE.items()])
def test_the_cylinder_differs_from_direct_fdk_by_its_noise(data, hardware):
    case = data / "cylinder"
    scan = {"geometry": case / "geometry.xml", "path": case / "projections", "i0": 50000}
    scan |= {"regexp": (case / "regexp").read_text().strip()}
    scan |= {"newspacing": (0.74052, 0.74052, 1), "neworigin": (-64.42524, -64.42524, 0)}
    scan |= {"size": (176, 12, 176), "spacing": 0.5, "origin": (-43.75, 13, -43.75)}
    ours, direct = (
        conebeam.reconstruct(**scan, hardware=hardware, method=way)
        for way in ("hierarchical", "direct")
    )
    assert ours.report["settings"]["method"] == "hierarchical"
    z, x = np.indices((176, 176)) * 0.5 - 43.75
    inside = np.hypot(z, x)[:, None, :] <= 38
    difference = (ours.array - direct.array) * inside
    assert rms(difference) / rms(direct.array * inside) <= 0.17
    assert rms(blurred(difference)) / rms(blurred(direct.array * inside)) <= 0.015
