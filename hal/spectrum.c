#include "hal/spectrum.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"

typedef struct complex_number {
  double re, im;
} complex_number;

/* One Stockham pass: from `length / done` interleaved transforms of size `done`, to `radix` times
 * fewer that are `radix` times longer. */
static void pass(const complex_number *from, complex_number *to, const complex_number *roots,
                 int64_t length, int64_t done, int64_t radix) {
  const int64_t count = length / (done * radix);
  for (int64_t bin = 0; bin < done * radix; ++bin) {
    for (int64_t which = 0; which < count; ++which) {
      complex_number sum = {0, 0};
      for (int64_t term = 0; term < radix; ++term) {
        const complex_number x = from[(bin % done * radix + term) * count + which];
        const complex_number root = roots[term * bin * count % length];
        sum.re += x.re * root.re - x.im * root.im;
        sum.im += x.re * root.im + x.im * root.re;
      }
      to[bin * count + which] = sum;
    }
  }
}

cone_status cone_hal_even_transform(double *values, int64_t length, const cone_allocator *allocator,
                                    cone_error *error) {
  complex_number *roots = cone_hal_allocate(allocator, 3 * (size_t)length * sizeof *roots, error);
  if (!roots) {
    return CONE_OUT_OF_MEMORY;
  }
  complex_number *from = roots + length;
  complex_number *to = from + length;
  for (int64_t k = 0; k < length; ++k) {
    const double angle = -2 * CONE_PI * (double)k / (double)length;
    roots[k] = (complex_number){cos(angle), sin(angle)};
    from[k] = (complex_number){values[k], 0};
  }
  for (int64_t done = 1, radix = 2; done < length; done *= radix) {
    while (length / done % radix) {
      ++radix;
    }
    pass(from, to, roots, length, done, radix);
    complex_number *const swap = from;
    from = to;
    to = swap;
  }
  for (int64_t k = 0; k < length; ++k) {
    values[k] = from[k].re;
  }
  cone_hal_release(allocator, roots);
  return CONE_OK;
}

cone_status cone_hal_tap_spectrum(const double *taps, int64_t tap_count, double *spectrum,
                                  int64_t length, const cone_allocator *allocator,
                                  cone_error *error) {
  memset(spectrum, 0, (size_t)length * sizeof *spectrum);
  for (int64_t lag = 0; lag < tap_count; ++lag) {
    spectrum[lag] = spectrum[(length - lag) % length] = taps[lag] / (double)length;
  }
  return cone_hal_even_transform(spectrum, length, allocator, error);
}
