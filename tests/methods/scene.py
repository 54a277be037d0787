"""A small scan of few views, as a scanner's folder and as RTK's files."""

import numpy as np
import tifffile

from tests.support.program import conebeam, read_mha

VIEWS = 16
OPEN_BEAM = 50000
PHANTOM = ["--ellipsoid", "0,0,0,17,12,15,0.02", "--ellipsoid", "7,3,4,5,5,5,0.02"]
GRID = ["--size", "24,18,22", "--spacing", 2]
DETECTOR = ["--size", "28,20", "--spacing", 4]
CPU = ["--hardware", "cpu"]
LENGTHS = {
    "sid": 200,
    "sdd": 400,
    "pixel": 4,
    "axis_offset": 0,
    "i0": OPEN_BEAM,
    "hardware": "cpu",
    "clockwise": True,
}


def distance(image, expected):
    assert image.shape == expected.shape
    return np.linalg.norm(image - expected) / np.linalg.norm(expected)


def write_like(path, values, model):
    """Writes other values under the header of a MetaImage file."""
    header = model.read_bytes()[: -read_mha(model).nbytes]
    path.write_bytes(header + np.asarray(values, "<f4").tobytes())
    return path


def write_counts(folder, line_integrals):
    folder.mkdir()
    for number, view in enumerate(np.rint(OPEN_BEAM * np.exp(-line_integrals))):
        tifffile.imwrite(folder / f"view{number}.tif", view.astype(np.uint16))
    return folder


class Scene:
    def __init__(self, root):
        self.geometry, self.truth = root / "geometry.xml", root / "truth.mha"
        self.projections = root / "exact.mha"
        conebeam("geometry", "-n", VIEWS, "--sid", 200, "--sdd", 400, "-o", self.geometry)
        conebeam("phantom", PHANTOM, "-g", self.geometry, DETECTOR, "-o", self.projections)
        conebeam("phantom", PHANTOM, GRID, "-o", self.truth)
        self.views = read_mha(self.projections)
        self.folder = write_counts(root / "scan", self.views)
        self.lengths = [
            f"--{name.replace('_', '-')}={value}".removesuffix("=True")
            for name, value in LENGTHS.items()
        ]
        self.as_folder = [self.folder, *self.lengths]
        self.files = ["-g", self.geometry, "-p", root, "-r", "exact.mha", *CPU]
        self.as_rtk = [*self.files, *GRID]
        self.project = ["project", "-g", self.geometry, *DETECTOR, *CPU]


def make(output, *parts, **options):
    conebeam(*parts, "-o", output, **options)
    return read_mha(output)
