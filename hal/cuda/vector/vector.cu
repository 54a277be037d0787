// The steps of hal/vector.h. They only wait for memory, so a thread takes one element at a time.
#include "hal/cuda/vector/kernels.h"

namespace {

constexpr int kWarp = 32;
constexpr int kWarps = HAL_CUDA_VECTOR_THREADS / kWarp;

__device__ __forceinline__ double WarpSum(double value) {
  for (int distance = kWarp / 2; distance; distance /= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  return value;
}

template <class Element>
__device__ __forceinline__ void Run(const hal_cuda_vector_parameters &job, Element element) {
  const hal_step *step = &job.step;
  hal_terms sums = {0, 0, 0};
  const int64_t pieces = cone_hal_piece_count(step);
  for (int64_t number = blockIdx.x; number < pieces; number += job.blocks) {
    const hal_piece piece = cone_hal_piece(step, number);
    for (uint32_t k = threadIdx.x; k < piece.count; k += HAL_CUDA_VECTOR_THREADS) {
      cone_hal_add_terms(&sums, element(step, cone_hal_place(step, piece.plane, piece.first + k)));
    }
  }

  __shared__ hal_terms of_warps[kWarps];
  sums = cone_hal_terms(WarpSum(sums.first), WarpSum(sums.second), WarpSum(sums.third));
  if (threadIdx.x % kWarp == 0) {
    of_warps[threadIdx.x / kWarp] = sums;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    job.shares[blockIdx.x] = cone_hal_total(of_warps, kWarps);
  }
}

} // namespace

#define DEFINE_KERNEL(NAME, name)                                                                  \
  extern "C" __global__ void __launch_bounds__(HAL_CUDA_VECTOR_THREADS)                            \
      cone_vector_##name(const __grid_constant__ hal_cuda_vector_parameters job) {                 \
    Run(job,                                                                                       \
        [](const hal_step *step, hal_place place) { return cone_hal_step_##name(step, place); });  \
  }

HAL_STEPS(DEFINE_KERNEL)
