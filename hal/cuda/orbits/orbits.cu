// The kernels for cylindrical detectors and helical scans. kernels.h has their shapes.
#include "hal/cuda/orbits/cached.cuh"
#include "hal/cuda/orbits/single.cuh"
#include "hal/cuda/orbits/window.cuh"

namespace {

using namespace conebeam::orbits;

__device__ Place ThreadPlace() {
  return {static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x), static_cast<int>(blockIdx.y),
          static_cast<int>(blockIdx.z)};
}

template <class Kernel> struct Block {
  typename Kernel::Thread thread;

  template <class Work> __device__ __forceinline__ void Each(Work work) {
    work(threadIdx.x, thread);
  }

  __device__ void Sync() const { __syncthreads(); }
};

template <class Kernel>
__device__ __forceinline__ void Add(const hal_cuda_helical_parameters &job,
                                    Shared<Kernel> &shared) {
  Block<Kernel> block;
  const Place place = {static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y),
                       static_cast<int>(blockIdx.z)};
  AddTile<Kernel>(block, job, place, shared);
}

} // namespace

// `blocks` are to share a multiprocessor's registers: three leave a thread 80.
#define KERNEL(name, Parameters, blocks)                                                           \
  extern "C" __global__ void __launch_bounds__(HAL_CUDA_ORBIT_THREADS, blocks)                     \
      name(const __grid_constant__ Parameters job)

KERNEL(cone_resample_correct, hal_cuda_resample_parameters, 3) {
  const int events = CorrectPixel(job, ThreadPlace());
  if (events & HAL_PIXEL_REPLACED) {
    atomicAdd(&job.counts->replaced, 1);
  }
  if (events & HAL_PIXEL_CLAMPED) {
    atomicAdd(&job.counts->clamped, 1);
  }
}

KERNEL(cone_resample, hal_cuda_resample_parameters, 3) {
  ResampleRun(job, ThreadPlace());
}

// Floats that are not negative are in the same order as their bits.
KERNEL(cone_helical_peak, hal_cuda_pack_layers_parameters, 4) {
  __shared__ int greatest;
  if (threadIdx.x == 0) {
    greatest = 0;
  }
  const float peak = PeakOfRows(job, ThreadPlace());
  __syncthreads();
  atomicMax(&greatest, __float_as_int(peak));
  __syncthreads();
  // Most blocks raise neither peak.
  int *to = reinterpret_cast<int *>(threadIdx.x ? job.packed.peak : job.packed.peaks + blockIdx.z);
  if (threadIdx.x < 2 && greatest > __ldcg(to)) {
    atomicMax(to, greatest);
  }
}

KERNEL(cone_helical_pack, hal_cuda_pack_layers_parameters, 4) {
  PackRows(job, ThreadPlace());
}

KERNEL(cone_helical_add_window, hal_cuda_helical_parameters, 2) {
  extern __shared__ Shared<WindowKernel> dynamic[];
  static_assert(sizeof *dynamic <= HAL_CUDA_HELICAL_SHARED_BYTES);
  Add(job, *dynamic);
}

KERNEL(cone_helical_add_half, hal_cuda_helical_parameters, 2) {
  __shared__ Shared<CachedKernel> shared;
  Add(job, shared);
}

KERNEL(cone_helical_add_float, hal_cuda_helical_parameters, 3) {
  __shared__ Shared<SingleKernel> shared;
  Add(job, shared);
}
