"""Seeded scans of random objects on random rigs, as a lab would store them."""

import copy
import json

import numpy as np
import tifffile

from tests.support.program import conebeam, read_mha

DARK = 900


def rotation(axis, degrees):
    """One matrix for each angle."""
    angle = np.radians(np.atleast_1d(degrees))
    one, other = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.tile(np.eye(3), (len(angle), 1, 1))
    matrix[:, one, one] = matrix[:, other, other] = np.cos(angle)
    matrix[:, other, one], matrix[:, one, other] = np.sin(angle), -np.sin(angle)
    return matrix


def random_object(random, radius, height):
    """A body with inclusions, as (centre, semi-axes, turn, density), within `radius`."""
    size = radius * random.uniform(0.7, 1)
    centre = np.r_[(radius - size) * random.uniform(-0.7, 0.7, 2), 0]
    axes = np.array([size, size * random.uniform(0.6, 1), height * random.uniform(0.6, 5)])
    density = random.uniform(0.3, 2) / (2 * size)
    parts = [(centre, axes, random.uniform(0, 180), density)]
    for _ in range(random.integers(4, 9)):
        place = np.r_[0.45 * axes[1] * random.uniform(-1, 1, 2), height * random.uniform(-0.3, 0.3)]
        small = axes[1] * random.uniform(0.08, 0.3, 3)
        parts.append((centre + place, small, 0, density * random.choice([-0.5, 0.6, 1.5])))
    return parts


class Scene:
    """A clean scan and the flags that are right for it. Pixels are 1 mm at the axis."""

    def __init__(self, seed):
        self.seed = seed
        random = self.random = np.random.default_rng(seed)
        self.columns, self.rows = int(random.integers(64, 113)), int(random.integers(8, 17))
        self.sid = 0 if random.random() < 0.3 else self.columns * random.uniform(1.8, 6)
        self.pixel = random.uniform(1.3, 3) if self.sid else 1
        self.views = int(random.integers(100, 241))
        self.set_arc(random.choice([360, 360, self.least_arc() + (10 if self.sid else 0)]))
        self.clockwise = random.random() < 0.5
        self.offset, self.tilt = random.uniform(-2, 2), 0
        self.lean = self.rise = 0
        self.parts = random_object(random, self.columns * random.uniform(0.25, 0.42), self.rows)
        self.beam = random.uniform(8000, 50000)
        self.noise = random.choice([0, 0.7, 1, 2])  # in units of photon noise
        self.has_flats = random.random() < 0.5
        self.types_axis = self.arc < 360 or random.random() < 0.5
        self.names = {"flat": "flat.tif", "dark": "dark.tif"}
        self.flat_exposure = 1
        self.stated = {}  # flags that replace the right ones; None leaves one out
        self.lists_angles = False
        self.damage = None  # changes the readings in place

    def copy(self):
        return copy.deepcopy(self)

    def least_arc(self):
        return 180 + (2 * np.degrees(np.arctan(self.columns / 2 / self.sid)) if self.sid else 0)

    def set_arc(self, arc):
        self.arc = float(arc)
        self.angles = np.arange(self.views) * self.arc / self.views

    def vectors(self):
        """Source or ray, detector centre, column step and row step, in the object's frame."""
        across, down = self.pixel * rotation(1, self.tilt)[0].T[[0, 2]] * [[1], [-1]]
        source = [0, -self.sid, 0] if self.sid else [0, 1, 0]
        centre = np.array([0, self.sid * (self.pixel - 1), 0]) - self.offset * across
        turns = rotation(2, self.angles if self.clockwise else -self.angles) @ rotation(
            0, self.lean
        )
        vectors = np.einsum("kij,vj->kvi", turns, np.array([source, centre, across, down]))
        lift = self.rise * (self.angles / self.arc - 0.5)
        vectors[:, 0 if self.sid else 1 : 2, 2] += lift[:, None]
        return vectors

    def line_integrals(self):
        source, centre, across, down = (
            self.vectors().astype(np.float32).transpose(1, 0, 2)[:, :, None, None]
        )
        column = np.arange(self.columns, dtype=np.float32)[:, None] - (self.columns - 1) / 2
        row = np.arange(self.rows, dtype=np.float32)[:, None, None] - (self.rows - 1) / 2
        pixels = centre + column * across + row * down
        rays = pixels - source if self.sid else source + 0 * pixels
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        start = pixels - rays * np.einsum("...i,...i", pixels, rays)[..., None]
        total = 0
        for place, axes, turn, density in self.parts:
            scale = (rotation(2, turn)[0] / axes).astype(np.float32)
            p, q = (start - place.astype(np.float32)) @ scale, rays @ scale
            a, b, c = (np.einsum("...i,...i", *pair) for pair in ((q, q), (p, q), (p, p)))
            total = total + 2 * density * np.sqrt(np.maximum(b * b - a * (c - 1), 0)) / a
        return total

    def write(self, folder):
        random = np.random.default_rng(self.seed)
        shape = (self.rows, self.columns)
        dark = DARK if self.has_flats else 0
        beam = self.beam * (random.uniform(0.9, 1.1, shape) if self.has_flats else np.ones(shape))
        signal = beam * np.exp(-self.line_integrals())
        if self.damage:
            self.damage(signal, beam)
        readings = (
            dark
            + signal
            + self.noise * np.sqrt(np.abs(signal)) * random.standard_normal(signal.shape)
        )
        readings[signal < 0] = 0  # never written
        folder.mkdir(parents=True)
        images = {"views.tif": readings}
        if self.has_flats:
            images[self.names["flat"]] = dark + self.flat_exposure * beam
            images[self.names["dark"]] = np.full(shape, dark)
        for name, image in images.items():
            (folder / name).parent.mkdir(exist_ok=True)
            counts = np.clip(np.round(image), 0, 65535).astype(np.uint16)
            tifffile.imwrite(folder / name, counts, photometric="minisblack")

    def flags(self, folder):
        flags = {"i0": None if self.has_flats else self.beam, "parallel": None if self.sid else ""}
        if self.lean or self.rise:
            np.savetxt(folder.parent / "vectors.txt", self.vectors().reshape(-1, 12))
            flags |= {"vectors": folder.parent / "vectors.txt"}
        else:
            flags |= {
                "pixel": self.pixel,
                "clockwise" if self.clockwise else "counterclockwise": "",
            }
            flags |= {"sid": self.sid, "sdd": self.sid * self.pixel} if self.sid else {}
            flags |= {"axis-offset": self.offset, "axis-tilt": self.tilt} if self.types_axis else {}
            if self.lists_angles:
                np.savetxt(folder.parent / "angles.txt", self.angles)
            flags |= (
                {"angles": folder.parent / "angles.txt"} if self.lists_angles else {"arc": self.arc}
            )
        flags |= self.stated
        pairs = [(f"--{name}", value) for name, value in flags.items() if value is not None]
        return [word for pair in pairs for word in pair if word != ""]

    def reconstruct(self, folder, width):
        """Returns the central slices and the findings, or None and the error if it is refused."""
        scan, output = folder / "site" / "scan", folder / "volume.mha"
        self.write(scan)
        grid = ["--size", f"{width},{width},3", "--spacing", 1]
        run = ["--hardware", "cpu", "--threads", 1, "-o", output]
        result = conebeam("fdk", scan, self.flags(scan), grid, run, expect=None)
        if result.returncode != 0:
            assert result.returncode == 1, result.stderr
            return None, [{"code": "refused", "level": "warning", "message": result.stderr}]
        return read_mha(output), json.loads((folder / "volume.mha.json").read_text())["findings"]
