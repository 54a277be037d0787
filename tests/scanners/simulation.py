"""Scans of a few spheres, and the judgement of their reconstructions.

The readers keep the object still and move the source. This turns the object in a fixed room, where
the beam runs along +y and z is up, so that the two share no formula.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.program import conebeam

BODY, MARKER = 0.02, 0.06  # 1/mm
OPEN_BEAM = 40000

# Centre, radius, and the attenuation that each adds: a body, a marker and a hole.
SPHERES = [
    (np.array([1.0, -0.5, 0.5]), 14.0, BODY),
    (np.array([6.0, -4.0, 6.5]), 2.6, MARKER - BODY),
    (np.array([-6.0, 3.0, -5.0]), 3.0, -BODY),
]


def line_integrals(starts, ends, spheres):
    rays = ends - starts
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    total = 0.0
    for centre, radius, attenuation in spheres:
        way = centre - starts
        missed = (way * way).sum(-1) - (way * rays).sum(-1) ** 2
        total = total + 2 * attenuation * np.sqrt(np.maximum(radius**2 - missed, 0))
    return total


def counts(integrals, open_beam=OPEN_BEAM, dark=0, seed=1):
    noisy = np.random.default_rng(seed).poisson(open_beam * np.exp(-integrals))
    return (noisy + dark).astype(np.uint16)


@dataclass
class Room:
    """Images are as seen from the source, with row 0 on top. Millimetres and degrees."""

    sod: float = 150.0
    sdd: float = 300.0
    pitch: float = 1.2
    columns: int = 72
    rows: int = 64
    parallel: bool = False
    axis_x: float = 0.0
    lean_x: float = 0.0  # of the top of the axis
    lean_y: float = 0.0
    panel_x: float = 0.0
    panel_z: float = 0.0

    def place(self, point, angle):
        """Where a point of the object is, after a counterclockwise turn as seen from above."""
        axis = np.array([np.tan(np.radians(self.lean_x)), np.tan(np.radians(self.lean_y)), 1])
        axis /= np.linalg.norm(axis)
        side = np.cross([0, 1, 0], axis)
        side /= np.linalg.norm(side)
        turned = complex(point[0], point[1]) * np.exp(1j * np.radians(angle))
        across = turned.real * side + turned.imag * np.cross(axis, side)
        return across + point[2] * axis + [self.axis_x, 0, 0]

    def project(self, angles, spheres=SPHERES):
        x = (np.arange(self.columns) - (self.columns - 1) / 2) * self.pitch + self.panel_x
        z = ((self.rows - 1) / 2 - np.arange(self.rows)) * self.pitch + self.panel_z
        pixels = np.stack(np.broadcast_arrays(x, self.sdd - self.sod, z[:, None]), axis=-1)
        starts = pixels - [0, self.sdd, 0] if self.parallel else np.array([0, -self.sod, 0])
        views = ([(self.place(c, angle), r, a) for c, r, a in spheres] for angle in angles)
        return np.array([line_integrals(starts, pixels, view) for view in views])


def turn(views=90, arc=360.0):
    return np.arange(views) * arc / views


def info(folder, *flags):
    return json.loads(conebeam("info", folder, "--json", "--hardware", "cpu", *flags).stdout)


def refusal(folder, *flags):
    result = conebeam("info", folder, "--hardware", "cpu", *flags, expect=None)
    assert result.returncode in (1, 2), result.stdout
    return result.stderr


@dataclass
class Volume:
    voxels: np.ndarray  # indexed (slice, row, column)
    points: np.ndarray  # their places in the world
    spacing: float
    messages: str


def reconstruct(folder, *flags):
    output = Path(folder).parent / "volume.mha"
    messages = conebeam("fdk", folder, "-o", output, "--hardware", "cpu", *flags).stderr
    text, data = output.read_bytes().split(b"ElementDataFile = LOCAL\n", 1)
    header = dict(line.split(" = ") for line in text.decode().splitlines())
    size, spacing, origin, axes = (
        np.array(header[key].split(), float)
        for key in ("DimSize", "ElementSpacing", "Offset", "TransformMatrix")
    )
    shape = size.astype(int)[::-1]
    indices = np.moveaxis(np.indices(shape), 0, -1)[..., ::-1]
    points = origin + (indices * spacing) @ axes.reshape(3, 3)
    return Volume(np.frombuffer(data, "<f4").reshape(shape), points, spacing[0], messages)


def check(volume, spheres=SPHERES):
    """The marker is within half a voxel, the values are within 2 %, and the edges are in place."""
    depths = [radius - np.linalg.norm(volume.points - c, axis=-1) for c, radius, _ in spheres]
    body, marker, hole = (depth / volume.spacing for depth in depths)
    weights = np.where(marker > -2, volume.voxels - BODY, 0)
    found = np.tensordot(weights, volume.points, 3) / weights.sum()
    miss = np.linalg.norm(found - spheres[1][0]) / volume.spacing
    assert miss < 0.5, f"the marker is {miss:.2f} voxels off"
    inside = (body > 2) & (marker < -2) & (hole < -2)
    ratios = volume.voxels[inside].mean() / BODY, volume.voxels[marker > 1.2].mean() / MARKER
    assert np.allclose(ratios, 1, rtol=0.02), f"the body and the marker are {ratios} of the truth"
    # A misplaced axis blurs the surface, which the checks above can miss.
    surface = np.percentile(volume.voxels[(body > 0.9) & (body < 1.5)], 2) / BODY
    assert surface > 0.85, f"just under the surface, the body has {surface:.2f} of its value"
