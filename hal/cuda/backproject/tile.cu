// The tile kernels, in float32 and in binary16, and the kernel that makes their cells.
#include "hal/cuda/backproject/cells.cuh"
#include "hal/cuda/backproject/tile_float.cuh"
#include "hal/cuda/backproject/tile_half.cuh"

namespace {

constexpr hal_cuda_tiling kFloat = HAL_CUDA_FLOAT_TILING;
constexpr hal_cuda_tiling kFloatCoarse = HAL_CUDA_FLOAT_COARSE_TILING;
constexpr hal_cuda_tiling kHalf = HAL_CUDA_HALF_TILING;
constexpr hal_cuda_tiling kHalfCoarse = HAL_CUDA_HALF_COARSE_TILING;

DEVICE_INLINE float pixel_or_zero(const hal_cuda_layout &filtered, int view, int row, int column) {
  const bool inside =
      column >= 0 && column < filtered.columns && row >= 0 && row < filtered.rows.count;
  return inside ? cone_hal_cuda_fetch(&filtered, view, row, column) : 0;
}

} // namespace

// `blocks` are to share a multiprocessor's registers: three leave a thread 80, and two 128.
#define TILE_KERNEL(name, blocks)                                                                  \
  extern "C" __global__ void __launch_bounds__(HAL_CUDA_BLOCK_THREADS, blocks)                     \
      name(const __grid_constant__ hal_cuda_backproject_parameters job)

TILE_KERNEL(cone_backproject_tile_upright, 3) {
  FloatKernel<kFloat, Tilt::kNone>::run(job);
}

TILE_KERNEL(cone_backproject_tile, 3) {
  FloatKernel<kFloat, Tilt::kInPlane>::run(job);
}

TILE_KERNEL(cone_backproject_tile_leaning, 3) {
  FloatKernel<kFloat, Tilt::kAny>::run(job);
}

TILE_KERNEL(cone_backproject_tile_coarse, 3) {
  FloatKernel<kFloatCoarse, Tilt::kAny>::run(job);
}

TILE_KERNEL(cone_backproject_tile_half, 3) {
  HalfKernel<kHalf>::run(job);
}

TILE_KERNEL(cone_backproject_tile_half_coarse, 2) {
  HalfKernel<kHalfCoarse>::run(job);
}

extern "C" __global__ void __launch_bounds__(HAL_CUDA_PACK_THREADS)
    cone_pack_cells(const __grid_constant__ hal_cuda_pack_parameters job) {
  constexpr int kRows = HAL_CUDA_PACK_ROWS;
  const int cell = blockIdx.x * HAL_CUDA_PACK_THREADS + threadIdx.x;
  const int first_row = blockIdx.y * kRows, view = blockIdx.z;
  const int cells_across =
      job.cells.chunks *
      (kChunk / (job.element == HAL_CUDA_HALF_PAIRS ? sizeof(__half2) : sizeof(uint2)));
  if (cell >= cells_across) {
    return;
  }
  float left[kRows + 1], right[kRows + 1] = {};
#pragma unroll
  for (int row = 0; row <= kRows; ++row) {
    left[row] = pixel_or_zero(job.filtered, view, first_row + row - 1, cell - 1);
    if (job.element == HAL_CUDA_HALF_QUADS) {
      right[row] = pixel_or_zero(job.filtered, view, first_row + row - 1, cell);
    }
  }
  int64_t index = (static_cast<int64_t>(view) * job.cells.rows + first_row) * cells_across + cell;
#pragma unroll
  for (int row = 0; row < kRows; ++row, index += cells_across) {
    if (first_row + row >= job.cells.rows) {
      break;
    }
    if (job.element == HAL_CUDA_FLOAT_PAIRS) {
      static_cast<float2 *>(job.cells.data)[index] = make_float_pair(left[row], left[row + 1]);
    } else if (job.element == HAL_CUDA_HALF_PAIRS) {
      static_cast<__half2 *>(job.cells.data)[index] = make_half_pair(left[row], left[row + 1]);
    } else {
      static_cast<uint2 *>(job.cells.data)[index] =
          make_half_quad(left[row], right[row], left[row + 1], right[row + 1]);
    }
  }
}
