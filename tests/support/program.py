"""Runs the command line as a user would, and reads what it writes."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np

PROGRAM = Path("tools/cli/conebeam").absolute()
MPI_PROGRAM = Path("tools/cli/conebeam-mpi").absolute()
PATIENCE = 120  # seconds, after which a test has hung


def words(*parts):
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def conebeam(*parts, ranks=None, expect=0, **options):
    """Fails unless the exit code is `expect`. None allows any."""
    start = [PROGRAM] if ranks is None else ["mpiexec", "-n", ranks, MPI_PROGRAM]
    options |= {"capture_output": True, "text": True, "timeout": PATIENCE}
    result = subprocess.run(words(start, *parts), **options)
    assert expect in (None, result.returncode), result.stdout + result.stderr
    return result


def read_mha(path):
    header, pixels = Path(path).read_bytes().split(b"ElementDataFile = LOCAL\n", 1)
    size = re.search(rb"DimSize = (\d+) (\d+) (\d+)", header).groups()
    return np.frombuffer(pixels, "<f4").reshape([int(side) for side in reversed(size)])


def read_report(volume):
    return json.loads(Path(f"{volume}.json").read_text())
