"""Times what a user waits for when the job is small: `--help`, and 64³ voxels on the CPU."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

REPEATS = 11
SIMULATION = [
    "geometry -n 180 --sid 200 --sdd 400 -o g.xml",
    "phantom -g g.xml -o p.mha --size 128 --ellipsoid 0,0,0,20,20,20,0.02",
]
TIMED = {
    "--help": "--help",
    "64³ voxels from 180 views of 128 x 128, file to file": (
        "fdk -g g.xml -p . -r p.mha -o v.mha --size 64 --hardware cpu"
    ),
}


def seconds(program: Path, arguments: str, folder: str) -> float:
    start = time.perf_counter()
    subprocess.run([program, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conebeam", type=Path, help="the program to time")
    program = parser.parse_args().conebeam.absolute()
    with tempfile.TemporaryDirectory() as folder:
        for arguments in SIMULATION:
            seconds(program, arguments, folder)
        for name, arguments in TIMED.items():
            times = [1000 * seconds(program, arguments, folder) for _ in range(REPEATS)]
            print(f"{name}: median {statistics.median(times):.0f} ms, least {min(times):.0f} ms")


if __name__ == "__main__":
    main()
