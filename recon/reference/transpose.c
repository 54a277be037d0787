#include "recon/reference/transpose.h"

#include <stdlib.h>
#include <string.h>

#include "hal/correct.h"
#include "recon/geometry/redundancy.h"
#include "recon/geometry/weights.h"

static int64_t filtered_pixels(const cone_problem *problem) {
  return (int64_t)problem->columns * problem->acquisition.rows;
}

int64_t cone_reference_transpose_scratch(const cone_problem *problem) {
  return 2 * filtered_pixels(problem) + 3 * (int64_t)problem->columns;
}

/* The transpose of a bilinear sample at (i, j), with zeros outside the image. */
static void spread(double value, double i, double j, int32_t columns, int32_t rows, double *image) {
  for (int corner = 0; corner < 4 && i > -1 && i < columns && j > -1 && j < rows; ++corner) {
    const int32_t a = (int32_t)floor(i) + corner % 2, b = (int32_t)floor(j) + corner / 2;
    if (a >= 0 && a < columns && b >= 0 && b < rows) {
      image[(int64_t)b * columns + a] += (1 - fabs(i - a)) * (1 - fabs(j - b)) * value;
    }
  }
}

static void splat(const cone_problem *problem, const double m[12], const hal_block *voxels,
                  double *filtered) {
  const int32_t *size = voxels->size;
  for (int64_t place = 0; place < (int64_t)size[0] * size[1] * size[2]; ++place) {
    const int64_t index[3] = {place % size[0], place / size[0] % size[1],
                              place / size[0] / size[1]};
    double h[3] = {m[3], m[7], m[11]};
    int32_t voxel[3];
    const float *value = voxels->data;
    for (int n = 0; n < 3; ++n) {
      voxel[n] = voxels->first[n] + (int32_t)index[n];
      value += index[n] * voxels->stride[n];
      h[0] += m[n] * voxel[n], h[1] += m[4 + n] * voxel[n], h[2] += m[8 + n] * voxel[n];
    }
    if (h[2] != 0 && (!problem->settings.mask_field_of_view ||
                      cone_hal_in_field(&problem->field, voxel[0], voxel[1], voxel[2]))) {
      spread(*value / (h[2] * h[2]), h[0] / h[2], h[1] / h[2], problem->columns,
             problem->acquisition.rows, filtered);
    }
  }
}

/* Takes the filtered view back through the smoothing, the ramp and the padding, for row j. `x` is
 * column 0 of a row with room for the padding. */
static void unfilter_row(const cone_problem *problem, const double *filtered, int32_t j,
                         double *x) {
  const cone_ramp *ramp = &problem->ramp;
  const int32_t last = problem->columns - 1;
  memset(x - ramp->padding, 0, (size_t)(last + 1 + 2 * ramp->padding) * sizeof *x);
  for (int32_t i = 0; i <= last; ++i) {
    double ramped = 0;
    for (int32_t row = 0; row < problem->acquisition.rows; ++row) {
      if (abs(row - j) <= ramp->smoothing_radius) {
        ramped += ramp->smoothing[abs(row - j)] * filtered[(int64_t)row * problem->columns + i];
      }
    }
    for (int32_t m = -ramp->padding; m <= last + ramp->padding; ++m) {
      x[m] += ramp->taps[abs(i - m)] * ramped;
    }
  }
  for (int32_t d = 1; d <= ramp->padding; ++d) {
    const double before = ramp->taper[d - 1] * x[-d], after = ramp->taper[d - 1] * x[last + d];
    x[problem->pivots[0]] += 2 * before;
    x[d] -= before;
    x[problem->pivots[1]] += 2 * after;
    x[last - d] -= after;
  }
}

static double held(double value, int32_t count) {
  return fmin(fmax(value, 0), count - 1);
}

static double weight_of(const cone_acquisition *acquisition, const cone_aligned_view *view,
                        int32_t i, int32_t j) {
  const cone_cosine_weight w = cone_cosine_weight_of(acquisition, view);
  const double a = w.across[0] + w.across[1] * i + w.across[2] * j;
  const double b = w.along[0] + w.along[1] * i + w.along[2] * j;
  const cone_column_map map = cone_column_map_of(acquisition, view);
  const double d = j - (acquisition->rows - 1) / 2.0;
  const double column = held((i - map.shear * d) / (1 - map.convergence * d), acquisition->columns);
  const double left = cone_redundancy_weight(acquisition, view, (int32_t)floor(column));
  const double right = cone_redundancy_weight(acquisition, view, (int32_t)ceil(column));
  return (w.scale - w.slope * a) / sqrt(1 + a * a + b * b) *
         (left + (column - floor(column)) * (right - left));
}

const double *cone_reference_transpose(const cone_problem *problem, int64_t view,
                                       const hal_block *voxels, double *scratch) {
  const cone_acquisition *acquisition = &problem->acquisition;
  const hal_view *levelling = &problem->views[view];
  double *filtered = scratch, *raw = filtered + filtered_pixels(problem);
  double *x = raw + filtered_pixels(problem) + problem->columns;
  memset(scratch, 0, 2 * (size_t)filtered_pixels(problem) * sizeof *scratch);
  splat(problem, problem->views[view].matrix, voxels, filtered);
  for (int32_t j = 0; j < acquisition->rows; ++j) {
    unfilter_row(problem, filtered, j, x);
    for (int32_t i = 0; i < acquisition->columns; ++i) {
      const double wanted = j + levelling->level_slope * (i - (double)levelling->level_column);
      const double row = held(wanted, acquisition->rows);
      spread(x[problem->shift + i] * weight_of(acquisition, &acquisition->views[view], i, j),
             held(i - levelling->axis_drift * (wanted - row), acquisition->columns), row,
             acquisition->columns, acquisition->rows, raw);
    }
  }
  return raw;
}
