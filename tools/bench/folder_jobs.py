"""Workload J: whole processes, from a plain folder of 16-bit TIFF files to a volume on the disk."""

import importlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tools.bench import measure
from tools.bench.workloads import OPEN_BEAM, Workload

ROWS = (
    "-o v.mha --no-auto-centre",
    "-o v.mha",
    "-o v.mha --rings",
    "-o v.mha --type uint16",
    "-o v.nii.gz",
    "-o v.zarr",
    "-o v.mha --slices 500",
)

# The centre and the radius as shares of the volume's width, and the line integral across that.
SPHERES = (((0, 0, 0), 0.42, 1.5), ((0.2, 0.1, 0.05), 0.08, 3), ((-0.1, -0.2, 0.15), 0.05, -1.5))


def write_scan(workload: Workload, folder: Path) -> None:
    """Noisy views of some spheres, in which the search for the axis has something to find."""
    tifffile = importlib.import_module("tifffile")
    folder.mkdir()
    width = workload.size[0] * workload.grid.spacing[0]
    vectors = workload.geometry.vectors(workload.detector).reshape(-1, 4, 3) / width
    columns = np.arange(workload.columns, dtype=np.float32) - (workload.columns - 1) / 2
    rows = np.arange(workload.rows, dtype=np.float32)[:, np.newaxis] - (workload.rows - 1) / 2

    def write(view: int) -> None:
        source, middle, across, down = vectors[view].astype(np.float32)
        rays = [middle[k] - source[k] + columns * across[k] + rows * down[k] for k in range(3)]
        lengths = np.sqrt(sum(ray * ray for ray in rays))
        integrals = np.zeros_like(lengths)
        for centre, radius, density in SPHERES:
            offset = np.array(centre, np.float32) - source
            along = sum(ray * part for ray, part in zip(rays, offset, strict=True)) / lengths
            integrals += (
                2 * density * np.sqrt(np.maximum(radius**2 - offset @ offset + along**2, 0))
            )
        counts = OPEN_BEAM * np.exp(-integrals)
        noise = np.random.default_rng(view).standard_normal(counts.shape, np.float32)
        readings = (counts + np.sqrt(counts) * noise).astype(np.uint16)
        tifffile.imwrite(folder / f"view_{view:04}.tif", readings[::-1])  # row 0 is the top

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(workload.views)))
    os.sync()  # or the first job would wait for these files to be written


def plain_write(workload: Workload, path: Path) -> float:
    """The seconds to write and sync the float32 volume, and do nothing else."""
    volume = workload.blank_volume()
    seconds = measure.timed(lambda: measure.write_synced(path, "", volume))
    path.unlink()
    return seconds


def run(program: Path, workload: Workload, scan: Path, flags: list[str]) -> tuple[float, int]:
    """One process's time and peak resident bytes. Its output is removed."""
    geometry = [
        f"--sid={workload.source_to_isocentre}",
        f"--sdd={workload.source_to_detector}",
        f"--pixel={workload.pixel}",
        f"--i0={OPEN_BEAM}",
    ]
    with tempfile.TemporaryDirectory(dir=scan.parent) as output:
        command = [str(program.resolve()), "fdk", str(scan), *geometry, *flags]
        return measure.run_and_watch(command, Path(output))
