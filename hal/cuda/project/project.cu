// The entry points of the projector's kernels.
#include "hal/cuda/project/halves.cuh"
#include "hal/cuda/project/tile.cuh"

using namespace conebeam::cuda;

namespace {

constexpr unsigned kWholeWarp = ~0U;

struct Block {
  RAY_INLINE int Rank() const { return threadIdx.x; }

  RAY_INLINE int Size() const { return HAL_CUDA_RAY_THREADS; }

  RAY_INLINE int Lane() const { return threadIdx.x % 32; }

  RAY_INLINE int Lanes() const { return 32; }

  RAY_INLINE bool SyncAny(bool own) const { return __syncthreads_or(own); }

  RAY_INLINE bool Any(bool own) const { return __any_sync(kWholeWarp, own); }

  RAY_INLINE int Greatest(int own) const {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(kWholeWarp, own);
#else
    for (int distance = 16; distance > 0; distance /= 2) {
      own = max(own, __shfl_xor_sync(kWholeWarp, own, distance));
    }
    return own;
#endif
  }

  RAY_INLINE int Least(int own) const {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(kWholeWarp, own);
#else
    return ~Greatest(~own);
#endif
  }

  // The counter's next number, for the whole warp.
  RAY_INLINE int Take(int *counter) const {
    return __shfl_sync(kWholeWarp, Lane() == 0 ? atomicAdd(counter, 1) : 0, 0);
  }

  RAY_INLINE void Add(int *sum, int more) const { atomicAdd(sum, more); }

  RAY_INLINE int Round(float value) const { return __float2int_rn(value); }

  RAY_INLINE int RoundUp(float value) const { return __float2int_ru(value); }

  RAY_INLINE int RoundDown(float value) const { return __float2int_rd(value); }

  // Keeps the assembler from working the value out again at each use.
  RAY_INLINE unsigned Keep(unsigned value) const {
    return __vimax3_s32(value, INT_MIN + 1, INT_MIN + 2);
  }

  RAY_INLINE float Inverse(float value) const {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
  }

  // a + b, but no more than `most`. A place before the tile wraps around, and so is held too.
  RAY_INLINE unsigned AddAndLimit(unsigned a, unsigned b, unsigned most) const {
    return __viaddmin_u32(a, b, most);
  }

  // Chooses without a branch.
  RAY_INLINE int *IfBelow(unsigned value, unsigned limit, int *below, int *otherwise) const {
    auto chosen = static_cast<unsigned>(__cvta_generic_to_shared(below));
    asm("{.reg .pred is; setp.lt.u32 is, %1, %2; selp.b32 %0, %0, %3, is;}"
        : "+r"(chosen)
        : "r"(value), "r"(limit), "r"(static_cast<unsigned>(__cvta_generic_to_shared(otherwise))));
    return static_cast<int *>(__cvta_shared_to_generic(chosen));
  }

  // Moves `stride` cells for each unit of a place's top byte.
  template <class Cell> RAY_INLINE Cell *Step(Cell *cell, unsigned place, unsigned stride) const {
    const auto from = static_cast<unsigned>(__cvta_generic_to_shared(cell));
    return static_cast<Cell *>(
        __cvta_shared_to_generic(__dp2a_hi(stride * unsigned{sizeof(Cell)} << 16, place, from)));
  }
};

template <int kSide, class Way> RAY_INLINE void Trace(const ProjectJob &all) {
  extern __shared__ uint4 shared[];
  const int index[] = {static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y),
                       static_cast<int>(blockIdx.z)};
  TraceTile<kSide, Way>(Block(), all, index,
                        *reinterpret_cast<TileMemory<typename Way::Cell, kSide> *>(shared));
}

template <class Visit> RAY_INLINE void ForEachItem(int64_t count, Visit visit) {
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < count;
       item += int64_t{gridDim.x} * blockDim.x) {
    visit(item);
  }
}

RAY_INLINE void RaisePeak(uint32_t *peak, uint32_t own) {
  own = Block().Greatest(static_cast<int>(own));
  if (Block().Lane() == 0) {
    atomicMax(peak, own);
  }
}

} // namespace

#define KERNEL extern "C" __global__ void
#define PARAMETERS const __grid_constant__ ProjectJob all

#define TILE_KERNELS(side)                                                                         \
  KERNEL __launch_bounds__(HAL_CUDA_RAY_THREADS) cone_project_halves_##side(PARAMETERS) {          \
    Trace<side, GatherHalves>(all);                                                                \
  }                                                                                                \
  KERNEL __launch_bounds__(HAL_CUDA_RAY_THREADS) cone_project_floats_##side(PARAMETERS) {          \
    Trace<side, GatherFloats>(all);                                                                \
  }                                                                                                \
  KERNEL __launch_bounds__(HAL_CUDA_RAY_THREADS) cone_project_spread_##side(PARAMETERS) {          \
    Trace<side, SpreadIntegers>(all);                                                              \
  }

TILE_KERNELS(16)
TILE_KERNELS(24)
TILE_KERNELS(36)

// A warp takes a line along the block's first index, which the host has made the packed one.
KERNEL cone_project_peak(PARAMETERS) {
  const hal_block &voxels = all.job.voxels;
  uint32_t peak = 0;
  ForEachItem(int64_t{32} * voxels.size[1] * voxels.size[2], [&](int64_t item) {
    const float *line =
        cone_hal_element(&voxels, 0, item / 32 % voxels.size[1], item / 32 / voxels.size[1]);
#pragma unroll 8
    for (int x = item % 32; x < voxels.size[0]; x += 32) {
      peak = max(peak, MagnitudeBits(line[x * voxels.stride[0]]));
    }
  });
  RaisePeak(all.peak, peak);
}

KERNEL cone_project_load(PARAMETERS) {
  uint32_t peak = 0;
  ForEachItem(cone_hal_cuda_row_groups(&all),
              [&](int64_t item) { peak = max(peak, LoadGroup(all, item)); });
  RaisePeak(all.peak, peak);
}

KERNEL cone_project_finish(PARAMETERS) {
  ForEachItem(cone_hal_cuda_row_groups(&all), [&](int64_t item) { FinishGroup(all, item); });
}

KERNEL cone_project_sample(PARAMETERS) {
  ForEachItem(cone_hal_cuda_voxel_runs(&all.job.voxels),
              [&](int64_t item) { SampleRun(all, item); });
}
