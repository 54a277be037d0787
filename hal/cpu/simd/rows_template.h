/* Corrections, weights and smoothing, on vectors of neighbouring pixels in a row.
 *
 * The vector code is hal/correct.h for ordinary pixels. Any other pixel (defective, clamped or not
 * finite) is handed to hal/correct.h itself.
 */
#ifndef HAL_CPU_SIMD_ROWS_TEMPLATE_H
#define HAL_CPU_SIMD_ROWS_TEMPLATE_H

#include <float.h>
#include <stdlib.h>

#include "hal/correct.h"
#include "hal/cpu/simd/kernels.h"
#include "hal/cpu/simd/vector_template.h"

/* For a = m 2^e with m within a factor of sqrt(2) of 1, and s = (m - 1) / (m + 1),
 * log a = e log 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...). `a` must be a positive, normal number. */
INLINE floats logarithm(floats a) {
  enum { MANTISSA_BITS = FLT_MANT_DIG - 1, LAST_POWER = 9 };

  const ints root_half = (ints)splat(0.70710678F);
  const ints above = (ints)a - root_half;
  const floats m = (floats)((above & ((1 << MANTISSA_BITS) - 1)) + root_half);
  const floats s = (m - 1) / (m + 1);
  floats series = splat(2.0F / LAST_POWER);
#pragma GCC unroll 4
  for (int power = LAST_POWER - 2; power > 0; power -= 2) {
    series = multiply_add(series, s * s, splat(2.0F / (float)power));
  }
  return multiply_add(to_floats(above >> MANTISSA_BITS), splat(0.69314718F), series * s);
}

INLINE ints unusable(floats a) {
  return ~(absolute(a) <= HAL_LARGEST_PIXEL);
}

/* The readings from (i, j) on, of which `count` are left in the row. */
INLINE floats load_readings(const hal_frame *frame, int32_t i, int32_t j, int32_t count) {
  const hal_raw *raw = frame->raw;
  if (raw->stride[0] == 1 && count >= LANES) {
    const int64_t at = i + (j - raw->rows.first) * raw->stride[1] + frame->index * raw->stride[2];
    return raw->type == CONE_UINT16 ? load_uint16((const uint16_t *)raw->data + at)
                                    : load((const float *)raw->data + at);
  }
  float readings[LANES] = {0};
  for (int32_t lane = 0; lane < LANES && lane < count; ++lane) {
    readings[lane] = cone_hal_reading(frame, i + lane, j);
  }
  return load(readings);
}

/* As cone_hal_open_beam. */
INLINE floats open_beam(const hal_frame *frame, int64_t pixel, int32_t count, floats dark) {
  if (!frame->corrections->flats) {
    return frame->view->open_beam - dark;
  }
  const hal_flat_pair flats = cone_hal_flat_pair(frame);
  floats flat = load_some(flats.before + pixel, count);
  if (flats.part > 0) {
    flat += flats.part * (load_some(flats.after + pixel, count) - flat);
  }
  return (flat - dark) * frame->view->open_beam;
}

/* As cone_hal_line_integral, but for the lanes that it adds to *unusual. */
INLINE floats line_integrals(const hal_frame *frame, int64_t pixel, int32_t count, floats readings,
                             ints *unusual) {
  const hal_corrections *c = frame->corrections;
  const floats dark = c->dark ? load_some(c->dark + pixel, count) : splat(c->dark_level);
  const floats open = open_beam(frame, pixel, count, dark);
  const floats least = choose(open >= HAL_LEAST_COUNTS, splat(1), open / HAL_DYNAMIC_RANGE);
  const floats ratio = open / greater(readings - dark, least);
  *unusual |= ~((open > 0) & (readings > dark) & (ratio >= FLT_MIN) & (ratio <= FLT_MAX));
  return logarithm(clamp(ratio, FLT_MIN, FLT_MAX));
}

INLINE ints defective(const hal_repair *repairs, int32_t count) {
  _Static_assert(sizeof(hal_repair) == sizeof(float), "a repair must fill one lane");
  const hal_repair flag = {.defective = UINT8_MAX};
  int32_t bits = 0;
  memcpy(&bits, &flag, sizeof bits);
  return ((ints)load_some((const float *)repairs, count) & bits) != 0;
}

static TARGET __attribute__((noinline)) floats redo_lanes(const hal_frame *frame, int32_t i,
                                                          int32_t j, floats values, ints lanes,
                                                          hal_counts *counts) {
  for (int32_t lane = 0; lane < LANES && i + lane < frame->corrections->columns; ++lane) {
    if (lanes[lane]) {
      int events = 0;
      values[lane] = cone_hal_finite(frame, i + lane, j, &events);
      counts->replaced += (events & HAL_PIXEL_REPLACED) != 0;
      counts->clamped += (events & HAL_PIXEL_CLAMPED) != 0;
    }
  }
  return values;
}

/* As cone_hal_finite, from (i, j) on. */
INLINE floats finite_values(const hal_frame *frame, int32_t i, int32_t j, hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  const int32_t count = c->columns - i;
  const int64_t pixel = (int64_t)j * c->columns + i;
  floats values = load_readings(frame, i, j, count);
  ints unusual = unusable(values);
  if (c->logarithm) {
    values = line_integrals(frame, pixel, count, values, &unusual);
  }
  if (c->repairs) {
    unusual |= defective(c->repairs + pixel, count);
  }
  return any(unusual) ? redo_lanes(frame, i, j, values, unusual, counts) : values;
}

