"""`memory` holds while views are read and volumes are written, on many threads too."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile

from tests.support.program import PROGRAM, words

BESIDES = 100  # MiB that the program may take above its budget
SCAN = ["--sid", 300, "--sdd", 450, "--pixel", 0.1, "--axis-offset", 0, "--hardware", "cpu"]

# A child inherits its parent's peak, so the program is started by a fresh interpreter.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""


def peak(folder, side, views, *flags):
    (folder / "scan").mkdir()
    tifffile.imwrite(folder / "scan/0.tif", np.full((side, side), 9000, np.uint16))
    for view in range(1, views):
        os.link(folder / "scan/0.tif", folder / f"scan/{view}.tif")
    command = words(sys.executable, "-S", "-c", MEASURE, PROGRAM, "fdk", "scan", SCAN, *flags)
    return int(subprocess.check_output(command, cwd=folder))


def test_large_views_are_binned_within_the_budget_by_64_threads(tmp_path):
    flags = ["--bin", 8, "--rings", "--i0", 20000, "--spacing", 6, "--threads", 64]
    assert peak(tmp_path, 2048, 32, *flags, "--memory", "64M", "-o", "v.mha") < 64 + BESIDES


@pytest.mark.parametrize("name", ["v.mha", "v.dcm"])
def test_a_slice_larger_than_the_budget_is_converted_in_bands(tmp_path, name):
    flags = ["--spacing", 1e-4, "--type", "uint16"]
    geometry = ["--direction", "0,0,1,1,0,0,0,1,0", "--size", "6000,6000,1"]
    assert peak(tmp_path, 8, 4, *flags, *geometry, "--memory", "32M", "-o", name) < 32 + BESIDES
