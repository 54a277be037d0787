/* How a filtered batch lies in device memory. Both C and device code include this header. */
#ifndef HAL_CUDA_LAYOUT_H
#define HAL_CUDA_LAYOUT_H

#include <stdint.h>

#include "hal/work.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

typedef enum hal_cuda_format {
  HAL_CUDA_FLOAT32 = 0,
  HAL_CUDA_BINARY16 = 1,
  /* An element is a pixel and then the one below it, so there is a row of them before the first. */
  HAL_CUDA_BINARY16_PAIRS = 2
} hal_cuda_format;

/* Pixel (column, row of the band) of a view is element cone_hal_cuda_pixel_index of `data`. */
typedef struct hal_cuda_layout {
  void *data;
  /* NULL for float32. For binary16, an upper bound on the magnitudes in the batch, which whoever
   * stores it must set first. It may be loose by a factor of some thousands. */
  float *peak;
  int64_t view_stride; /* in elements */
  int32_t pitch;       /* elements from one row to the next */
  int32_t columns, detector_rows;
  hal_range rows; /* the band, on the whole detector */
  int32_t view_count;
  hal_cuda_format format;
} hal_cuda_layout;

HAL_INLINE int64_t cone_hal_cuda_pixel_index(const hal_cuda_layout *layout, int32_t view,
                                             int32_t row, int32_t column) {
  return view * layout->view_stride + (int64_t)row * layout->pitch + column;
}

#ifdef __CUDACC__

/* The power of two by which the stored values exceed the true ones. It brings the peak just under
 * 2^8, which leaves binary16 room for differences, distance weights and short sums. */
static __device__ __forceinline__ float cone_hal_cuda_scale(const hal_cuda_layout *layout) {
  constexpr int kPeakExponent = 8, kBias = 127, kMantissaBits = 23, kWidestShift = 120;
  if (layout->format == HAL_CUDA_FLOAT32) {
    return 1;
  }
  const int exponent = (__float_as_int(fabsf(*layout->peak)) >> kMantissaBits) - kBias + 1;
  const int shift = max(-kWidestShift, min(kPeakExponent - exponent, kWidestShift));
  return __int_as_float((kBias + shift) << kMantissaBits);
}

/* `row` counts from the start of the band. Get `scale` once a thread, from cone_hal_cuda_scale. */
static __device__ __forceinline__ void cone_hal_cuda_store(const hal_cuda_layout *layout,
                                                           float scale, int32_t view, int32_t row,
                                                           int32_t column, float value) {
  const int64_t index = cone_hal_cuda_pixel_index(layout, view, row, column);
  if (layout->format == HAL_CUDA_FLOAT32) {
    static_cast<float *>(layout->data)[index] = value;
  } else if (layout->format == HAL_CUDA_BINARY16) {
    static_cast<__half *>(layout->data)[index] = __float2half_rn(value * scale);
  } else {
    __half2 *pair = static_cast<__half2 *>(layout->data) + index;
    pair->x = pair[-layout->pitch].y = __float2half_rn(value * scale);
  }
}

#endif

#endif
