"""Times workload C from file to file on two threads: `conebeam fdk`, then RTK's `rtkfdk`.

Run it with a Python that has `itk-rtk`; without that package it times conebeam alone.

    python tools/bench/cpu_against_rtk.py bazel-bin/tools/cli/conebeam

conebeam is measured as a whole process. PyPI's `rtkfdk` is a Python program that spends many
seconds loading ITK, which is no part of reconstruction, so it is first run on a tiny volume, and
the time and memory that it has taken by then are left out.

With --forward it times `conebeam project` instead, against only the update of RTK's Joseph filter.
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
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

THREADS = 2
VIEWS = 360
FORWARD_VIEWS = 20  # RTK takes seconds for each
PIXELS = 512
PIXEL_MM = 400 / PIXELS
VOXELS = 256
KIB_PER_MIB = 1024


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def write_noise(path: Path, side: int, planes: int, spacing: float, first: float) -> None:
    """Centred square planes, 1 mm apart from `first`."""
    origin = -(side - 1) / 2 * spacing
    header = (
        "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
        f"Offset = {origin} {origin} {first}\nElementSpacing = {spacing} {spacing} 1\n"
        f"DimSize = {side} {side} {planes}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    generator = random.Random(1)
    noise = array.array("f", (generator.random() for _ in range(side**2 + planes)))
    with path.open("wb") as file:
        file.write(header.encode())
        for plane in range(planes):
            file.write(noise[plane : plane + side**2].tobytes())
        os.fsync(file)


def write_scan(conebeam: Path, stem: Path, views: int) -> None:
    """Writes random projections and their geometry."""
    write_noise(stem.with_suffix(".mha"), PIXELS, views, PIXEL_MM, 0)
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


def run_conebeam(conebeam: Path, words: list[str]) -> Cost:
    command = [str(conebeam), *words, f"--threads={THREADS}"]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(conebeam, command, os.environ), 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("conebeam failed")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / KIB_PER_MIB)


def median_of_conebeam(conebeam: Path, words: list[str], repeats: int) -> Cost:
    runs = [run_conebeam(conebeam, words) for _ in range(repeats)]
    return Cost(*map(statistics.median, zip(*runs, strict=True)))


def cost_of(work: Callable[[], object]) -> Cost:
    """Runs it in this process. The memory is what that adds to the peak so far."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start, cpu_start = time.perf_counter(), time.process_time()
    work()
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    return Cost(time.perf_counter() - start, time.process_time() - cpu_start, added / KIB_PER_MIB)


def run_rtk(flags: list[str], voxels: int) -> Cost:
    sys.argv = ["rtkfdk", f"--dimension={voxels},{voxels},{voxels}", *flags]
    return cost_of(lambda: importlib.import_module("itk.rtkfdk").main())


def run_joseph(scan: Path, volume: Path) -> Cost:
    """The filter adds to the scan's views."""
    itk = importlib.import_module("itk")
    images = [itk.imread(str(path)) for path in (scan.with_suffix(".mha"), volume)]
    joseph = itk.RTK.JosephForwardProjectionImageFilter[type(images[0]), type(images[1])].New()
    joseph.SetInput(0, images[0])
    joseph.SetInput(1, images[1])
    joseph.SetGeometry(itk.RTK.read_geometry(str(scan.with_suffix(".xml"))))
    return cost_of(joseph.Update)


def show(name: str, cost: Cost) -> None:
    print(
        f"{name:9}{cost.seconds:8.2f} s{cost.cpu_seconds:8.2f} s of CPU{cost.peak_mib:6.0f} MiB"
        f"   load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def compare(conebeam: Path, folder: Path, repeats: int) -> None:
    write_scan(conebeam, folder / "scan", VIEWS)
    flags = fdk_flags(folder / "scan", folder / "volume.mha")

    def theirs() -> Cost:
        write_scan(conebeam, folder / "tiny", 20)
        run_rtk(fdk_flags(folder / "tiny", folder / "slice.mha"), 4)
        return run_rtk(flags, VOXELS)

    ours = median_of_conebeam(conebeam, ["fdk", f"--size={VOXELS}", *flags], repeats)
    show_both(ours, "rtkfdk", theirs)


def compare_forward(conebeam: Path, folder: Path, repeats: int) -> None:
    scan, volume = folder / "scan", folder / "volume.mha"
    write_scan(conebeam, scan, FORWARD_VIEWS)
    write_noise(volume, VOXELS, VOXELS, 1, -(VOXELS - 1) / 2)
    files = [f"--geometry={scan}.xml", f"--input={volume}", f"--output={folder}/views.mha"]
    words = ["project", *files, f"--like={scan}.mha", "--hardware=cpu"]
    show_both(
        median_of_conebeam(conebeam, words, repeats), "Joseph", lambda: run_joseph(scan, volume)
    )


def show_both(ours: Cost, name: str, run_theirs: Callable[[], Cost]) -> None:
    show("conebeam", ours)
    if not importlib.util.find_spec("itk"):
        print(f"{name} is not timed: this Python has no itk-rtk")
        return
    theirs = run_theirs()
    show(name, theirs)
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
    parser.add_argument("--forward", action="store_true", help="time the forward projector")
    arguments = parser.parse_args()
    # Both programs also read and write on threads, which must not get processors of their own.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        run = compare_forward if arguments.forward else compare
        run(arguments.conebeam.resolve(), Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
