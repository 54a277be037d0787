/* The convolution that ramp.h describes, with one row in each lane.
 *
 * Forward passes split a transform in place (decimation in frequency) and backward passes undo
 * them, so the bins are never sorted. Each part is taken there and back before the next, while it
 * is in the cache.
 */
#ifndef HAL_CPU_SIMD_RAMP_TEMPLATE_H
#define HAL_CPU_SIMD_RAMP_TEMPLATE_H

#include "hal/cpu/ramp.h"
#include "hal/cpu/simd/kernels.h"
#include "hal/cpu/simd/vector_template.h"

typedef struct __attribute__((may_alias)) complexes {
  floats re, im;
} complexes;

typedef enum direction { FORWARD, BACKWARD } direction;

INLINE complexes plus(complexes a, complexes b) {
  return (complexes){a.re + b.re, a.im + b.im};
}

INLINE complexes minus(complexes a, complexes b) {
  return (complexes){a.re - b.re, a.im - b.im};
}

INLINE complexes scaled(complexes a, float factor) {
  return (complexes){a.re * factor, a.im * factor};
}

/* Multiplies by `root` going forward, and by its conjugate going back. */
INLINE complexes rotated(complexes a, cpu_complex root, direction way) {
  const floats re = splat(root.re);
  const floats im = splat(root.im);
  return way == FORWARD
             ? (complexes){multiply_add(a.re, re, -(a.im * im)), multiply_add(a.im, re, a.re * im)}
             : (complexes){multiply_add(a.re, re, a.im * im), multiply_add(a.im, re, -(a.re * im))};
}

/* Sets *first to a - i b and *second to a + i b going forward, and the other way round going back.
 */
INLINE void cross(complexes a, complexes b, direction way, complexes *first, complexes *second) {
  *(way == FORWARD ? first : second) = (complexes){a.re + b.im, a.im - b.re};
  *(way == FORWARD ? second : first) = (complexes){a.re - b.im, a.im + b.re};
}

/* The DFT of 2, 3 or 4 values. */
INLINE void butterfly(complexes x[4], int radix, direction way) {
  const complexes first = x[0];
  if (radix == 2) {
    x[0] = plus(first, x[1]);
    x[1] = minus(first, x[1]);
  } else if (radix == 3) {
    const float sine_of_60_degrees = 0.8660254F;
    const complexes sum = plus(x[1], x[2]);
    x[0] = plus(first, sum);
    cross(minus(first, scaled(sum, 0.5F)), scaled(minus(x[1], x[2]), sine_of_60_degrees), way,
          &x[1], &x[2]);
  } else {
    const complexes even = plus(first, x[2]);
    const complexes odd = plus(x[1], x[3]);
    cross(minus(first, x[2]), minus(x[1], x[3]), way, &x[1], &x[3]);
    x[0] = plus(even, odd);
    x[2] = minus(even, odd);
  }
}

/* Between one transform and `radix` of length `part`. Its roots are every `step`-th of the table.
 */
INLINE void pass(complexes *z, int64_t part, const cpu_complex *roots, int64_t step, int radix,
                 direction way) {
  for (int64_t n = 0; n < part; ++n) {
    complexes x[4];
#pragma GCC unroll 4
    for (int k = 0; k < radix; ++k) {
      const complexes value = z[n + k * part];
      x[k] = k && way == BACKWARD ? rotated(value, roots[n * k * step], way) : value;
    }
    butterfly(x, radix, way);
#pragma GCC unroll 4
    for (int k = 0; k < radix; ++k) {
      const complexes value = k && way == FORWARD ? rotated(x[k], roots[n * k * step], way) : x[k];
      z[n + k * part].re = value.re;
      z[n + k * part].im = value.im;
    }
  }
}

/* Gives each radix a loop of its own. */
INLINE void any_pass(complexes *z, int64_t part, const cpu_complex *roots, int64_t step, int radix,
                     direction way) {
  if (radix == 4) {
    pass(z, part, roots, step, 4, way);
  } else if (radix == 3) {
    pass(z, part, roots, step, 3, way);
  } else {
    pass(z, part, roots, step, 2, way);
  }
}

