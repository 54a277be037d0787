"""Measures, on random data, the two figures of docs/scaling.md that take real files.

memory:  the peak resident memory of a job whose input and output are each four times --memory.
overlap: the time from file to file, beside that of reading, computing and writing alone.

It needs only Python's own library, so that it runs wherever the program does.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any

MEBIBYTE = 1 << 20
FLOAT_BYTES = 4
BLOCK_BYTES = 4 * MEBIBYTE
THREADS = min(len(os.sched_getaffinity(0)), 16)
SLACK = 100_000_000  # bytes that the program may take besides its budget
OVERLAP_LIMIT = 1.3
PIXEL = 0.4  # mm; at the default distances a voxel of 0.25 mm then spans 0.96 pixels
VOXEL = 0.25


def run(*words: object) -> tuple[float, int]:
    """Returns the seconds that a program took, and its peak resident bytes."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in words])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{words[0]} {words[1]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def write_noise(path: Path, side: int, views: int) -> None:
    random = Random(1)
    view = array("f", (random.random() for _ in range(side * side))).tobytes()
    corner = -PIXEL * (side - 1) / 2
    header = (
        f"NDims = 3\nDimSize = {side} {side} {views}\nElementSpacing = {PIXEL} {PIXEL} 1\n"
        f"Offset = {corner} {corner} 0\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    with path.open("wb") as file:
        file.write(header.encode())
        for _ in range(views):
            file.write(view)
        file.flush()
        os.fsync(file)


def get_files(program: Path, folder: Path, views: int, pattern: str) -> list[object]:
    run(program, "geometry", "-n", views, "-o", folder / "geometry.xml")
    return [
        "-g",
        folder / "geometry.xml",
        "-p",
        (folder / pattern).parent,
        "-r",
        Path(pattern).name,
    ]


def read_report(volume: Path) -> Any:
    return json.loads(Path(f"{volume}.json").read_text())


def measure_memory(options: argparse.Namespace, folder: Path) -> bool:
    size = 4 * options.mebibytes * MEBIBYTE // FLOAT_BYTES
    views = 64  # few and large, so that a CPU gets through them
    side = math.ceil(math.sqrt(size / views))
    voxels = math.ceil(size ** (1 / 3))
    single = get_files(options.program, folder, views, "noise.mha")
    series = get_files(options.program, folder, views, "views/tif")
    write_noise(folder / "noise.mha", side, views)
    detector = ["--size", side, "--spacing", PIXEL, "--ellipsoid", "0,0,0,99,99,99,0.01"]
    run(options.program, "phantom", *series[:2], *detector, "-o", f"{folder}/views/")
    corner = -PIXEL * (side - 1) / 2
    series += ["--neworigin", f"{corner},{corner},0"]
    grid = ["--size", voxels, "--spacing", VOXEL * side / voxels]

    print(f"{views} views of {side} x {side} into {voxels}^3, --memory {options.mebibytes}M")
    met = True
    for name, files, output in [("MetaImage", single, "volume.mha"), ("TIFF", series, "slices/")]:
        flags = ["--memory", f"{options.mebibytes}M", "-o", f"{folder}/{output}", *options.flags]
        seconds, peak = run(options.program, "fdk", *files, *grid, *flags)
        slabs = read_report(folder / output)["filters"][0]["plan"]["slab_count"]
        print(f"{name:10} peak {peak / MEBIBYTE:6.1f} MiB, {slabs} slabs, {seconds:.1f} s")
        met &= peak <= options.mebibytes * MEBIBYTE + SLACK
    return met


def transfer(path: Path, size: int, writing: bool) -> float:
    """The seconds that it takes to move a whole file, in as many threads as the program has."""

    def move_share(thread: int) -> None:
        block = [bytearray(b"\1") * BLOCK_BYTES]
        for offset in range(thread * BLOCK_BYTES, size, THREADS * BLOCK_BYTES):
            (os.pwritev if writing else os.preadv)(file, block, offset)

    start = time.perf_counter()
    file = os.open(path, os.O_RDWR | os.O_CREAT)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(move_share, range(THREADS)))
    if writing:
        os.fsync(file)  # as the program does, before the volume gets its name
    os.close(file)
    return time.perf_counter() - start


def measure_overlap(options: argparse.Namespace, folder: Path) -> bool:
    side, volume = options.side, folder / "volume.mha"
    size = side**3 * FLOAT_BYTES
    files = get_files(options.program, folder, side, "noise.mha")
    write_noise(folder / "noise.mha", side, side)
    grid = ["--size", side, "--spacing", VOXEL]
    filters = []

    def reconstruct() -> float:
        seconds, _ = run(options.program, "fdk", *files, *grid, "-o", volume, *options.flags)
        filters.append(read_report(volume)["filters"][0])
        return seconds

    def median(measure: Callable[[], float]) -> float:
        times = []
        for _ in range(options.repeats):
            volume.unlink(missing_ok=True)
            times.append(measure())
        return statistics.median(times)

    reading = median(lambda: transfer(folder / "noise.mha", size, writing=False))
    writing = median(lambda: transfer(volume, size, writing=True))
    whole = median(reconstruct)
    stages = {
        name: statistics.median(each["seconds"][name] for each in filters)
        for name in filters[0]["seconds"]
    }
    computing = stages["filter"] + stages["backprojection"]
    longest = max(reading, computing, writing)
    print(f"{side}^3 from {side} views of {side} x {side} on {filters[0]['device_name'] or 'CPU'}")
    print(f"alone: reading {reading:.2f} s, computing {computing:.2f} s, writing {writing:.2f} s")
    print(f"in the run: reading {stages['read']:.2f} s, writing {stages['write']:.2f} s")
    print(f"first read to last write {stages['total']:.2f} s, {stages['total'] / longest:.2f} x")
    print(f"whole process {whole:.2f} s, {whole / longest:.2f} x the longest stage")
    return bool(whole <= OVERLAP_LIMIT * longest)


def main() -> int:
    measures = {"memory": measure_memory, "overlap": measure_overlap}
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="Other flags go to conebeam fdk. The exit code is 1 if the target is missed.",
        allow_abbrev=False,
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--program", type=Path, default=Path("bazel-bin/tools/cli/conebeam"))
    parser.add_argument("--folder", help="where the files go for a while (default: $TMPDIR)")
    parser.add_argument("--mebibytes", type=int, default=256, help="memory: the budget")
    parser.add_argument("--side", type=int, default=1024, help="overlap: views, pixels and voxels")
    parser.add_argument("--repeats", type=int, default=3, help="overlap: runs for each median")
    options, flags = parser.parse_known_args()
    options.flags = flags
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        return 0 if measures[options.measure](options, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
