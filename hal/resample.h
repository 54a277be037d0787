/* Resampling of views onto a flat virtual detector, which the filter stage then takes for the real
 * one. This header has the stage's contract and the arithmetic that every back end shares.
 *
 * The stored pixels are corrected first. A virtual pixel is then interpolated where its ray meets
 * the stored detector, from 6 x 6 pixels by polynomials of the fifth degree. That keeps 97 % of the
 * contrast at four pixels a period, where bilinear interpolation may keep 71 %. Beyond the stored
 * detector, its outermost pixels go on.
 */
#ifndef HAL_RESAMPLE_H
#define HAL_RESAMPLE_H

#include <math.h>
#include <stdint.h>

#include "hal/correct.h"
#include "hal/work.h"

enum {
  HAL_RESAMPLING_TAPS = 6,
  HAL_RESAMPLING_REACH = 3, /* the most pixels between a point and one of its taps */
  /* Down a virtual column, the map is worked out for every this many rows, and is linear between.
   */
  HAL_RESAMPLING_RUN = 16,
  /* A corrected row repeats its first and last pixel so often, to spare the taps any test. */
  HAL_RESAMPLING_BEFORE = 2,
  HAL_RESAMPLING_AFTER = 6
};

/* The taps of a row that are summed side by side. A CPU's compiler makes vectors of eight. */
#ifdef __CUDA_ARCH__
#define HAL_RESAMPLING_LANES 6
#else
#define HAL_RESAMPLING_LANES 8
#endif

/* One view, in the frame of its stored detector: x is across the cylinder's axis, y is along it,
 * and z is towards the source. The cylinder touches the plane z = 0 on the line x = 0. */
typedef struct hal_resampling_map {
  double rays[9]; /* row by row, from a virtual pixel (i, j, 1) to the direction of its ray */
  double source[3];
  double curvature;   /* 1 over the radius, or 0 for a flat detector */
  double to_pixel[6]; /* row by row, from (arc length, y, 1) to the stored column and row */
} hal_resampling_map;

typedef struct hal_resampler_setup {
  hal_corrections corrections; /* also gives the stored columns and rows */
  hal_counts *counts;
  int32_t columns;         /* of a virtual view */
  int32_t max_views;       /* of a batch */
  int32_t max_rows;        /* virtual ones */
  int32_t max_stored_rows; /* that those are made from */
} hal_resampler_setup;

/* What to make of a batch. */
typedef struct hal_resampling {
  /* On the host, for all planned views. A view's redundancy_row is its index here. */
  const hal_resampling_map *maps;
  hal_range rows;   /* the virtual rows to make */
  hal_range stored; /* the stored rows that their taps reach */
} hal_resampling;

/* Where the ray of the homogeneous virtual pixel (i, j, w) meets the stored detector: its column
 * and its row. */
HAL_INLINE void cone_hal_meet_detector(const hal_resampling_map *map, double i, double j, double w,
                                       double point[2]) {
  const double *m = map->rays, *s = map->source, k = map->curvature;
  const double dx = m[0] * i + m[1] * j + m[2] * w;
  const double dy = m[3] * i + m[4] * j + m[5] * w;
  const double dz = m[6] * i + m[7] * j + m[8] * w;
  /* The surface is k (x^2 + z^2) = 2 z. Of a ray's two roots, this is the farther. */
  const double a = k * (dx * dx + dz * dz);
  const double b = k * (s[0] * dx + s[2] * dz) - dz;
  const double c = k * (s[0] * s[0] + s[2] * s[2]) - 2 * s[2];
  const double root = sqrt(fmax(b * b - a * c, 0.0));
  const double t = b > 0 ? -c / (b + root) : (root - b) / a;
  const double x = s[0] + t * dx, y = s[1] + t * dy;
  const double arc = k > 0 ? atan2(k * x, 1 - k * (s[2] + t * dz)) / k : x;
  point[0] = map->to_pixel[0] * arc + map->to_pixel[1] * y + map->to_pixel[2];
  point[1] = map->to_pixel[3] * arc + map->to_pixel[4] * y + map->to_pixel[5];
}