/* cone_hal_finite for a row, with its first and last pixels repeated beyond its ends. */
static TARGET void finite_row(const hal_frame *frame, int32_t j, float *row, hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  for (int32_t i = 0; i < c->columns; i += LANES) {
    store(row + i, finite_values(frame, i, j, counts));
  }
  row[-1] = row[0];
  row[c->columns] = row[c->columns - 1];
}

INLINE floats median3(floats a, floats b, floats c) {
  return greater(lesser(a, b), lesser(greater(a, b), c));
}

/* As cone_hal_median_about, from three rows that are `pitch` apart. */
INLINE floats median9(const float *centre, int64_t pitch) {
  floats low = splat(-INFINITY);
  floats high = splat(INFINITY);
  floats middles[3];
  for (int k = 0; k < 3; ++k) {
    const float *at = centre + (k - 1) * pitch;
    const floats row[3] = {load(at - 1), load(at), load(at + 1)};
    low = greater(low, lesser(lesser(row[0], row[1]), row[2]));
    high = lesser(high, greater(greater(row[0], row[1]), row[2]));
    middles[k] = median3(row[0], row[1], row[2]);
  }
  return median3(low, median3(middles[0], middles[1], middles[2]), high);
}

/* The polynomial of cone_hal_harden. */
INLINE floats harden(const hal_frame *frame, int32_t i, int32_t j, floats values,
                     hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  floats sum = splat(0);
  for (int32_t k = c->polynomial_terms - 1; k >= 0; --k) {
    sum = multiply_add(sum, values, splat(c->polynomial[k]));
  }
  const ints failed = unusable(sum);
  if (!any(failed)) {
    return sum;
  }
  for (int32_t lane = 0; lane < LANES && i + lane < c->columns; ++lane) {
    /* A pixel that was replaced before has been counted. */
    counts->replaced +=
        failed[lane] && cone_hal_usable(cone_hal_repaired(frame, i + lane, j, &(int){0}));
  }
  return choose(failed, splat(0), sum);
}

static TARGET void correct_row(const hal_frame *frame, int32_t j, float *row, hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  for (int32_t i = 0; i < c->columns; i += LANES) {
    floats values = finite_values(frame, i, j, counts);
    if (c->rings) {
      values -= load_some(c->rings + (int64_t)j * c->columns + i, c->columns - i);
    }
    store_some(row + i, c->columns - i,
               c->polynomial_terms ? harden(frame, i, j, values, counts) : values);
  }
}

/* As cone_hal_view_weight. */
INLINE floats view_weights(const hal_view *view, floats i, float j) {
  const floats a =
      multiply_add(i, splat(view->across[1]), splat(view->across[0] + view->across[2] * j));
  const floats b =
      multiply_add(i, splat(view->along[1]), splat(view->along[0] + view->along[2] * j));
  return (view->scale - view->slope * a) /
         square_root(multiply_add(a, a, multiply_add(b, b, splat(1))));
}

static TARGET void weight_row(const hal_frame *frame, int32_t j, const float *redundancy,
                              float *scratch, float *row, hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  const hal_view view = *frame->view;
  const int64_t pitch = cone_hal_cpu_row_pitch(c->columns);
  float *const finite = scratch + pitch + CPU_MOST_LANES;
  finite_row(frame, j, finite, counts);
  if (c->outlier_threshold > 0) {
    hal_counts ignored = {0, 0};
    finite_row(frame, cone_hal_clamp(j - 1, c->rows), finite - pitch, &ignored);
    finite_row(frame, cone_hal_clamp(j + 1, c->rows), finite + pitch, &ignored);
  }
  for (int32_t i = 0; i < c->columns; i += LANES) {
    const int32_t count = c->columns - i;
    floats values = load(finite + i);
    if (c->outlier_threshold > 0) {
      const floats median = median9(finite + i, pitch);
      values = choose(absolute(values - median) > c->outlier_threshold, median, values);
    }
    if (c->rings) {
      values -= load_some(c->rings + (int64_t)j * c->columns + i, count);
    }
    if (c->polynomial_terms) {
      values = harden(frame, i, j, values, counts);
    }
    values *= view_weights(&view, lane_numbers() + (float)i, (float)j);
    store_some(row + i, count, redundancy ? values * load_some(redundancy + i, count) : values);
  }
}

static TARGET void smooth_row(const float *centre, int32_t columns, const float *taps,
                              hal_range reach, float *row) {
  /* Independent sums hide the latency of each other's additions. */
  enum { SUMS = 2 * CPU_MOST_LANES / LANES };

  const int64_t pitch = cone_hal_cpu_row_pitch(columns);
  for (int32_t i = 0; i < columns; i += SUMS * LANES) {
    floats sums[SUMS] = {{0}};
    for (int32_t d = reach.first; d < reach.first + reach.count; ++d) {
      const floats tap = splat(taps[abs(d)]);
#pragma GCC unroll 8
      for (int64_t k = 0; k < SUMS; ++k) {
        sums[k] = multiply_add(tap, load(centre + d * pitch + i + k * LANES), sums[k]);
      }
    }
    memcpy(row + i, sums, sizeof sums);
  }
}

#endif
