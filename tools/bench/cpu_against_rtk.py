"""Times workload C from file to file on two threads: `conebeam fdk`, then RTK's `rtkfdk`.

Run it with a Python that has `itk-rtk`; without that package it times conebeam alone.

    python tools/bench/cpu_against_rtk.py bazel-bin/tools/cli/conebeam

conebeam is measured as a whole process. PyPI's `rtkfdk` is a Python program that spends many
seconds loading ITK, which is no part of reconstruction, so it is first run on a tiny volume, and
the time and memory that it has taken by then are left out.
"""

import argparse
import array
import importlib
import importlib.util
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

THREADS = 2
VIEWS = 360
PIXELS = 512
PIXEL_MM = 400 / PIXELS
VOXELS = 256
KIB_PER_MIB = 1024


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def write_scan(conebeam: Path, stem: Path, views: int) -> None:
    """Writes random projections and their geometry."""
    origin = -(PIXELS - 1) / 2 * PIXEL_MM
    header = (
        "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
        f"Offset = {origin} {origin} 0\nElementSpacing = {PIXEL_MM} {PIXEL_MM} 1\n"
        f"DimSize = {PIXELS} {PIXELS} {views}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    generator = random.Random(1)
    noise = array.array("f", (generator.random() for _ in range(PIXELS**2 + views)))
    with stem.with_suffix(".mha").open("wb") as file:
        file.write(header.encode())
        for view in range(views):
            file.write(noise[view : view + PIXELS**2].tobytes())
        os.fsync(file)
    orbit = ["--nproj", str(views), "--sid", "1000", "--sdd", "1500"]
    subprocess.run([conebeam, "geometry", *orbit, "--output", stem.with_suffix(".xml")], check=True)


def fdk_flags(stem: Path, output: Path) -> list[str]:
    return [
        f"--path={stem.parent}",
        f"--regexp={stem.name}.mha",
        f"--geometry={stem}.xml",
        f"--output={output}",
        "--spacing=1,1,1",
        "--hardware=cpu",
    ]


def run_conebeam(conebeam: Path, flags: list[str]) -> Cost:
    command = [str(conebeam), "fdk", f"--threads={THREADS}", f"--size={VOXELS}", *flags]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(conebeam, command, os.environ), 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("conebeam failed")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / KIB_PER_MIB)


def run_rtk(flags: list[str], voxels: int) -> Cost:
    """Runs rtkfdk in this process. The memory is what that adds to the peak so far."""
    sys.argv = ["rtkfdk", f"--dimension={voxels},{voxels},{voxels}", *flags]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start, cpu_start = time.perf_counter(), time.process_time()
    importlib.import_module("itk.rtkfdk").main()
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    return Cost(time.perf_counter() - start, time.process_time() - cpu_start, added / KIB_PER_MIB)


def show(name: str, cost: Cost) -> None:
    print(
        f"{name:9}{cost.seconds:8.2f} s{cost.cpu_seconds:8.2f} s of CPU{cost.peak_mib:6.0f} MiB"
        f"   load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def compare(conebeam: Path, folder: Path, repeats: int) -> None:
    write_scan(conebeam, folder / "scan", VIEWS)
    flags = fdk_flags(folder / "scan", folder / "volume.mha")
    runs = [run_conebeam(conebeam, flags) for _ in range(repeats)]
    ours = Cost(*map(statistics.median, zip(*runs, strict=True)))
    show("conebeam", ours)
    if not importlib.util.find_spec("itk"):
        print("rtkfdk is not timed: this Python has no itk-rtk")
        return
    write_scan(conebeam, folder / "tiny", 20)
    run_rtk(fdk_flags(folder / "tiny", folder / "slice.mha"), 4)
    theirs = run_rtk(flags, VOXELS)
    show("rtkfdk", theirs)
    print(
        f"conebeam is {theirs.seconds / ours.seconds:.1f} times as fast"
        f" ({theirs.cpu_seconds / ours.cpu_seconds:.1f} by CPU time)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("conebeam", type=Path, help="the program to time")
    parser.add_argument("--repeats", type=int, default=3, help="conebeam's figures are medians")
    arguments = parser.parse_args()
    # Both programs also read and write on threads, which must not get processors of their own.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments.conebeam.resolve(), Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
