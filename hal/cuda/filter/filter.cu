// The filter's kernels. Correction, weighting, padding, the ramp and the change to the
// backprojector's layout are one pass, in which a row is read once and written once.
#include "hal/cuda/filter/rows.cuh"

namespace {

using namespace conebeam::cuda;

struct Block {
  __device__ int Rank() const { return threadIdx.x; }

  __device__ int Size() const { return blockDim.x; }

  __device__ void Sync() const { __syncthreads(); }

  __device__ float Load(const float *value) const { return __ldg(value); }

  __device__ Complex Load(const Complex *value) const {
    const float2 parts = __ldg(reinterpret_cast<const float2 *>(value));
    return {parts.x, parts.y};
  }

  __device__ void Add(unsigned long long *count, int more) const { atomicAdd(count, more); }
};

struct Storer {
  __device__ explicit Storer(const hal_cuda_layout &layout)
      : layout(layout), scale(cone_hal_cuda_scale(&layout)) {}

  __device__ void operator()(int view, int row, int column, float value) const {
    cone_hal_cuda_store(&layout, scale, view, row, column, value);
  }

  const hal_cuda_layout &layout;
  float scale;
};

__device__ __forceinline__ void Ramp(const hal_cuda_ramp_parameters &job, Complex *row) {
  const Storer store(job.filtered);
  for (int item = job.first_item + blockIdx.x; item < job.end_item; item += gridDim.x) {
    RampPair(Block(), job, item, row, store);
  }
}

} // namespace

// peak = max(peak, gain * |weighted pixel|), which bounds what the ramp will store in binary16.
// It mostly waits for memory, so it gives up registers to have more threads waiting at once.
extern "C" __global__ void __launch_bounds__(HAL_CUDA_FILTER_THREADS, 2)
    cone_filter_peak(const __grid_constant__ hal_cuda_ramp_parameters job) {
  float peak = 0;
  for (int item = job.first_item + blockIdx.x; item < job.end_item; item += gridDim.x) {
    peak = fmaxf(peak, PeakOfPair(Block(), job, item));
  }
  for (int distance = warpSize / 2; distance; distance /= 2) {
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, distance));
  }
  if (threadIdx.x % warpSize == 0) {
    // Floats that are not negative are in the same order as their bits.
    atomicMax(reinterpret_cast<int *>(job.peak), __float_as_int(peak * job.gain));
  }
}

// y = taps * (corrected x weights), with the row in shared memory.
extern "C" __global__ void __launch_bounds__(HAL_CUDA_FILTER_THREADS)
    cone_filter_ramp(const __grid_constant__ hal_cuda_ramp_parameters job) {
  extern __shared__ Complex shared_row[];
  Ramp(job, shared_row);
}

// The same, for rows that are too long for shared memory.
extern "C" __global__ void __launch_bounds__(HAL_CUDA_FILTER_THREADS)
    cone_filter_ramp_wide(const __grid_constant__ hal_cuda_ramp_parameters job) {
  Ramp(job, job.scratch + int64_t{blockIdx.x} * cone_hal_cuda_spread(job.transform.length));
}

// y[j] = sum over d of taps[d] * x[j + d], down the columns.
extern "C" __global__ void
cone_filter_smooth(const __grid_constant__ hal_cuda_smooth_parameters job) {
  const Storer store(job.filtered);
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = job.first_item + int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
       item < job.end_item; item += threads) {
    Smooth(Block(), job, item, store);
  }
}
