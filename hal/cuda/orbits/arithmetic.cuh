// The few operations that differ between a GPU and the host, where tests run the same kernels.
#ifndef HAL_CUDA_ORBITS_ARITHMETIC_CUH
#define HAL_CUDA_ORBITS_ARITHMETIC_CUH

#include <cmath>
#include <cstddef>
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

// Two binary16, the first in the low bits.
using Pair = uint32_t;

// A row's fraction fv has 10 bits. Left as they are, these are the binary16 fv / kPerFraction.
constexpr int kFractionBits = 10;
constexpr float kPerFraction = 16384;
constexpr Pair kFractions = 0x03ff03ff, kMagnitudes = 0x7fff7fff;

// (a, c) and (b, d), such that bilinear = (a + b fu) + (c + d fu) fv / kPerFraction.
struct alignas(8) Cell {
  Pair left, step;
};

// Layers are copied to shared memory in pieces of this size.
constexpr int kChunkBytes = 16;

#ifdef __CUDACC__

// In shared memory.
using Address = uint32_t;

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

ORBITS_INLINE Pair Halves(float low, float high) {
  const __half2 pair = __floats2half2_rn(low, high);
  return reinterpret_cast<const uint32_t &>(pair);
}

// Hides how an address came about. The compiler would regroup each later sum into five steps.
ORBITS_INLINE uint64_t Pinned(uint64_t address) {
  asm volatile("" : "+l"(address));
  return address;
}

ORBITS_INLINE uint32_t Pinned(uint32_t word) {
  asm volatile("" : "+r"(word));
  return word;
}

// For a whole warp. The assembler would work the value out again wherever it is used.
ORBITS_INLINE uint32_t Held(uint32_t value) {
  return __shfl_sync(~0U, value, threadIdx.x % warpSize);
}

ORBITS_INLINE float LoadPixel(uint64_t address) {
  return __ldg(reinterpret_cast<const float *>(address));
}

ORBITS_INLINE Cell LoadCell(uint64_t address) {
  const uint2 words = __ldg(reinterpret_cast<const uint2 *>(address));
  return {words.x, words.y};
}

ORBITS_INLINE float AddDown(float a, float b) {
  return __fadd_rd(a, b);
}

ORBITS_INLINE __half2 AsHalves(Pair pair) {
  return reinterpret_cast<const __half2 &>(pair);
}

ORBITS_INLINE Pair AsPair(__half2 halves) {
  return reinterpret_cast<const Pair &>(halves);
}

ORBITS_INLINE Pair Multiply(Pair a, Pair b) {
  return AsPair(__hmul2(AsHalves(a), AsHalves(b)));
}

ORBITS_INLINE Pair MultiplyAdd(Pair a, Pair b, Pair c) {
  return AsPair(__hfma2(AsHalves(a), AsHalves(b), AsHalves(c)));
}

// The low halves of two words, and the high ones.
ORBITS_INLINE Pair Lows(Pair a, Pair b) {
  return __byte_perm(a, b, 0x5410);
}

ORBITS_INLINE Pair Highs(Pair a, Pair b) {
  return __byte_perm(a, b, 0x7632);
}

// One half, twice. As an operand this costs nothing.
ORBITS_INLINE Pair Low(Pair pair) {
  return AsPair(__low2half2(AsHalves(pair)));
}

ORBITS_INLINE Pair High(Pair pair) {
  return AsPair(__high2half2(AsHalves(pair)));
}

ORBITS_INLINE float Half(Pair pair, int which) {
  return which ? __high2float(AsHalves(pair)) : __low2float(AsHalves(pair));
}

// The middle two bytes of each word.
ORBITS_INLINE Pair Middles(uint32_t a, uint32_t b) {
  return __byte_perm(a, b, 0x6521);
}

ORBITS_INLINE Address DotBytes(uint32_t a, uint32_t b, Address sum) {
  return __dp4a(a, b, sum);
}

ORBITS_INLINE int CountBits(uint32_t bits) {
  return __popc(bits);
}

ORBITS_INLINE int BitWidth(uint32_t bits) {
  return 32 - __clz(bits);
}

