// The kernel of motion compensation. column.cuh has its arithmetic.
#include "hal/cuda/motion/column.cuh"

using namespace conebeam::cuda::motion;

static_assert(int{HAL_MOTION_VIEWS} <= int{HAL_CUDA_MOTION_THREADS}, "a thread makes each entry");

template <int Slices>
static __device__ __forceinline__ void backproject(const hal_cuda_motion_parameters &job) {
  __shared__ Entry entries[HAL_MOTION_VIEWS];
  const Tile tile = TileOf<Slices>(job.slab, blockIdx.x, blockIdx.y, blockIdx.z);
  if (threadIdx.x < job.filtered.view_count) {
    entries[threadIdx.x] = MakeEntry<Slices>(job, tile, threadIdx.x);
  }
  __syncthreads();
  Backproject<Slices>(job, tile, entries, threadIdx.x);
}

extern "C" __global__ void __launch_bounds__(HAL_CUDA_MOTION_THREADS, 3)
    cone_motion_backproject_4(const __grid_constant__ hal_cuda_motion_parameters job) {
  backproject<4>(job);
}

extern "C" __global__ void __launch_bounds__(HAL_CUDA_MOTION_THREADS, 2)
    cone_motion_backproject_8(const __grid_constant__ hal_cuda_motion_parameters job) {
  backproject<8>(job);
}