HAL_INLINE int32_t cone_hal_corrected_pitch(int32_t stored_columns) {
  return HAL_RESAMPLING_BEFORE + stored_columns + HAL_RESAMPLING_AFTER;
}

/* Corrected rows of one view, each with its repeated ends. */
typedef struct hal_corrected {
  const float *pixels;
  int32_t columns; /* without those ends */
  hal_range rows;
} hal_corrected;

/* Lagrange's weights for the nodes -2 to 3, at `f` in [0, 1]. */
HAL_INLINE void cone_hal_resampling_taps(float f, float taps[HAL_RESAMPLING_TAPS]) {
  const float outer = (f + 2) * (f - 3), middle = (f + 1) * (f - 2), inner = f * (f - 1);
  taps[0] = middle * inner * (f - 3) * (-1.0F / 120);
  taps[1] = outer * inner * (f - 2) * (1.0F / 24);
  taps[2] = outer * middle * (f - 1) * (-1.0F / 12);
  taps[3] = outer * middle * f * (1.0F / 12);
  taps[4] = outer * inner * (f + 1) * (-1.0F / 24);
  taps[5] = middle * inner * (f + 2) * (1.0F / 120);
}

/* Holds `place` within [low, high] and splits it into a pixel and taps. NaN gives `low`. */
HAL_INLINE int32_t cone_hal_place_taps(double place, int32_t low, int32_t high, float *taps) {
  const double inside = place > low ? (place < high ? place : high) : low;
  const int32_t pixel = (int32_t)inside;
  cone_hal_resampling_taps((float)(inside - pixel), taps);
  return pixel;
}

HAL_INLINE float cone_hal_interpolate(const hal_corrected *view, double column, double row) {
  const hal_range rows = view->rows;
  const int64_t pitch = cone_hal_corrected_pitch(view->columns);
  float across[HAL_RESAMPLING_LANES] = {0}, down[HAL_RESAMPLING_TAPS];
  float sums[HAL_RESAMPLING_LANES] = {0};
  const int32_t i = cone_hal_place_taps(column, 0, view->columns - 1, across);
  const int32_t j = cone_hal_place_taps(row, rows.first, rows.first + rows.count - 1, down);
  for (int32_t tap = 0; tap < HAL_RESAMPLING_TAPS; ++tap) {
    const int32_t line = cone_hal_clamp(j + tap - HAL_RESAMPLING_BEFORE - rows.first, rows.count);
    const float *pixels = view->pixels + line * pitch + i;
    for (int32_t lane = 0; lane < HAL_RESAMPLING_LANES; ++lane) {
      sums[lane] += down[tap] * pixels[lane];
    }
  }
  float sum = 0;
  for (int32_t lane = 0; lane < HAL_RESAMPLING_TAPS; ++lane) {
    sum += across[lane] * sums[lane];
  }
  return sum;
}

/* The runs that some rows meet. Runs are anchored to the whole detector, so that a band does not
 * change rounding. */
HAL_INLINE hal_range cone_hal_resampling_runs(hal_range rows) {
  const int32_t first = rows.first / HAL_RESAMPLING_RUN;
  const hal_range runs = {first, (rows.first + rows.count - 1) / HAL_RESAMPLING_RUN - first + 1};
  return runs;
}

/* Makes one run of column i, as far as it is in `rows`. `band` is packed, with `columns` a row. */
HAL_INLINE void cone_hal_resample_run(const hal_resampling_map *map, const hal_corrected *view,
                                      int32_t i, int32_t run, hal_range rows, int32_t columns,
                                      float *band) {
  const int32_t first = run * HAL_RESAMPLING_RUN;
  double from[2], to[2];
  cone_hal_meet_detector(map, i, first, 1, from);
  cone_hal_meet_detector(map, i, first + HAL_RESAMPLING_RUN, 1, to);
  for (int32_t j = first > rows.first ? first : rows.first;
       j < first + HAL_RESAMPLING_RUN && j < rows.first + rows.count; ++j) {
    const double part = (j - first) * (1.0 / HAL_RESAMPLING_RUN);
    band[(int64_t)(j - rows.first) * columns + i] = cone_hal_interpolate(
        view, from[0] + part * (to[0] - from[0]), from[1] + part * (to[1] - from[1]));
  }
}

#endif
