/* What the host and the filter's kernels agree on: their parameters and the FFT's tables. */
#ifndef HAL_CUDA_FILTER_KERNELS_H
#define HAL_CUDA_FILTER_KERNELS_H

#include <stdalign.h>
#include <stdint.h>

#include "hal/cuda/layout.h"
#include "hal/work.h"

enum {
  HAL_CUDA_RADIX = 16,           /* of every pass but the outermost, and the points a thread */
  HAL_CUDA_FILTER_THREADS = 512, /* the most in a block */
  HAL_CUDA_SMOOTHED_ROWS = 8     /* that a thread of cone_filter_smooth makes */
};

/* Two rows are filtered at once, as the parts of one complex row: the taps are real. */
typedef struct hal_cuda_complex {
  alignas(8) float re;
  float im;
} hal_cuda_complex;

/* An FFT of `length` points, a power of two from 32 up. A pass over spans of n points with radix r
 * has n twiddles, and the tables follow each other from the outermost pass inwards. Twiddle
 * s * n / r + m is exp(-2 pi i m k / n), where k is s with its log2(r) bits reversed. */
typedef struct hal_cuda_transform {
  const hal_cuda_complex *twiddles;
  /* The factor for the point at position 16 t + s, whose frequency is that position with its bits
   * reversed, is element s * length / 16 + t. */
  const float *spectrum;
  int32_t length;
  int32_t outer_radix; /* 2, 4, 8 or 16 */
} hal_cuda_transform;

/* Where point k of a row is kept. The gaps put the 16 points of a thread in different banks from
 * those of its neighbours. */
HAL_INLINE int32_t cone_hal_cuda_spread(int32_t k) {
  return k + (k >> 4);
}

/* cone_filter_peak, cone_filter_ramp and cone_filter_ramp_wide. An item is a pair of rows, the
 * first of them even on the whole detector; item n is pair n % pair_count of view n / pair_count.
 */
typedef struct hal_cuda_ramp_parameters {
  hal_corrections corrections;
  hal_raw raw;
  const hal_view *views;
  const float *redundancy;
  hal_counts *counts;
  const float *taper;
  int32_t shift, padding, continues, pivots[2];
  hal_cuda_transform transform;
  hal_cuda_layout filtered; /* its band is the rows to filter */
  int32_t pair_count;
  int32_t first_item, end_item;
  float gain;  /* cone_filter_peak: the most by which filtering can raise a magnitude */
  float *peak; /* and where it keeps the greatest such bound */
  hal_cuda_complex *scratch; /* cone_filter_ramp_wide: a row for each block */
} hal_cuda_ramp_parameters;

/* cone_filter_smooth. An item is HAL_CUDA_SMOOTHED_ROWS rows of one column of one view. */
typedef struct hal_cuda_smooth_parameters {
  hal_cuda_layout ramped; /* float32, with all the rows that the taps reach on the detector */
  hal_cuda_layout filtered;
  /* taps[d] for |d| <= radius + 2 * HAL_CUDA_SMOOTHED_ROWS, which is 0 beyond the radius */
  const float *taps;
  int32_t radius;
  int64_t first_item, end_item;
} hal_cuda_smooth_parameters;

#endif
