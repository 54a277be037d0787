"""Times ASTRA's projector and solvers, and LEAP's transpose. A missing peer gives None."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tools.bench.measure import timed
from tools.bench.peers import astra_geometries, optional
from tools.bench.workloads import Workload, cube

ASTRA_ALGORITHMS = {"sirt": "SIRT3D_CUDA", "cg": "CGLS3D_CUDA"}
ITERATIONS = 2
# Both peers allocate in every call, so a small job that loads their kernels is all the warming.
WARMING = replace(cube(64), counts=False)


def median_on_gpu(cupy: Any, work: Callable[[], object], repeats: int) -> float:
    def to_the_end() -> None:
        work()
        cupy.cuda.runtime.deviceSynchronize()

    cupy.cuda.runtime.deviceSynchronize()
    return statistics.median(timed(to_the_end) for _ in range(repeats))


def astra_forward(workload: Workload, volume: Any, repeats: int) -> tuple[float | None, Any]:
    """The seconds from one array on the GPU into another, and the result in conebeam's order."""
    astra, cupy = optional("astra"), optional("cupy")
    if not astra:
        return None, None

    def run(job: Workload, source: Any) -> tuple[float, Any]:
        projector = astra.create_projector("cuda3d", *astra_geometries(astra, job))
        turned = cupy.ascontiguousarray(source.transpose(1, 0, 2)[:, ::-1])
        views = cupy.zeros((job.rows, job.views, job.columns), np.float32)
        project = astra.projector3d.direct_FP
        seconds = median_on_gpu(cupy, lambda: project(projector, turned, out=views), repeats)
        astra.projector3d.delete(projector)
        return seconds, views.transpose(1, 0, 2)

    run(WARMING, cupy.zeros(WARMING.grid.shape, np.float32))
    return run(workload, volume)


def astra_iteration(method: str, workload: Workload, views: Any) -> float | None:
    """What further iterations add to a run, which leaves out its set-up and its copies."""
    astra = optional("astra")
    if not astra:
        return None
    scan, grid = astra_geometries(astra, workload)
    sinograms = views.transpose(1, 0, 2).copy(order="C").get()
    volume = np.zeros(astra.geom_size(grid), np.float32)
    linked = [astra.data3d.link("-sino", scan, sinograms), astra.data3d.link("-vol", grid, volume)]
    names = {"ProjectionDataId": linked[0], "ReconstructionDataId": linked[1]}
    algorithm = astra.algorithm.create({"type": ASTRA_ALGORITHMS[method]} | names)
    astra.algorithm.run(algorithm, 1)
    short = timed(lambda: astra.algorithm.run(algorithm, 1))
    long = timed(lambda: astra.algorithm.run(algorithm, 1 + ITERATIONS))
    astra.algorithm.delete(algorithm)
    astra.data3d.delete(linked)
    return (long - short) / ITERATIONS


def leap_transpose(workload: Workload, views: Any, repeats: int) -> float | None:
    """The seconds of its separable footprints' matched backprojection, on an upright detector."""
    leap, cupy = optional("leapctype"), optional("cupy")
    if not leap or not optional("torch"):
        return None
    torch = optional("torch")

    def run(job: Workload, source: Any) -> float:
        model = leap.tomographicModels()
        model.set_gpu(0)
        angles = np.arange(job.views, dtype=np.float32) * np.float32(job.arc / job.views)
        pixels = job.rows, job.columns, job.pixel, job.pixel
        centre = (job.rows - 1) / 2, (job.columns - 1) / 2
        distances = job.source_to_isocentre, job.source_to_detector
        model.set_conebeam(job.views, *pixels, *centre, angles, *distances)
        width, height, depth = job.size
        model.set_volume(width, depth, height, *job.grid.spacing[:2])
        volume = cupy.zeros((height, depth, width), np.float32)
        tensors = torch.from_dlpack(source), torch.from_dlpack(volume)
        seconds = median_on_gpu(cupy, lambda: model.backproject(*tensors), repeats)
        if not volume[height // 2].any():
            raise RuntimeError("LEAP left the volume empty")
        return seconds

    run(WARMING, cupy.ones((WARMING.views, *WARMING.detector.shape), np.float32))
    return run(workload, views)