/* The last forward pass, the product with the spectrum and the first backward pass. */
INLINE void convolve_four(complexes *z, const float *spectrum) {
  complexes x[4];
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) {
    x[k] = (complexes){z[k].re, z[k].im};
  }
  butterfly(x, 4, FORWARD);
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) {
    x[k] = scaled(x[k], spectrum[k]);
  }
  butterfly(x, 4, BACKWARD);
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) {
    z[k].re = x[k].re;
    z[k].im = x[k].im;
  }
}

static TARGET void convolve(complexes *z, int32_t length, const float *spectrum,
                            const cpu_complex *roots, int64_t step) {
  const int32_t radix = cone_hal_cpu_radix(length);
  const int32_t part = radix == 3 ? length / 3 : radix == 2 ? length / 2 : length / 4;
  any_pass(z, part, roots, step, radix, FORWARD);
  for (int32_t first = 0; first < length; first += part) {
    if (part == 4) {
      convolve_four(z + first, spectrum + first);
    } else {
      convolve(z + first, part, spectrum + first, roots, step * radix);
    }
  }
  any_pass(z, part, roots, step, radix, BACKWARD);
}

/* Puts the padding in place, beside the row that is in the real parts. Column -d wraps round to
 * L - d, where its twist is -i times that of its place. */
INLINE void pad(const cpu_ramp *ramp, complexes *z) {
  const int32_t last = ramp->columns - 1;
  for (int32_t d = 1; d <= ramp->padding; ++d) {
    z[ramp->length - d].im = ramp->taper[d - 1] * (z[d].re - 2 * z[ramp->pivots[0]].re);
    z[last + d].re = ramp->taper[d - 1] * (2 * z[ramp->pivots[1]].re - z[last - d].re);
  }
}

/* cone_hal_continued. The quotient is NaN or infinite where x is 0, and `greater` then gives 0. */
INLINE floats continued(hal_continuation by, floats x) {
  return x * square_root(greater(1 - by.drop / (x * x), splat(0)) * by.shrink);
}

INLINE void continue_rows(const cpu_ramp *ramp, const hal_row_end ends[2], complexes *z) {
  const int32_t last = ramp->columns - 1;
  for (int32_t d = 1; d <= ramp->padding; ++d) {
    const float taper = ramp->taper[d - 1];
    z[ramp->length - d].im = -taper * continued(cone_hal_continuation(&ends[0], d), z[0].re);
    z[last + d].re = taper * continued(cone_hal_continuation(&ends[1], d), z[last].re);
  }
}

static TARGET void convolve_rows(const cpu_ramp *ramp, const hal_view *view, const float *rows,
                                 float *work, float *to, int64_t to_pitch) {
  complexes *const z = (complexes *)work;
  const cpu_complex *const twists = ramp->twists;
  const int32_t columns = ramp->columns;
  const int32_t length = ramp->length;
  for (int32_t i = 0; i < columns; i += 4) {
    floats four[4];
    load_transposed(rows + i, cone_hal_cpu_row_pitch(columns), four);
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      z[i + k].re = four[k];
      z[i + k].im = splat(0);
    }
  }
  memset(z + columns, 0, (size_t)(length - columns) * sizeof *z);
  if (ramp->continues) {
    continue_rows(ramp, view->ends, z);
  } else {
    pad(ramp, z);
  }
  for (int32_t n = 0; n < length; ++n) {
    const complexes twisted = rotated(z[n], twists[n], FORWARD);
    z[n].re = twisted.re;
    z[n].im = twisted.im;
  }
  convolve(z, length, ramp->spectrum, ramp->roots, 1);
  for (int32_t i = 0; i < columns; ++i) {
    store(to + i * to_pitch, rotated(z[i], twists[i], BACKWARD).re);
  }
}

#endif