ORBITS_INLINE Address AddressOf(const void *shared) {
  return __cvta_generic_to_shared(shared);
}

template <class Value> ORBITS_INLINE Value Load(Address address) {
  return *static_cast<const Value *>(__cvta_shared_to_generic(address));
}

// Begins a copy to shared memory. A branch about each would keep them from being issued together.
ORBITS_INLINE void CopyChunk(bool wanted, Address to, uint64_t from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0;"
               "@wanted cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(to),
               "l"(from), "r"(uint32_t{wanted}));
#else
  if (wanted) {
    *static_cast<uint4 *>(__cvta_shared_to_generic(to)) = *reinterpret_cast<const uint4 *>(from);
  }
#endif
}

ORBITS_INLINE void WaitForCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

ORBITS_INLINE void SetBits(uint32_t *word, uint32_t bits) {
  atomicOr(word, bits);
}

// One thread adds to a voxel in a launch. The atomic form only spares it the wait for the old
// value.
ORBITS_INLINE void AddToVoxel(float *voxel, float sum) {
  atomicAdd(voxel, sum);
}

#else

using Address = uintptr_t;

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

inline Pair Halves(float low, float high) {
  const _Float16 pair[] = {static_cast<_Float16>(low), static_cast<_Float16>(high)};
  uint32_t bits = 0;
  std::memcpy(&bits, pair, sizeof bits);
  return bits;
}

template <class Word> Word Pinned(Word word) {
  return word;
}

inline uint32_t Held(uint32_t value) {
  return value;
}

inline float AddDown(float a, float b) {
  return std::floor(a) + b;
}

inline float Half(Pair pair, int which) {
  _Float16 halves[2];
  std::memcpy(halves, &pair, sizeof halves);
  return static_cast<float>(halves[which]);
}

inline Pair MultiplyAdd(Pair a, Pair b, Pair c) {
  return Halves(Half(a, 0) * Half(b, 0) + Half(c, 0), Half(a, 1) * Half(b, 1) + Half(c, 1));
}

inline Pair Multiply(Pair a, Pair b) {
  return MultiplyAdd(a, b, 0);
}

inline Pair Lows(Pair a, Pair b) {
  return (a & 0xffff) | b << 16;
}

inline Pair Highs(Pair a, Pair b) {
  return Lows(a >> 16, b >> 16);
}

inline Pair Low(Pair pair) {
  return Lows(pair, pair);
}

inline Pair High(Pair pair) {
  return Highs(pair, pair);
}

inline Pair Middles(uint32_t a, uint32_t b) {
  return Lows(a >> 8, b >> 8);
}

inline Address DotBytes(uint32_t a, uint32_t b, Address sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += Address{a >> shift & 0xff} * (b >> shift & 0xff);
  }
  return sum;
}

inline int CountBits(uint32_t bits) {
  return __builtin_popcount(bits);
}

inline int BitWidth(uint32_t bits) {
  return 32 - __builtin_clz(bits);
}

inline Address AddressOf(const void *shared) {
  return reinterpret_cast<Address>(shared);
}

// NOLINTBEGIN(performance-no-int-to-ptr): the kernels work addresses out as numbers.
template <class Value> Value Load(Address address) {
  Value value;
  std::memcpy(&value, reinterpret_cast<const void *>(address), sizeof value);
  return value;
}

inline void CopyChunk(bool wanted, Address to, uint64_t from) {
  if (wanted) {
    std::memcpy(reinterpret_cast<void *>(to), reinterpret_cast<const void *>(from), kChunkBytes);
  }
}

// NOLINTEND(performance-no-int-to-ptr)

inline float LoadPixel(uint64_t address) {
  return Load<float>(address);
}

inline Cell LoadCell(uint64_t address) {
  return Load<Cell>(address);
}

inline void WaitForCopies() {}

inline void SetBits(uint32_t *word, uint32_t bits) {
  *word |= bits;
}

inline void AddToVoxel(float *voxel, float sum) {
  *voxel += sum;
}

#endif

} // namespace conebeam::orbits

#endif
