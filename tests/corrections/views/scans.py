"""Small scans in files, with RTK's geometry: the orbit is about y, and the field's radius is 40."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pytest

import conebeam
from conebeam import Ellipsoid

WATER, RADIUS = 0.02, 40.0
LONG = 1e4
SLICE = {"size": (64, 1, 64), "spacing": 1.25}
X = (np.arange(64) - 31.5) * 1.25
DISTANCE = np.hypot(X, X[:, None])  # from the axis, in a slice
on_gpu = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not conebeam.devices(), reason="there is no GPU")],
)


def rod(x, z, radii, density):
    a, b = np.broadcast_to(radii, 2)
    return Ellipsoid((x, 0, z), (a, LONG, b), density)


INSERTS = [rod(14, 8, 9, WATER / 2), rod(-16, -6, (10, 6), -WATER / 2), rod(2, -24, 5, WATER)]


@dataclass
class Rig:
    views: int = 120
    columns: int = 96
    rows: int = 4
    arc: float = 360
    parallel: bool = False
    shift: float = 0  # of the detector, as a share of its width
    turn: float = 0  # of the detector in its plane, in degrees
    feed: float = 0  # of a helix, in mm a turn
    is_curved: bool = False

    def project(self, parts):
        """Line integrals, whose pixels are the means of three rays."""
        half = RADIUS if self.parallel else 400 * math.tan(math.asin(RADIUS / 200))
        self.pitch = half / (0.5 + abs(self.shift)) / self.columns
        is_turned = abs(self.turn) > 45
        turns = np.arange(self.views) * self.arc / 360 / self.views
        rises = np.outer(turns - turns.mean(), (0, self.feed))
        self.geometry = conebeam.Geometry.from_parameters(
            math.tau * turns,
            source_to_isocentre=200,
            source_to_detector=0 if self.parallel else 400,
            in_plane_angle=math.radians(self.turn),
            source_offset=rises,
            projection_offset=np.add(rises, (self.shift * self.columns * self.pitch, 0)),
        ).cylindrical(400 if self.is_curved else 0)
        size, pitch = (3 * self.columns, self.rows), (self.pitch / 3, self.pitch)
        order = slice(None, None, -1 if is_turned else 1)
        detector = conebeam.Detector(size[order], pitch[order])
        fine = conebeam.Phantom(parts).project(self.geometry, detector)
        if is_turned:
            return fine.reshape(self.views, self.columns, 3, self.rows).mean(2)
        return fine.reshape(self.views, self.rows, self.columns, 3).mean(3)

    def write(self, folder, pixels):
        """Returns the settings that open the scan."""
        folder.mkdir(exist_ok=True)
        self.geometry.write_xml(folder / "geometry.xml")
        views, rows, columns = pixels.shape
        kind = "USHORT" if pixels.dtype == np.uint16 else "FLOAT"
        header = (
            f"NDims = 3\nDimSize = {columns} {rows} {views}\n"
            f"ElementSpacing = {self.pitch} {self.pitch} 1\n"
            f"Offset = {(1 - columns) / 2 * self.pitch} {(1 - rows) / 2 * self.pitch} 0\n"
            f"ElementType = MET_{kind}\nElementDataFile = LOCAL\n"
        )
        stored = pixels if kind == "USHORT" else pixels.astype("<f4")
        (folder / "views.mha").write_bytes(header.encode() + stored.tobytes())
        return {"path": folder, "regexp": "views.mha", "geometry": folder / "geometry.xml"}

    def reconstruct(self, folder, pixels, **settings):
        usual = SLICE | {"hardware": "cpu", "threads": 1, "no_checks": True}
        return conebeam.reconstruct(**self.write(folder, pixels), **usual | settings)


def flags(settings):
    texts = {name: ",".join(map(str, np.atleast_1d(value))) for name, value in settings.items()}
    return [f"--{name.replace('_', '-')}={text}" for name, text in texts.items()]


def typed_back(messages):
    """The flags of all lines that say `as settings`."""
    return " ".join(re.findall(r"^as settings: (.*)", messages, re.MULTILINE)).split()


def counts(integrals, beam=40000, seed=1):
    return np.random.default_rng(seed).poisson(beam * np.exp(-integrals)).astype(np.uint16)


def error(volume, expected, within=0.9):
    """Relative, inside this share of the field."""
    inside = within * RADIUS > DISTANCE
    found, wanted = (np.moveaxis(each.array, 1, 0)[:, inside] for each in (volume, expected))
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
