/* What the CPU's hierarchical stage hands to its inner loops. Distances are in floats. */
#ifndef HAL_CPU_HIERARCHICAL_WORK_H
#define HAL_CPU_HIERARCHICAL_WORK_H

#include "hal/hierarchy.h"

enum {
  CPU_STRIP = 16,   /* columns of a rectified view that are stored together */
  CPU_LAYER = 128,  /* the most slices that are summed at once */
  CPU_GROUP = 8,    /* the most windows that are spread, or coarse views that are added, at once */
  CPU_ZERO_ROWS = 8 /* before and after the rows of a rectified view */
};

/* A position in 1 / HAL_PHASES of a sample, from which cone_hal_cpu_first_tap and the phase follow.
 */
static inline int64_t cone_hal_cpu_steps(double x) {
  const int64_t bias = (int64_t)1 << 26; /* so that the conversion rounds down */
  return (int64_t)(x * HAL_PHASES + ((double)bias + 0.5)) - bias;
}

static inline int64_t cone_hal_cpu_first_tap(int64_t steps, int taps) {
  return (steps >> HAL_PHASE_BITS) - taps / 2 + 1;
}

/* The band of one rectified view, as strips that are one cache line wide. A window then lies on a
 * few pages, and is read in order. */
typedef struct cpu_rectified {
  float *pixels; /* indexed (column of the strip, row, strip); at row rows.first */
  int32_t width; /* whole strips; the columns beyond the view's own are zero */
  int32_t strip_pitch;
  hal_range rows;
} cpu_rectified;

/* Where a column is in the first row. */
static inline int64_t cone_hal_cpu_column_offset(int64_t strip_pitch, int64_t column) {
  return (int64_t)((uint64_t)column / CPU_STRIP) * strip_pitch + (column & (CPU_STRIP - 1));
}

/* The windows of one block and layer. Each is indexed (row, sample). */
typedef struct cpu_windows {
  int32_t width;
  int32_t height;      /* whole vectors */
  int32_t first_slice; /* that row 0 is for */
} cpu_windows;

/* Floats of scratch for resampling a window: a few rows of the view, and all of them transposed. */
static inline int64_t cone_hal_cpu_resampled_columns(int32_t width) {
  return (int64_t)HAL_MOST_STEP * width + 48;
}

/* Some slices of some columns of a block, indexed (z, x, y). */
typedef struct cpu_block {
  float *sums;
  int32_t side;
  int32_t size[2];  /* cut to the volume */
  hal_range slices; /* whole vectors */
  int32_t run;      /* slices within which a column drifts by at most one row; whole vectors */
  double curvature, slope;
} cpu_block;

#endif
