// The few operations that differ between a GPU and the host, where tests run the same kernels.
#ifndef HAL_CUDA_ORBITS_ARITHMETIC_CUH
#define HAL_CUDA_ORBITS_ARITHMETIC_CUH

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define ORBITS_INLINE __device__ __forceinline__
#define ORBITS_UNROLL _Pragma("unroll")
#define ORBITS_ROLLED _Pragma("unroll 1")
#else
#define ORBITS_INLINE inline
#define ORBITS_UNROLL
#define ORBITS_ROLLED
#endif

namespace conebeam::orbits {

// Four binary16, (a, c) and (b, d), such that bilinear = (a + b fu) + (c + d fu) (1 + fv).
struct alignas(8) Cell {
  uint32_t left, step;
};

// A float from 2^13 to 2^14 ends in a fraction of 10 bits, which is the mantissa of a binary16.
constexpr float kRowOrigin = 8192;
constexpr int kFractionBits = 10;
constexpr uint32_t kFraction = 0x3ff, kHalfOne = 0x3c00;

#ifdef __CUDACC__

ORBITS_INLINE uint32_t Bits(float value) {
  return __float_as_uint(value);
}

ORBITS_INLINE float Saturate(float value) {
  return __saturatef(value);
}

ORBITS_INLINE float Reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

ORBITS_INLINE uint32_t Halves(float low, float high) {
  const __half2 pair = __floats2half2_rn(low, high);
  return reinterpret_cast<const uint32_t &>(pair);
}

ORBITS_INLINE float RoundToHalf(float value) {
  return __half2float(__float2half_rn(value));
}

// Hides how an address came about. The compiler would regroup each later sum into five steps.
ORBITS_INLINE uint64_t Pinned(uint64_t address) {
  asm volatile("" : "+l"(address));
  return address;
}

ORBITS_INLINE uint32_t Pinned(uint32_t pitch) {
  asm volatile("" : "+r"(pitch));
  return pitch;
}

ORBITS_INLINE Cell LoadCell(uint64_t address) {
  const uint2 words = __ldg(reinterpret_cast<const uint2 *>(address));
  return {words.x, words.y};
}

// `across` holds fu in both halves, and `row` ends in the bits of fv.
ORBITS_INLINE float Evaluate(Cell cell, uint32_t across, uint32_t row) {
  const auto halves = [](uint32_t bits) { return reinterpret_cast<const __half2 &>(bits); };
  uint32_t down;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(down) : "r"(row), "r"(kFraction), "r"(kHalfOne));
  const __half2 pair = __hfma2(halves(cell.step), halves(across), halves(cell.left));
  return __low2float(__hfma2(__high2half2(pair), __low2half2(halves(down)), __low2half2(pair)));
}

// One thread adds to a voxel in a launch. The atomic form only spares it the wait for the old
// value.
ORBITS_INLINE void AddToVoxel(float *voxel, float sum, bool overwrite, float background) {
  if (overwrite) {
    *voxel = background + sum;
  } else {
    atomicAdd(voxel, sum);
  }
}

#else

inline uint32_t Bits(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline float Saturate(float value) {
  return value > 0 ? (value < 1 ? value : 1) : 0;
}

inline float Reciprocal(float value) {
  return 1 / value;
}

inline uint32_t Halves(float low, float high) {
  const _Float16 pair[] = {static_cast<_Float16>(low), static_cast<_Float16>(high)};
  uint32_t bits = 0;
  std::memcpy(&bits, pair, sizeof bits);
  return bits;
}

inline float RoundToHalf(float value) {
  return static_cast<float>(static_cast<_Float16>(value));
}

template <class Word> Word Pinned(Word word) {
  return word;
}

inline Cell LoadCell(uint64_t address) {
  Cell cell;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is a sum that began outside the buffer.
  std::memcpy(&cell, reinterpret_cast<const void *>(address), sizeof cell);
  return cell;
}

inline float Evaluate(Cell cell, uint32_t across, uint32_t row) {
  const auto half = [](uint32_t bits, int which) {
    _Float16 pair[2];
    std::memcpy(pair, &bits, sizeof pair);
    return static_cast<float>(pair[which]);
  };
  const auto along = [&](int which) {
    return RoundToHalf(half(cell.step, which) * half(across, which) + half(cell.left, which));
  };
  return RoundToHalf(along(1) * half((row & kFraction) | kHalfOne, 0) + along(0));
}

inline void AddToVoxel(float *voxel, float sum, bool overwrite, float background) {
  *voxel = (overwrite ? background : *voxel) + sum;
}

#endif

} // namespace conebeam::orbits

#endif
