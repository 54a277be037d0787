/* The tables with which ramp_template.h convolves rows.
 *
 * A real row x is twisted into z[n mod L] += x[n] exp(i pi n / 2L). A circular convolution of z
 * with the twisted taps, untwisted, has the real part y[n] - y[n + 2L] - y[n - 2L], where y is the
 * linear convolution. The last two are zero if L >= columns + padding. So a row costs one complex
 * transform each way of about its own length, and shares it with no other row: a band cannot change
 * its rounding. The taps are even, so their spectrum is real.
 */
#ifndef HAL_CPU_RAMP_H
#define HAL_CPU_RAMP_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/status.h"
#include "hal/work.h"

typedef struct cpu_complex {
  float re, im;
} cpu_complex;

typedef struct cpu_ramp {
  int32_t columns, padding, continues, pivots[2];
  int32_t length;      /* L: a power of two, or three times one */
  cpu_complex *roots;  /* exp(-2 pi i k / L); owns the memory of all four tables */
  cpu_complex *twists; /* exp(i pi n / 2L) */
  float *spectrum;     /* in the order in which the forward passes leave the bins */
  float *taper;
} cpu_ramp;

/* The radix of the pass that splits a transform of this length. All end in passes of 4. */
static inline int32_t cone_hal_cpu_radix(int32_t length) {
  const int32_t odd_powers_of_two = 0x2AAAAAAA;
  return length % 3 == 0 ? 3 : length & odd_powers_of_two ? 2 : 4;
}

int32_t cone_hal_cpu_ramp_length(const hal_filter_setup *setup);

/* The most bytes that cone_hal_cpu_ramp_create holds at once. */
int64_t cone_hal_cpu_ramp_needs(const hal_filter_setup *setup);

/* The caller releases ramp->roots, even after a failure. */
cone_status cone_hal_cpu_ramp_create(const hal_filter_setup *setup, const cone_allocator *allocator,
                                     cpu_ramp *ramp, cone_error *error);

#endif
