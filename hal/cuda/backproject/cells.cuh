// The cells that most kernels read: pixels, rearranged so that interpolation takes few steps.
//
// A kernel gets a coordinate's fraction f cheapest as a constant plus f, by masking its bits. The
// cells allow for that constant.
#ifndef HAL_CUDA_BACKPROJECT_CELLS_CUH
#define HAL_CUDA_BACKPROJECT_CELLS_CUH

#include "hal/cuda/backproject/frame.cuh"

constexpr float kFloatBase = 128;

// (a, b) such that a + b (kFloatBase + fv) interpolates between a pixel and the one below.
DEVICE_INLINE uint2 make_float_pair(float pixel, float below) {
  const float step = below - pixel;
  return {__float_as_uint(fmaf(-kFloatBase, step, pixel)), __float_as_uint(step)};
}

// (a, b) such that a + b fv does so.
DEVICE_INLINE unsigned make_half_pair(float pixel, float below) {
  return as_bits(__floats2half2_rn(pixel, below - pixel));
}

// (a, c) and (b, d) such that bilinear = (a + b U) + (c + d U) V, with U = 1 + fu and V = 1 + fv.
DEVICE_INLINE uint2 make_half_quad(float pixel, float right, float below, float diagonal) {
  constexpr float kMiddle = 1.5f;
  const auto rounded = [](float value) { return __half2float(__float2half_rn(value)); };
  float d = rounded((diagonal - below) - (right - pixel));
  float b = rounded((right + diagonal - pixel - below) / 2 - kMiddle * d);
  float c = rounded((below + diagonal - pixel - right) / 2 - kMiddle * d);
  float a = 0;
  // The coefficients are larger than the pixels, and so are their rounding errors. Each in turn
  // takes up what it can of the error that is left at the middle of the cell.
  const auto missing = [&] {
    return (pixel + right + below + diagonal) / 4 - a - kMiddle * (b + c + kMiddle * d);
  };
  a = rounded(missing());
  b = rounded(b + missing() * (1 / kMiddle));
  c = rounded(c + missing() * (1 / kMiddle));
  d += missing() * (1 / (kMiddle * kMiddle));
  return {as_bits(__floats2half2_rn(a, c)), as_bits(__floats2half2_rn(b, d))};
}

// (1 + fu, 1 + fv), in one instruction, from a word whose halves end in those fractions' 10 bits.
constexpr int kFractionBits = 10;
constexpr unsigned kFractions = 0x03ff03ff, kOnes = 0x3c003c00;

DEVICE_INLINE __half2 one_plus_fractions(unsigned word) {
  unsigned bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(bits) : "r"(word), "r"(kFractions), "r"(kOnes));
  return as_halves(bits);
}

// In these, a single value is in both halves.
DEVICE_INLINE __half2 mix(__half2 from, __half2 to, __half2 fraction) {
  return __hfma2(__hsub2(to, from), fraction, from);
}

DEVICE_INLINE __half2 evaluate_pair(__half2 pair, __half2 fv) {
  return __hfma2(__high2half2(pair), fv, __low2half2(pair));
}

// `fractions` is (1 + fu, 1 + fv).
DEVICE_INLINE __half2 evaluate_quad(uint2 cell, __half2 fractions) {
  return evaluate_pair(__hfma2(as_halves(cell.y), __low2half2(fractions), as_halves(cell.x)),
                       __high2half2(fractions));
}

// Sums stay in binary16, two voxels to a word, for this many views, and then go into float32.
constexpr int kSummedViews = 8;

template <int Voxels>
DEVICE_INLINE void carry(__half2 (&short_sums)[Voxels / 2], float (&sums)[Voxels]) {
#pragma unroll
  for (int pair = 0; pair < Voxels / 2; ++pair) {
    sums[2 * pair] += __low2float(short_sums[pair]);
    sums[2 * pair + 1] += __high2float(short_sums[pair]);
    short_sums[pair] = as_halves(0);
  }
}

#endif
