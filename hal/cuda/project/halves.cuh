// A's march in mixed precision. A cell is a voxel and its rise to the next along z, in binary16, so
// that a sample takes two loads. Interpolation weights have 8 bits.
#ifndef HAL_CUDA_PROJECT_HALVES_CUH
#define HAL_CUDA_PROJECT_HALVES_CUH

#include <cuda_fp16.h>

#include "hal/cuda/project/march.cuh"

namespace conebeam::cuda {

// Within a group of planes both places share a word. Byte by byte from the highest, it is
//
//   cell along z | its fraction | cell across | its fraction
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

  static RAY_INLINE unsigned Both(unsigned across, unsigned up) {
    return __byte_perm(across, up, 0x6521);
  }

  template <class Layout> static RAY_INLINE unsigned AddressOf(unsigned places, unsigned base) {
    constexpr unsigned kUp = sizeof(Cell), kAcross = Layout::kAcross * kUp;
    if constexpr (kAcross <= UINT8_MAX) {
      return __dp4a(places, kUp << 24 | kAcross << 8, base);
    } else {
      return __dp2a_lo(kUp << 16 | kAcross, __byte_perm(places, 0, 0x31), base);
    }
  }

  template <class Layout, class Team>
  RAY_INLINE void March(Team /*team*/, const Cell *cells, int first, int groups, Course course) {
    unsigned steps[kPlaneGroup] = {};
    for (int k = 1; k < kPlaneGroup; ++k) {
      steps[k] = Both(k * course.across_step + kRounding, k * course.up_step + kRounding);
    }
    // A fraction's byte is read as a subnormal. The factor should be 2^16, which binary16 just
    // lacks; the difference is an eighth of the fraction's last bit.
    const __half2 enlarge = __float2half2_rn(65504);
    constexpr int kPlaneBytes = Layout::kPlane * sizeof(Cell);
    constexpr unsigned kBorders = Layout::kLastUp << 24 | Layout::kLastAcross << 8;
    int base = static_cast<int>(__cvta_generic_to_shared(cells)) + (first + 1) * kPlaneBytes;
    const int end = base + groups * kPlaneGroup * kPlaneBytes;
#pragma unroll 1
    for (; base < end; base += kPlaneGroup * kPlaneBytes, course.NextGroup()) {
      const unsigned start = Both(course.across, course.up);
      __half2 lerped[kPlaneGroup], rises = __float2half2_rn(0);
#pragma unroll
      for (int k = 0; k < kPlaneGroup; ++k) {
        const unsigned places = __viaddmin_u16x2(start, steps[k], kBorders);
        const auto *cell = static_cast<const Cell *>(
            __cvta_shared_to_generic(AddressOf<Layout>(places, base) + k * kPlaneBytes));
        const __half2 near = cell[0], far = cell[Layout::kAcross];
        const __half2 fractions = __hmul2(BitCast<__half2>(places & 0x00ff00ff), enlarge);
        lerped[k] = __hfma2(__hsub2(far, near), __low2half2(fractions), near);
        rises = __hfma2(lerped[k], fractions, rises);
      }
      // Adding in pairs does not round where the volume is uniform.
      const __half2 values = __hadd2(__hadd2(lerped[0], lerped[1]), __hadd2(lerped[2], lerped[3]));
      sum += __half2float(__hadd(__low2half(values), __high2half(rises)));
    }
  }

  float sum = 0;
};

} // namespace conebeam::cuda

#endif
