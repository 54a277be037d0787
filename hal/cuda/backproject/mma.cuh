// Matrix products of binary16 factors on the tensor cores, each by a whole warp.
//
// Lane 4 g + q holds elements 2 q and 2 q + 1 of rows g and g + 8 of the left factor and of the
// result, and the same two of column g of the right factor.
#ifndef HAL_CUDA_BACKPROJECT_MMA_CUH
#define HAL_CUDA_BACKPROJECT_MMA_CUH

#include "hal/cuda/backproject/window.cuh"

struct Rows { // 16 x 8
  __half2 upper, lower;
};

struct Sums { // 16 x 8: two of row g, then two of row g + 8
  float value[4];
};

DEVICE_INLINE Rows multiply(Rows left, __half2 right) {
  unsigned upper, lower;
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%5, %5};"
      : "=r"(upper), "=r"(lower)
      : "r"(as_bits(left.upper)), "r"(as_bits(left.lower)), "r"(as_bits(right)), "r"(0));
  return {as_halves(upper), as_halves(lower)};
}

// sums += left * right
[[maybe_unused]] DEVICE_INLINE void accumulate(Sums &sums, Rows left, __half2 right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums.value[0]), "+f"(sums.value[1]), "+f"(sums.value[2]), "+f"(sums.value[3])
      : "r"(as_bits(left.upper)), "r"(as_bits(left.lower)), "r"(as_bits(right)));
}

// sums += left * right + left_2 * right_2
DEVICE_INLINE void accumulate(Sums &sums, Rows left, __half2 right, Rows left_2, __half2 right_2) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums.value[0]), "+f"(sums.value[1]), "+f"(sums.value[2]), "+f"(sums.value[3])
      : "r"(as_bits(left.upper)), "r"(as_bits(left.lower)), "r"(as_bits(left_2.upper)),
        "r"(as_bits(left_2.lower)), "r"(as_bits(right)), "r"(as_bits(right_2)));
#else
  accumulate(sums, left, right);
  accumulate(sums, left_2, right_2);
#endif
}

#endif
