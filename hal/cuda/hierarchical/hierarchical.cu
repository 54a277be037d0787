// The kernels of hierarchical backprojection, in the order in which a batch meets them.
#include "hal/cuda/hierarchical/add.cuh"
#include "hal/cuda/hierarchical/rectify.cuh"
#include "hal/cuda/hierarchical/resample.cuh"

using Job = hal_cuda_hierarchical_parameters;

// peak = max(peak, |filtered pixel|). The batch starts at a multiple of 16 bytes.
extern "C" __global__ void cone_hierarchical_peak(const __grid_constant__ Job job) {
  const int64_t count = int64_t{job.columns} * job.batch.rows.count * job.batch.views.count;
  const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  float peak = first < count % 4 ? fabsf(job.batch.plain[count - 1 - first]) : 0;
#pragma unroll 4
  for (int64_t n = first; n < count / 4; n += int64_t{gridDim.x} * blockDim.x) {
    const float4 four = __ldg(reinterpret_cast<const float4 *>(job.batch.plain) + n);
    peak = fmaxf(fmaxf(peak, fmaxf(fabsf(four.x), fabsf(four.y))),
                 fmaxf(fabsf(four.z), fabsf(four.w)));
  }
  for (int distance = kWarp / 2; distance; distance /= 2) {
    peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, distance));
  }
  if (threadIdx.x % kWarp == 0) {
    // Floats that are not negative are in the same order as their bits.
    atomicMax(reinterpret_cast<int *>(job.peak), __float_as_int(peak));
  }
}

extern "C" __global__ void __launch_bounds__(HAL_CUDA_RECTIFY_THREADS, 4)
    cone_hierarchical_rectify(const __grid_constant__ Job job) {
  __shared__ rectify::Shared shared;
  rectify::run(job, shared);
}

extern "C" __global__ void cone_hierarchical_sights(const __grid_constant__ Job job) {
  const int items = cone_hal_cuda_sight_items(&job);
  for (int64_t n = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
       n < int64_t{items} * job.blocks.count; n += int64_t{gridDim.x} * blockDim.x) {
    cone_hal_cuda_find_sight(&job, static_cast<int>(n / items), static_cast<int>(n % items));
  }
}

extern "C" __global__ void __launch_bounds__(HAL_CUDA_RESAMPLE_THREADS, 1)
    cone_hierarchical_resample(const __grid_constant__ Job job) {
  __shared__ resample::Shared shared;
  resample::run(job, shared);
}

extern "C" __global__ void __launch_bounds__(HAL_CUDA_ADD_THREADS, 1)
    cone_hierarchical_add(const __grid_constant__ Job job) {
  add::run(job);
}
