"""Measures what conebeam is compared with on a GPU: the texture baseline, and ASTRA."""

import importlib
import importlib.util
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tools.bench.measure import warm_median
from tools.bench.workloads import Workload

KERNEL_VIEWS = 256  # spread over the orbit; a kernel's rate does not depend on their number
LAUNCH_VIEWS = 32  # so few that they stay in the cache
BLOCK = (16, 16)
THREAD_SLICES = 8
SAMPLED_VOXELS = 4000

# One fetch from a layered texture for each update: the usual way to backproject on a GPU.
TEXTURE_KERNEL = """
extern "C" __global__ void backproject(float *volume, int width, int height, int depth,
                                       cudaTextureObject_t views, const float4 *matrices,
                                       int first) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, z = blockIdx.y * blockDim.y + threadIdx.y;
  const int y = blockIdx.z * SLICES;
  if (x >= width || z >= depth) return;
  float sums[SLICES] = {};
  for (int view = first; view < first + VIEWS; ++view) {
    const float4 *m = matrices + 3 * view;
    float at[3];
    for (int k = 0; k < 3; ++k) at[k] = m[k].x * x + m[k].y * y + m[k].z * z + m[k].w;
    for (int k = 0; k < SLICES; ++k) {
      const float inverse = __fdividef(1, at[2] + k * m[2].y);
      const float u = (at[0] + k * m[0].y) * inverse, v = (at[1] + k * m[1].y) * inverse;
      sums[k] += inverse * inverse * tex2DLayered<float>(views, u + 0.5f, v + 0.5f, view);
    }
  }
  for (int k = 0; k < SLICES; ++k) {
    if (y + k < height) volume[((size_t)z * height + y + k) * width + x] += sums[k];
  }
}
"""


class Texture(NamedTuple):
    rate: float  # updates a second
    error: float | None


def optional(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def few_views(workload: Workload) -> Workload:
    return replace(workload, views=KERNEL_VIEWS, counts=False)


def noise_on_gpu(cupy: Any, workload: Workload) -> Any:
    shape = workload.views, workload.rows, workload.columns
    return cupy.random.default_rng(5).random(shape, np.float32)


def exact_sums(workload: Workload, views: NDArray[Any], voxels: NDArray[Any]) -> NDArray[Any]:
    """Backprojects into some voxels (x, y, z), in double precision."""
    sums = np.zeros(len(voxels))
    for view, matrix in zip(views, workload.matrices(), strict=True):
        u, v, w = matrix[:, :3] @ voxels.T + matrix[:, 3:]
        u, v = u / w, v / w
        for column in np.floor(u), np.floor(u) + 1:
            for row in np.floor(v), np.floor(v) + 1:
                inside = (column >= 0) & (column < view.shape[1]) & (row >= 0) & (row < len(view))
                pixels = view[(row * inside).astype(int), (column * inside).astype(int)]
                sums += inside * pixels * (1 - abs(u - column)) * (1 - abs(v - row)) / w**2
    return sums


def layered_texture(cupy: Any, views: NDArray[Any]) -> Any:
    runtime, texture, layered = cupy.cuda.runtime, cupy.cuda.texture, 1
    channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    array = texture.CUDAarray(channel, *views.shape[::-1], flags=layered)
    array.copy_from(views)
    return texture.TextureObject(
        texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array),
        texture.TextureDescriptor(
            (runtime.cudaAddressModeBorder,) * 2,
            runtime.cudaFilterModeLinear,
            runtime.cudaReadModeElementType,
        ),
    )


def texture_baseline(workload: Workload, repeats: int, checked: bool = True) -> Texture | None:
    cupy = optional("cupy")
    if not cupy:
        return None
    workload = few_views(workload)
    views, size = noise_on_gpu(cupy, workload) - np.float32(0.5), workload.size
    slices = min(THREAD_SLICES, size[1])
    options = f"-DSLICES={slices}", f"-DVIEWS={LAUNCH_VIEWS}"
    kernel = cupy.RawKernel(TEXTURE_KERNEL, "backproject", options)
    texture, matrices = layered_texture(cupy, views), cupy.array(workload.matrices(), np.float32)
    volume = cupy.zeros(workload.grid.shape, np.float32)
    grid = -(-size[0] // BLOCK[0]), -(-size[2] // BLOCK[1]), -(-size[1] // slices)

    def run() -> None:
        for first in range(0, KERNEL_VIEWS, LAUNCH_VIEWS):
            kernel(
                grid, BLOCK, (volume, *np.array(size, np.int32), texture, matrices, np.int32(first))
            )
        cupy.cuda.runtime.deviceSynchronize()

    rate = workload.updates / warm_median(run, repeats)
    if not checked:
        return Texture(rate, None)
    volume.fill(0)
    run()
    voxels = np.random.default_rng(4).integers(0, size, (SAMPLED_VOXELS, 3))
    exact = exact_sums(workload, views.get(), voxels)
    error = np.linalg.norm(volume[tuple(voxels.T[::-1])].get() - exact) / np.linalg.norm(exact)
    return Texture(rate, float(error))


def astra_geometries(astra: Any, workload: Workload) -> tuple[Any, Any]:
    """ASTRA is fastest turning about its z, so that takes the place of y."""
    x, y, z = workload.geometry.vectors(workload.detector).reshape(-1, 3).T
    vectors = np.stack([x, -z, y], axis=1).reshape(-1, 12)
    width, height, depth = workload.size
    halves = np.multiply(workload.size, workload.grid.spacing)[[0, 2, 1]] / 2
    limits = np.outer(halves, (-1, 1)).ravel()
    return (
        astra.create_proj_geom("cone_vec", workload.rows, workload.columns, vectors),
        astra.create_vol_geom(depth, width, height, *limits),
    )


def astra_rate(workload: Workload, repeats: int) -> float | None:
    """Updates a second of its backprojection, from one array on the GPU into another."""
    astra, cupy = optional("astra"), optional("cupy")
    if not astra or not cupy:
        return None
    workload = few_views(workload)
    scan, grid = astra_geometries(astra, workload)
    projector = astra.create_projector("cuda3d", scan, grid)
    views = noise_on_gpu(cupy, workload).reshape(workload.rows, workload.views, -1)
    volume = cupy.zeros(astra.geom_size(grid), np.float32)

    def run() -> None:
        astra.projector3d.direct_BP(projector, views, out=volume)
        cupy.cuda.runtime.deviceSynchronize()

    seconds = warm_median(run, repeats)
    astra.projector3d.delete(projector)
    return workload.updates / seconds


def astra_seconds(workload: Workload, volume: NDArray[Any], repeats: int) -> float | None:
    """Its FDK from one host array to another, of float32 line integrals in its own order."""
    astra = optional("astra")
    if not astra:
        return None
    scan, grid = astra_geometries(astra, workload)
    views = replace(workload, counts=False).projections().reshape(workload.rows, workload.views, -1)
    linked = [astra.data3d.link("-sino", scan, views), astra.data3d.link("-vol", grid, volume)]
    algorithm = astra.algorithm.create(
        {"type": "FDK_CUDA", "ProjectionDataId": linked[0], "ReconstructionDataId": linked[1]}
    )
    seconds = warm_median(lambda: astra.algorithm.run(algorithm), repeats)
    astra.algorithm.delete(algorithm)
    astra.data3d.delete(linked)
    return seconds
