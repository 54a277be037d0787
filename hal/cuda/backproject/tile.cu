// The tile kernels, in float32 and in binary16.
#include "hal/cuda/backproject/tile_float.cuh"
#include "hal/cuda/backproject/tile_half.cuh"

namespace {

constexpr hal_cuda_tiling kFloat = HAL_CUDA_FLOAT_TILING;
constexpr hal_cuda_tiling kFloatCoarse = HAL_CUDA_FLOAT_COARSE_TILING;
constexpr hal_cuda_tiling kHalf = HAL_CUDA_HALF_TILING;
constexpr hal_cuda_tiling kHalfCoarse = HAL_CUDA_HALF_COARSE_TILING;

} // namespace

// `blocks` are to share a multiprocessor's registers: three leave a thread 80, and two 128.
#define TILE_KERNEL(name, blocks)                                                                  \
  extern "C" __global__ void __launch_bounds__(HAL_CUDA_BLOCK_THREADS, blocks)                     \
      name(const __grid_constant__ hal_cuda_backproject_parameters job)

TILE_KERNEL(cone_backproject_tile, 3) {
  FloatKernel<kFloat>::run(job);
}

TILE_KERNEL(cone_backproject_tile_coarse, 3) {
  FloatKernel<kFloatCoarse>::run(job);
}

TILE_KERNEL(cone_backproject_tile_half, 3) {
  HalfKernel<kHalf>::run(job);
}

TILE_KERNEL(cone_backproject_tile_half_coarse, 2) {
  HalfKernel<kHalfCoarse>::run(job);
}
