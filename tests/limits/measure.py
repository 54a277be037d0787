"""The figures of docs/limits.md. Times are of the processor, summed over all threads."""

import argparse
import contextlib
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from tests.limits.cases import CASES, LARGE_CASES, prepare

# A child starts with its parent's peak memory, so a small Python stands in between.
STOPWATCH = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""

COLUMNS, ROWS = 64, 16
GRID = "-o v.mha --hardware cpu --size 32,8,32"
RIG = "--sid 1000 --sdd 1536 --pixel 6"
CENTRED = "--neworigin -31.5,-7.5,0"
JOBS = {
    "one stack": f"fdk -g g.xml -p . -r ^p.mha$ {GRID}",
    "one stack, short scan": f"fdk -g short.xml -p . -r ^p.mha$ {GRID}",
    "a TIFF of many pages": f"fdk -g g.xml -p . -r ^p.tif$ {CENTRED} {GRID}",
    "a folder of TIFFs": f"fdk scan {RIG} {GRID}",
    "the same, with --auto-centre --rings": f"fdk scan {RIG} --auto-centre --rings {GRID}",
    "the same, with --vectors": f"fdk scan --vectors vectors.txt {GRID}",
    "-p and -r, with --watch": f"fdk -g g.xml -p scan -r tif$ {CENTRED} --watch {GRID}",
}


def measure(program, command):
    words = ["python", "-S", "-c", STOPWATCH, program, *command.split()]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    code, seconds, peak = result.stdout.split()[-3:]
    return int(code), f"{float(seconds):5.2f} s {int(peak) / 1e6:4.0f} MB", result.stderr


@contextlib.contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def refusals(program, pattern):
    for name, (spoil, command, cause) in (CASES | LARGE_CASES).items():
        if re.search(pattern, name):
            with scratch_folder():
                prepare(program)
                if spoil:
                    spoil()
                code, cost, message = measure(program, command)
            verdict = "" if code in (1, 2) and re.search(cause, message) else "WRONG "
            print(f"{name:24}{cost}  {verdict}{message.strip()}", flush=True)


def simulate(program, views):
    for command in [
        f"geometry -n {views} -o g.xml",
        f"geometry -n {views} --arc 220 -o short.xml",
        f"phantom -g g.xml -o p.mha --size {COLUMNS},{ROWS} --spacing 6",
    ]:
        subprocess.run([program, *command.split()], check=True)
    pixels = Path("p.mha").read_bytes()[-4 * views * ROWS * COLUMNS :]
    integrals = np.frombuffer(pixels, "<f4").reshape(views, ROWS, COLUMNS)
    counts = (60000 * np.exp(-2 * integrals / integrals.max())).astype(np.uint16)
    tifffile.imwrite("p.tif", counts, resolution=(10, 10), resolutionunit="CENTIMETER")
    Path("scan").mkdir()
    for number, view in enumerate(counts):
        tifffile.imwrite(
            f"scan/{number}.tif", view, resolution=(10, 10), resolutionunit="CENTIMETER"
        )
    first = np.array([[0, -1000, 0], [0, 536, 0], [6, 0, 0], [0, 0, 6]])
    turned = (first[:, 0] + 1j * first[:, 1]) * np.exp(2j * np.pi * np.arange(views) / views)[
        :, None
    ]
    table = np.stack(np.broadcast_arrays(turned.real, turned.imag, first[:, 2]), axis=-1)
    np.savetxt("vectors.txt", table.reshape(-1, 12))


def growth(program, pattern):
    for views in (3000, 30000):
        with scratch_folder():
            simulate(program, views)
            for name, command in JOBS.items():
                if re.search(pattern, name):
                    code, cost, message = measure(program, command)
                    print(f"{views:6} {name:38}{cost}  {message if code else ''}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["refusals", "growth"])
    parser.add_argument("pattern", nargs="?", default="", help="only the rows that match")
    parser.add_argument("--program", type=Path, default="bazel-bin/tools/cli/conebeam")
    arguments = parser.parse_args()
    action = refusals if arguments.what == "refusals" else growth
    action(arguments.program.resolve(), arguments.pattern)


if __name__ == "__main__":
    main()
