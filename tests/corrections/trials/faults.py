"""Simulated scans with a hardening beam, a drifting image or metal. Pixels are 1 mm at the axis."""

import re
from dataclasses import dataclass

import numpy as np
import tifffile

from tests.support.program import conebeam, read_mha, read_report
from tests.sweep.scenes import Scene

TALL = 1000

# Ellipsoids as (centre, semi-axes, density), in radii of the field. Densities add.
BODY = [
    ((0.05, 0, 0), (0.8, 0.6, 0.9), 1.2),
    ((0.3, 0.1, 0.03), (0.14, 0.14, 0.12), 1.2),
    ((-0.3, 0, -0.05), (0.15, 0.1, 0.1), -1.2),
    ((0, -0.3, 0), (0.12, 0.12, 0.15), 0.3),
    ((-0.1, 0.3, 0.06), (0.06, 0.06, 0.06), 1.5),
]


def harden(integrals, soft=1.7, hard=0.5):
    """A beam of two energies, whose attenuations are these multiples of the given one."""
    return -np.log((np.exp(-soft * integrals) + np.exp(-hard * integrals)) / 2)


@dataclass
class Result:
    volume: np.ndarray
    report: dict
    said: str

    @property
    def codes(self):
        return [finding["code"] for finding in self.report["findings"]]

    @property
    def typed_back(self):
        return [
            word for line in re.findall("as settings: (.*)", self.said) for word in line.split()
        ]


class Rig(Scene):
    """Its scans are line integrals in one TIFF file, with ASTRA's vectors beside it."""

    def __init__(self, folder, *, columns=64, rows=1, views=120, sid=4, arc=360, offset=0):
        super().__init__(0)
        self.folder, self.columns, self.rows, self.views = folder, columns, rows, views
        self.sid, self.pixel, self.offset = sid * columns, 2 if sid else 1, offset
        self.set_arc(arc)
        self.shifts = np.zeros((views, 2))
        self.unit, self.is_turned = 1, False

    def vectors(self):
        vectors = super().vectors()
        vectors[:, 1] -= np.einsum("ka,kai->ki", self.shifts, vectors[:, 2:])
        return vectors

    def project(self, parts, shifts=0):
        radius = self.columns / 2
        self.parts = [
            (radius * np.array(centre), radius * np.array(axes), 0, density / radius)
            for centre, axes, density in parts
        ]
        # Each pixel is the mean of two rays.
        still, views = self.shifts, 0
        for part in (-0.25, 0.25):
            self.shifts = still + shifts + [part, 0]
            views = views + self.line_integrals() / 2
        self.shifts = still
        return views

    def noisy(self, views, photons):
        if not photons:
            return views
        counts = np.random.default_rng(1).poisson(photons * np.exp(-views))
        return -np.log(np.maximum(counts, 1) / photons)

    def store(self, views):
        (self.folder / "scan").mkdir(parents=True, exist_ok=True)
        vectors = self.vectors() * self.unit
        if self.is_turned:
            views, vectors = views.transpose(0, 2, 1), vectors[:, [0, 1, 3, 2]]
        tifffile.imwrite(
            self.folder / "scan/views.tif", views.astype(np.float32), photometric="minisblack"
        )
        np.savetxt(self.folder / "vectors.txt", vectors.reshape(-1, 12))
        return self

    def command(self):
        beam = [] if self.sid else ["--parallel"]
        files = [self.folder / "scan", "--vectors", self.folder / "vectors.txt", "--nolineint"]
        size = f"{self.columns},{self.columns},{min(self.rows, 3)}"
        grid = ["--size", size, "--spacing", self.unit, "--no-auto-centre"]
        return ["fdk", *files, *beam, *grid, "-o", self.folder / "volume.mha"]

    def run(self, *flags, **options):
        own = [] if "--hardware" in flags else ["--hardware", "cpu", "--threads", 1]
        said = conebeam(self.command(), own, *flags, **options).stderr
        output = self.folder / "volume.mha"
        return Result(read_mha(output), read_report(output), said)

    def refusal(self, *flags):
        result = conebeam(self.command(), *flags, expect=None)
        assert result.returncode in (1, 2), result.stderr
        return result.stderr

    def inside(self, part, margin=0):
        """The voxels of a slice that lie `margin` voxels inside an ellipsoid's middle section."""
        radius = self.columns / 2
        y, x = np.indices((self.columns, self.columns)) - (self.columns - 1) / 2
        centre, axes = radius * np.array(part[0]), radius * np.array(part[1]) - margin
        return np.hypot((x - centre[0]) / axes[0], (y - centre[1]) / axes[1]) < 1

    def shift_errors(self, result, true):
        """The RMS error of the shifts along columns and rows, less a shift of the whole object."""
        found = np.array(result.report["estimates"]["drift"]["shifts"])[:, 1:]
        errors = (found[:, ::-1] if self.is_turned else found) - true
        steps = self.vectors()[:, 2:].reshape(-1, 3)
        errors -= (steps @ np.linalg.lstsq(steps, errors.ravel())[0]).reshape(-1, 2)
        return np.sqrt((errors**2).mean(0))


def error(volume, right, where):
    return np.linalg.norm((volume - right)[:, where]) / np.linalg.norm(right[:, where])


def grown(parts, factor):
    """A larger object with the same line integrals."""
    return [(factor * np.array(c), factor * np.array(a), d / factor) for c, a, d in parts]
