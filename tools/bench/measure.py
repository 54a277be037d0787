"""Measures conebeam itself."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import conebeam
from tools.bench.workloads import OPEN_BEAM, Workload

SAMPLED_BLOCKS = 12
BLOCK = (9, 2, 9)  # voxels; the second index is along the rotation axis
POLL_SECONDS = 0.02


class InMemory(NamedTuple):
    report: conebeam.Report  # of the median run
    seconds: float
    create_seconds: float


class FileToFile(NamedTuple):
    seconds: float
    peak_bytes: int
    write_seconds: float  # to write and sync as many bytes as the volume has, and do nothing else


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm_median(work: Callable[[], object], repeats: int) -> float:
    work()
    return statistics.median(timed(work) for _ in range(repeats))


def make_filter(workload: Workload, **settings: Any) -> conebeam.FDK:
    return conebeam.FDK(
        workload.geometry,
        workload.detector,
        workload.grid,
        corrections=workload.corrections,
        motion=workload.motion,
        **settings,
    )


def in_memory(
    workload: Workload, views: NDArray[Any], volume: NDArray[Any], repeats: int, **settings: Any
) -> InMemory:
    """Between arrays on the host or the GPU. A filter needs no warming, so every run counts."""
    start = time.perf_counter()
    with make_filter(workload, **settings) as fdk:
        create_seconds = time.perf_counter() - start
        runs = [(timed(lambda: fdk.update(views, out=volume)), fdk.report) for _ in range(repeats)]
    seconds, report = sorted(runs, key=lambda run: run[0])[repeats // 2]
    return InMemory(report, seconds, create_seconds)


def one_call(workload: Workload, repeats: int, **settings: Any) -> float:
    """A whole call of conebeam.fdk, which makes a filter, runs it and destroys it."""
    views, geometry = workload.projections(), workload.geometry
    settings |= {"detector": workload.detector, "corrections": workload.corrections}
    return warm_median(lambda: conebeam.fdk(views, geometry, workload.grid, **settings), repeats)


def after_last_frame(workload: Workload, views: NDArray[Any], volume: NDArray[Any]) -> float:
    """Frames come with no pause, so the time includes the work still due on earlier ones."""
    with make_filter(workload, hardware="cuda", streaming=True) as fdk:
        for view, frame in enumerate(views[:-1]):
            fdk.push(view, frame)
        start = time.perf_counter()
        fdk.push(len(views) - 1, views[-1])
        fdk.finish(out=volume)
        return time.perf_counter() - start


class Reference:
    """The reference filter's result in a few small blocks, scattered over the whole volume."""

    def __init__(self, workload: Workload, views: NDArray[Any]) -> None:
        self.block = np.minimum(BLOCK, workload.size)
        last = np.array(workload.size, np.int64) - self.block
        self.corners = np.random.default_rng(2).integers(0, last + 1, (SAMPLED_BLOCKS, 3))
        grid = workload.grid

        def reconstruct(corner: NDArray[np.int64]) -> Any:
            return conebeam.fdk(
                views,
                workload.geometry,
                conebeam.Grid(self.block, grid.spacing, grid.origin + corner * grid.spacing),
                detector=workload.detector,
                corrections=workload.corrections,
                motion=workload.motion,
                hardware="reference",
            )

        with ThreadPoolExecutor() as pool:
            self.blocks = np.array(list(pool.map(reconstruct, self.corners)), np.float64)

    def error(self, volume: NDArray[Any]) -> float:
        """Relative L2."""
        width, height, depth = self.block
        ours = [volume[z : z + depth, y : y + height, x : x + width] for x, y, z in self.corners]
        return float(np.linalg.norm(ours - self.blocks) / np.linalg.norm(self.blocks))


def write_synced(path: Path, header: str, values: NDArray[Any]) -> None:
    with path.open("wb") as file:
        file.write(header.encode())
        file.write(values.data)
        file.flush()
        os.fsync(file)


def metaimage_header(workload: Workload) -> str:
    (u, v), pitch = workload.detector.origin, workload.detector.spacing[0]
    return (
        f"ObjectType = Image\nNDims = 3\nBinaryData = True\nOffset = {u} {v} 0\n"
        f"ElementSpacing = {pitch} {pitch} 1\n"
        f"DimSize = {workload.columns} {workload.rows} {workload.views}\n"
        f"ElementType = MET_{'USHORT' if workload.counts else 'FLOAT'}\nElementDataFile = LOCAL\n"
    )


def run_and_watch(command: list[str], folder: Path | None = None) -> tuple[float, int]:
    """Its time and its peak resident bytes. A child's rusage would count this process's arrays."""
    peak_kib, start = 0, time.perf_counter()
    with subprocess.Popen(command, cwd=folder) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak_kib = int(line.split()[1])
            time.sleep(POLL_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, 1024 * peak_kib


def file_to_file(
    workload: Workload, views: NDArray[Any], volume: NDArray[Any], program: Path
) -> FileToFile:
    """One whole process, from a MetaImage in the page cache to one that is synced to the disk."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_synced(folder / "scan.mha", metaimage_header(workload), views)
        workload.geometry.write_xml(folder / "geometry.xml")
        flags = {
            "hardware": "cuda",
            "geometry": folder / "geometry.xml",
            "path": folder,
            "regexp": "scan.mha",
            "size": ",".join(map(str, workload.size)),
            "spacing": ",".join(map(str, workload.grid.spacing)),
            "output": folder / "volume.mha",
        } | ({"i0": OPEN_BEAM} if workload.counts else {})
        command = [str(program), "fdk", *(f"--{flag}={value}" for flag, value in flags.items())]
        seconds, peak = run_and_watch(command)
        return FileToFile(seconds, peak, timed(lambda: write_synced(folder / "raw", "", volume)))
