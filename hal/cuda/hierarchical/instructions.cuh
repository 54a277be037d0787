// The instructions that the hierarchical kernels need beyond C++. A word holds two binary16.
//
// In a matrix product, lane 4 g + q holds elements 2 q and 2 q + 1 of rows g and g + 8 of the left
// factor and of the result, and the same two of column g of the right factor.
#ifndef HAL_CUDA_HIERARCHICAL_INSTRUCTIONS_CUH
#define HAL_CUDA_HIERARCHICAL_INSTRUCTIONS_CUH

#include <cuda_fp16.h>

#define DEVICE_INLINE static __device__ __forceinline__

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = ~0U;

struct Rows { // 16 x 8
  __half2 upper, lower;
};

DEVICE_INLINE unsigned as_bits(__half2 value) {
  return reinterpret_cast<const unsigned &>(value);
}

DEVICE_INLINE __half2 as_halves(unsigned bits) {
  return reinterpret_cast<const __half2 &>(bits);
}

DEVICE_INLINE float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// Keeps a value in a register, where the compiler would work it out again in an inner loop.
DEVICE_INLINE int pinned(int value) {
  return __shfl_sync(kAllLanes, value, threadIdx.x % kWarp);
}

// For each half: `negative` where the sign bit of `a` is set, else `positive`.
DEVICE_INLINE __half2 by_sign(__half2 a, __half2 negative, __half2 positive) {
  unsigned mask;
  asm("prmt.b32 %0, %1, 0, 0xbb99;" : "=r"(mask) : "r"(as_bits(a)));
  return as_halves((as_bits(negative) & mask) | (as_bits(positive) & ~mask));
}

// max(a b + c, 0)
DEVICE_INLINE __half2 positive_part(__half2 a, __half2 b, __half2 c) {
#if __CUDA_ARCH__ >= 800
  return __hfma2_relu(a, b, c);
#else
  const __half2 sum = __hfma2(a, b, c);
  return __hmul2(sum, __hgt2(sum, as_halves(0)));
#endif
}

// left * right + sum
DEVICE_INLINE Rows multiply(Rows left, __half2 right, Rows sum) {
  unsigned upper, lower;
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%5, %6};"
      : "=r"(upper), "=r"(lower)
      : "r"(as_bits(left.upper)), "r"(as_bits(left.lower)), "r"(as_bits(right)),
        "r"(as_bits(sum.upper)), "r"(as_bits(sum.lower)));
  return {as_halves(upper), as_halves(lower)};
}

// left * right + left_2 * right_2 + sum
DEVICE_INLINE Rows multiply(Rows left, __half2 right, Rows left_2, __half2 right_2, Rows sum) {
#if __CUDA_ARCH__ >= 800
  unsigned upper, lower;
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, "
      "{%8, %9};"
      : "=r"(upper), "=r"(lower)
      : "r"(as_bits(left.upper)), "r"(as_bits(left.lower)), "r"(as_bits(left_2.upper)),
        "r"(as_bits(left_2.lower)), "r"(as_bits(right)), "r"(as_bits(right_2)),
        "r"(as_bits(sum.upper)), "r"(as_bits(sum.lower)));
  return {as_halves(upper), as_halves(lower)};
#else
  return multiply(left_2, right_2, multiply(left, right, sum));
#endif
}

// sums += left * right, in float32: two of row g, then two of row g + 8.
DEVICE_INLINE void accumulate(float (&sums)[4], Rows left, __half2 right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(as_bits(left.upper)), "r"(as_bits(left.lower)), "r"(as_bits(right)));
}

// sums += left * right + left_2 * right_2
DEVICE_INLINE void accumulate(float (&sums)[4], Rows left, __half2 right, Rows left_2,
                              __half2 right_2) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(as_bits(left.upper)), "r"(as_bits(left.lower)), "r"(as_bits(left_2.upper)),
        "r"(as_bits(left_2.lower)), "r"(as_bits(right)), "r"(as_bits(right_2)));
#else
  accumulate(sums, left, right);
  accumulate(sums, left_2, right_2);
#endif
}

// From global to shared memory. The copy has arrived after finish_copies.
DEVICE_INLINE void start_copy(uint4 *to, const uint4 *from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(from)
               : "memory");
#else
  *to = __ldg(from);
#endif
}

DEVICE_INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The block's dynamic shared memory.
DEVICE_INLINE uint4 *shared_chunks() {
  extern __shared__ uint4 chunks[];
  return chunks;
}

#endif
