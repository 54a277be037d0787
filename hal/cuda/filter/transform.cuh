// Circular convolution of one complex row by a team of threads: y = IFFT(spectrum * FFT(x)).
//
// The forward transform decimates in frequency and leaves its points in bit-reversed order. The
// inverse undoes it pass by pass, so nothing is ever reordered, and the two innermost passes and
// the product are one step in registers. This is plain C++, so that tests can run it on a CPU.
#ifndef HAL_CUDA_FILTER_TRANSFORM_CUH
#define HAL_CUDA_FILTER_TRANSFORM_CUH

#include "hal/cuda/filter/kernels.h"

#ifdef __CUDACC__
#define HAL_TEAM_INLINE __device__ __forceinline__
#define HAL_UNROLL _Pragma("unroll")
#else
#define HAL_TEAM_INLINE inline
#define HAL_UNROLL
#endif

namespace conebeam::cuda {

using Complex = hal_cuda_complex;

HAL_TEAM_INLINE Complex Plus(Complex a, Complex b) {
  return {a.re + b.re, a.im + b.im};
}

HAL_TEAM_INLINE Complex Minus(Complex a, Complex b) {
  return {a.re - b.re, a.im - b.im};
}

// a * w, or a * conj(w) for the inverse.
template <bool kInverse> HAL_TEAM_INLINE Complex Turn(Complex a, Complex w) {
  const float im = kInverse ? -w.im : w.im;
  return {fmaf(a.re, w.re, -(a.im * im)), fmaf(a.re, im, a.im * w.re)};
}

// The same for w = exp(-2 pi i k / 16), where 0 <= k < 8 is known at compile time.
template <bool kInverse> HAL_TEAM_INLINE Complex TurnBySixteenths(Complex a, int k) {
  constexpr float kCosines[] = {1, 0.92387953251F, 0.70710678119F, 0.38268343237F, 0};
  if (k == 0) {
    return a;
  }
  if (k == 4) {
    return kInverse ? Complex{-a.im, a.re} : Complex{a.im, -a.re};
  }
  return Turn<kInverse>(a, k < 4 ? Complex{kCosines[k], -kCosines[4 - k]}
                                 : Complex{-kCosines[8 - k], -kCosines[k - 4]});
}

// A whole transform in registers, by butterflies between points kHalf apart and then closer.
template <bool kInverse, int kRadix, int kHalf = kRadix / 2>
HAL_TEAM_INLINE void Butterflies(Complex (&x)[kRadix]) {
  if constexpr (kInverse && kHalf > 1) {
    Butterflies<kInverse, kRadix, kHalf / 2>(x);
  }
  HAL_UNROLL
  for (int pair = 0; pair < kRadix / 2; ++pair) {
    const int low = pair / kHalf * 2 * kHalf + pair % kHalf;
    const int sixteenths = pair % kHalf * 8 / kHalf;
    const Complex a = x[low];
    const Complex b =
        kInverse ? TurnBySixteenths<true>(x[low + kHalf], sixteenths) : x[low + kHalf];
    x[low] = Plus(a, b);
    x[low + kHalf] = kInverse ? Minus(a, b) : TurnBySixteenths<false>(Minus(a, b), sixteenths);
  }
  if constexpr (!kInverse && kHalf > 1) {
    Butterflies<kInverse, kRadix, kHalf / 2>(x);
  }
}

// Splits each span of the row into kRadix shorter transforms, or joins them.
template <bool kInverse, int kRadix, class Team>
HAL_TEAM_INLINE void Pass(const Team &team, Complex *row, int length, int span,
                          const Complex *twiddles) {
  const int step = span / kRadix;
  const int spread_step = cone_hal_cuda_spread(step);
  for (int index = team.Rank(); index < length / kRadix; index += team.Size()) {
    const int offset = index & (step - 1);
    Complex *points = row + cone_hal_cuda_spread((index - offset) * kRadix + offset);
    Complex x[kRadix];
    HAL_UNROLL
    for (int s = 0; s < kRadix; ++s) {
      const int at = s * spread_step;
      const int twiddle = s * step + offset;
      x[s] = kInverse && s ? Turn<true>(points[at], team.Load(twiddles + twiddle)) : points[at];
    }
    Butterflies<kInverse>(x);
    HAL_UNROLL
    for (int s = 0; s < kRadix; ++s) {
      const int at = s * spread_step;
      const int twiddle = s * step + offset;
      points[at] = !kInverse && s ? Turn<false>(x[s], team.Load(twiddles + twiddle)) : x[s];
    }
  }
  team.Sync();
}

template <bool kInverse, class Team>
HAL_TEAM_INLINE void Pass(const Team &team, Complex *row, int length, int span, int radix,
                          const Complex *twiddles) {
  switch (radix) {
  case 2:
    return Pass<kInverse, 2>(team, row, length, span, twiddles);
  case 4:
    return Pass<kInverse, 4>(team, row, length, span, twiddles);
  case 8:
    return Pass<kInverse, 8>(team, row, length, span, twiddles);
  default:
    return Pass<kInverse, HAL_CUDA_RADIX>(team, row, length, span, twiddles);
  }
}

template <class Team>
HAL_TEAM_INLINE void Multiply(const Team &team, const hal_cuda_transform &transform, Complex *row) {
  const int groups = transform.length / HAL_CUDA_RADIX;
  for (int group = team.Rank(); group < groups; group += team.Size()) {
    Complex *points = row + cone_hal_cuda_spread(group * HAL_CUDA_RADIX);
    Complex x[HAL_CUDA_RADIX];
    HAL_UNROLL
    for (int s = 0; s < HAL_CUDA_RADIX; ++s) {
      x[s] = points[s];
    }
    Butterflies<false>(x);
    HAL_UNROLL
    for (int s = 0; s < HAL_CUDA_RADIX; ++s) {
      const int at = s * groups + group;
      const float factor = team.Load(transform.spectrum + at);
      x[s] = {x[s].re * factor, x[s].im * factor};
    }
    Butterflies<true>(x);
    HAL_UNROLL
    for (int s = 0; s < HAL_CUDA_RADIX; ++s) {
      points[s] = x[s];
    }
  }
  team.Sync();
}

// The row, which the team has finished writing, is spread as cone_hal_cuda_spread says.
template <class Team>
HAL_TEAM_INLINE void Convolve(const Team &team, const hal_cuda_transform &transform, Complex *row) {
  const int length = transform.length;
  const Complex *twiddles = transform.twiddles;
  int span = length;
  while (span > HAL_CUDA_RADIX) {
    const int radix = span == length ? transform.outer_radix : int{HAL_CUDA_RADIX};
    Pass<false>(team, row, length, span, radix, twiddles);
    twiddles += span;
    span /= radix;
  }
  Multiply(team, transform, row);
  while (span < length) {
    const int radix =
        span * transform.outer_radix == length ? transform.outer_radix : int{HAL_CUDA_RADIX};
    span *= radix;
    twiddles -= span;
    Pass<true>(team, row, length, span, radix, twiddles);
  }
}

} // namespace conebeam::cuda

#endif
