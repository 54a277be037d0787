// A's march in mixed precision. A cell is a voxel and its rise to the next along z, in binary16, so
// that a sample takes two loads. Interpolation weights have 8 bits.
#ifndef HAL_CUDA_PROJECT_HALVES_CUH
#define HAL_CUDA_PROJECT_HALVES_CUH

#include <cuda_fp16.h>

#include "hal/cuda/project/march.cuh"

namespace conebeam::cuda {

// A place, byte by byte from the highest:   0 | cell | fraction | guard against drift
struct GatherHalves {
  using Cell = __half2;
  static constexpr bool kSpreads = false;
  static constexpr int kFractionBits = 16, kRounding = 128;

  static RAY_INLINE Cell Pack(float value, float above) {
    return __floats2half2_rn(value, above - value);
  }

  template <class Team> RAY_INLINE void Visit(Team /*team*/, const Cell *cell, float weight) {
    sum += weight * __low2float(*cell);
  }

  template <class Layout, class Team>
  RAY_INLINE void March(Team team, const Cell *plane, int groups, Course course) {
    const GroupSteps across(team, course.across_step), up(team, course.up_step);
    // A fraction's byte is read as a subnormal. The factor should be 2^16, which binary16 just
    // lacks; the difference is an eighth of the fraction's last bit.
    const __half2 enlarge = __float2half2_rn(65504);
    constexpr unsigned kBytes = sizeof(Cell);
    int base = static_cast<int>(__cvta_generic_to_shared(plane));
    const auto load = [](unsigned address) {
      return *static_cast<const Cell *>(__cvta_shared_to_generic(address));
    };
    constexpr int kGroupBytes = kPlaneGroup * Layout::kPlane * kBytes;
#pragma unroll 1
    for (const int end = base + groups * kGroupBytes; base < end; base += kGroupBytes) {
      __half2 lerped[kPlaneGroup], rises = __float2half2_rn(0);
#pragma unroll
      for (int k = 0; k < kPlaneGroup; ++k) {
        const unsigned p =
            team.AddAndClamp(course.across, across.of[k], Layout::kLastAcross << kFractionBits);
        const unsigned q = team.AddAndClamp(course.up, up.of[k], Layout::kLastUp << kFractionBits);
        const unsigned address =
            __dp4a(q, kBytes << 16,
                   __dp2a_hi(Layout::kAcross * kBytes, p, static_cast<unsigned>(base))) +
            k * Layout::kPlane * kBytes;
        const __half2 near = load(address), far = load(address + Layout::kAcross * kBytes);
        const __half2 fractions = __hmul2(BitCast<__half2>(__byte_perm(p, q, 0x7531)), enlarge);
        lerped[k] = __hfma2(__hsub2(far, near), __low2half2(fractions), near);
        rises = __hfma2(lerped[k], fractions, rises);
      }
      // Adding in pairs does not round where the volume is uniform.
      const __half2 values = __hadd2(__hadd2(lerped[0], lerped[1]), __hadd2(lerped[2], lerped[3]));
      sum += __half2float(__hadd(__low2half(values), __high2half(rises)));
      course.across += kPlaneGroup * course.across_step;
      course.up += kPlaneGroup * course.up_step;
    }
  }

  float sum = 0;
};

} // namespace conebeam::cuda

#endif
