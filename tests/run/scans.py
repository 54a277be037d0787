"""A small simulated scan, and ways to run the programs on it."""

import subprocess
import time

import numpy as np
import tifffile

from tests.support.program import PATIENCE, PROGRAM, conebeam, read_mha, read_report, words

VIEWS = 36
SPLIT_TOLERANCE = 1e-5  # of the largest value

# What a split could get wrong: each makes a slab need more rows, or the whole scan.
HARD_FLAGS = ["--hannY", "0.6", "--rings", "--precision", "single"]


def start(*parts):
    return subprocess.Popen(words(PROGRAM, *parts), stderr=subprocess.PIPE, text=True)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def assert_same_volume(path, expected):
    volume = read_mha(path)
    assert volume.shape == expected.shape
    assert np.abs(volume - expected).max() <= SPLIT_TOLERANCE * np.abs(expected).max()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def write_view(path, pixels):
    tifffile.imwrite(path, pixels, resolution=(1, 1), resolutionunit="CENTIMETER")


class Scan:
    """16-bit TIFF views from a tilted detector with uneven gains, beside their geometry."""

    grid = ["--size", "24,20,22", "--spacing", "9"]

    def __init__(self, folder):
        self.folder = folder
        self.geometry = folder / "geometry.xml"
        conebeam("geometry", "-n", VIEWS, "--in_angle", 4, "--out_angle", 3, "-o", self.geometry)
        self.exact = exact = folder.parent / "exact.mha"
        conebeam("phantom", "-g", self.geometry, "--size", "44,40", "--spacing", 10, "-o", exact)
        gains = np.random.default_rng(1).uniform(0.97, 1, (40, 44))
        self.views = (60000 * gains * np.exp(-0.005 * read_mha(exact))).astype(np.uint16)
        for number, pixels in enumerate(self.views):
            write_view(folder / f"view{number}.tif", pixels)
        unsplit = folder.parent / "unsplit.mha"
        conebeam(self.command(), "--hardware", "cpu", "-o", unsplit)
        assert read_report(unsplit)["filters"][0]["plan"]["slab_count"] == 1
        self.unsplit = read_mha(unsplit)
        assert self.unsplit.max() > 0.005

    def flags(self):
        return ["--neworigin", "-215,-195,0", "--i0", 60000, *self.grid, *HARD_FLAGS]

    def command(self, folder=None):
        files = ["-g", self.geometry, "-p", folder or self.folder, "-r", r"view[0-9]+\.tif$"]
        return ["fdk", *files, *self.flags()]
