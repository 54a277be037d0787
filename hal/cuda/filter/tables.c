#include "hal/cuda/filter/tables.h"

#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/spectrum.h"

hal_cuda_tables cone_hal_cuda_plan_tables(const hal_filter_setup *setup) {
  hal_cuda_tables tables = {.length = 2 * HAL_CUDA_RADIX, .outer_radix = 2};
  while (tables.length < 2 * (setup->columns + setup->padding) - 1) {
    tables.length *= 2;
    tables.outer_radix = tables.outer_radix == HAL_CUDA_RADIX ? 2 : 2 * tables.outer_radix;
  }
  /* Each pass has at most half the twiddles of the one before it. */
  tables.spectrum = 4 * (int64_t)tables.length;
  tables.taper = tables.spectrum + tables.length;
  const int64_t reach = setup->smoothing_radius + 2 * HAL_CUDA_SMOOTHED_ROWS;
  tables.smoothing = tables.taper + setup->padding + reach;
  tables.size = tables.smoothing + reach + 1;
  return tables;
}

/* `index` with its bits reversed, among the numbers below `count`, a power of two. */
static int64_t reversed(int64_t index, int64_t count) {
  int64_t result = 0;
  for (int64_t bit = 1; bit < count; bit *= 2) {
    result = 2 * result + ((index & bit) != 0);
  }
  return result;
}

static void fill_twiddles(const hal_cuda_tables *tables, float *twiddle) {
  int64_t radix = tables->outer_radix;
  for (int64_t span = tables->length; span > HAL_CUDA_RADIX;
       span /= radix, radix = HAL_CUDA_RADIX) {
    for (int64_t slot = 0; slot < radix; ++slot) {
      for (int64_t offset = 0; offset < span / radix; ++offset) {
        const double angle = -2 * CONE_PI * (double)(offset * reversed(slot, radix)) / (double)span;
        *twiddle++ = (float)cos(angle);
        *twiddle++ = (float)sin(angle);
      }
    }
  }
}

cone_status cone_hal_cuda_fill_tables(const hal_filter_setup *setup, const hal_cuda_tables *tables,
                                      const cone_allocator *allocator, float *block,
                                      cone_error *error) {
  fill_twiddles(tables, block);
  for (int32_t d = 0; d < setup->padding; ++d) {
    block[tables->taper + d] = (float)setup->taper[d];
  }
  for (int32_t d = 0; setup->smoothing_radius && d <= setup->smoothing_radius; ++d) {
    block[tables->smoothing - d] = block[tables->smoothing + d] = (float)setup->smoothing[d];
  }
  const int64_t length = tables->length;
  double *spectrum = cone_hal_allocate(allocator, (size_t)length * sizeof *spectrum, error);
  if (!spectrum) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status = cone_hal_tap_spectrum(setup->taps, setup->columns + setup->padding,
                                                   spectrum, length, allocator, error);
  for (int64_t position = 0; status == CONE_OK && position < length; ++position) {
    const int64_t at =
        position % HAL_CUDA_RADIX * (length / HAL_CUDA_RADIX) + position / HAL_CUDA_RADIX;
    block[tables->spectrum + at] = (float)spectrum[reversed(position, length)];
  }
  cone_hal_release(allocator, spectrum);
  return status;
}

static double sum_of_magnitudes(const double *taps, int32_t count) {
  double sum = fabs(taps[0]);
  for (int32_t lag = 1; lag < count; ++lag) {
    sum += 2 * fabs(taps[lag]);
  }
  return sum;
}

double cone_hal_cuda_filter_gain(const hal_filter_setup *setup) {
  /* A padded pixel is twice one pixel less another. */
  return (setup->padding ? 3 : 1) *
         sum_of_magnitudes(setup->taps, setup->columns + setup->padding) *
         (setup->smoothing_radius ? sum_of_magnitudes(setup->smoothing, setup->smoothing_radius + 1)
                                  : 1);
}
