/* The transpose of FDK: of its backprojection, and then of the steps of hal_filter_setup from the
 * last to the first. C and CUDA share this arithmetic.
 *
 * Each step computes every pixel of its result as a sum of its own, so nothing is added atomically
 * and every run gives the same bits.
 */
#ifndef HAL_TRANSPOSE_H
#define HAL_TRANSPOSE_H

#include "hal/correct.h"
#include "hal/project.h"

typedef enum hal_transpose_step {
  HAL_SPLAT,   /* the voxels onto the filtered views */
  HAL_SMOOTH,  /* which is its own transpose */
  HAL_RAMP,    /* onto the rows with their padding */
  HAL_WEIGHT,  /* folds the padding back, and weights the raw columns */
  HAL_UNLEVEL, /* into the output */
  HAL_TRANSPOSE_STEPS
} hal_transpose_step;

/* Some views and some voxels. The fields that hal_filter_setup has too mean the same here. */
typedef struct hal_transposition {
  const hal_view *views; /* one for each view of `pixels` */
  const float *redundancy, *taper, *taps, *smoothing;
  int32_t columns, shift, padding, pivots[2], smoothing_radius;
  int32_t masked; /* nonzero: voxels outside `field` count as zero */
  hal_field field;

  hal_block voxels, pixels; /* the pixels are whole raw views */
  int32_t overwrite;        /* nonzero: the pixels hold garbage. Otherwise they are added to */
  /* The steps write to these in turn. Each has a row of columns + 2 * padding for every raw row. */
  float *scratch[2];
  hal_transpose_step step;
} hal_transposition;

HAL_INLINE int64_t cone_hal_transpose_pitch(const hal_transposition *job) {
  return job->columns + 2 * (int64_t)job->padding;
}

/* Column 0 of a row of what a step has written. */
HAL_INLINE float *cone_hal_transposed_row(const hal_transposition *job, int step, int32_t view,
                                          int32_t j) {
  return (step % 2 ? job->scratch[1] : job->scratch[0]) + job->padding +
         ((int64_t)view * job->pixels.size[1] + j) * cone_hal_transpose_pitch(job);
}

/* The columns that the job's step computes in each row. */
HAL_INLINE hal_range cone_hal_transposed_columns(const hal_transposition *job) {
  const int32_t padding = job->step == HAL_RAMP ? job->padding : 0;
  const hal_range range = {-padding, job->step <= HAL_RAMP ? job->columns + 2 * padding
                                                           : job->pixels.size[0]};
  return range;
}

/* The voxel with these indices in the block. */
HAL_INLINE float cone_hal_masked_voxel(const hal_transposition *job, int32_t x, int32_t y,
                                       int32_t z) {
  const hal_block *block = &job->voxels;
  return job->masked && !cone_hal_in_field(&job->field, block->first[0] + x, block->first[1] + y,
                                           block->first[2] + z)
             ? 0
             : block->data[x * block->stride[0] + y * block->stride[1] + z * block->stride[2]];
}

/* The voxels that take part of one pixel lie in a thin pyramid about its ray. At plane k across the
 * main axis, the ray is at start + k * slope on the two other axes. A voxel that is d from there
 * has w = depth[0] + k * depth[1] + deeper . d, and is (across . d) / w columns and (along . d) / w
 * rows from the pixel. No voxel beyond reach * |w of the ray| is within one pixel. */
typedef struct hal_pyramid {
  int32_t main;
  float start[2], slope[2], depth[2], deeper[2], across[2], along[2], reach[2];
} hal_pyramid;

HAL_INLINE hal_pyramid cone_hal_pyramid(const double matrix[12], const int32_t first[3], int32_t i,
                                        int32_t j) {
  double u[4], v[4], w[4];
  for (int n = 0; n < 4; ++n) {
    w[n] = matrix[8 + n];
    u[n] = matrix[n] - i * w[n];
    v[n] = matrix[4 + n] - j * w[n];
  }
  double ray[3];
  for (int n = 0; n < 3; ++n) {
    u[3] += u[n] * first[n], v[3] += v[n] * first[n], w[3] += w[n] * first[n];
    ray[n] = u[(n + 1) % 3] * v[(n + 2) % 3] - u[(n + 2) % 3] * v[(n + 1) % 3];
  }
  const int m = fabs(ray[2]) > fmax(fabs(ray[0]), fabs(ray[1])) ? 2 : fabs(ray[1]) > fabs(ray[0]);
  const int sides[2] = {(m + 1) % 3, (m + 2) % 3};
  double depth[2] = {w[3], w[m]}, reach[2], widening = 0;
  hal_pyramid p;
  p.main = m;
  for (int n = 0; n < 2; ++n) {
    const int own = sides[n], other = sides[1 - n];
    const double start = (n ? -1 : 1) * (u[other] * v[3] - v[other] * u[3]) / ray[m];
    const double slope = ray[own] / ray[m];
    depth[0] += w[own] * start;
    depth[1] += w[own] * slope;
    reach[n] = (fabs(u[other]) + fabs(v[other])) / fabs(ray[m]);
    widening += fabs(w[own]) * reach[n];
    p.start[n] = (float)start, p.slope[n] = (float)slope;
    p.deeper[n] = (float)w[own], p.across[n] = (float)u[own], p.along[n] = (float)v[own];
  }
  for (int n = 0; n < 2; ++n) {
    p.depth[n] = (float)depth[n];
    p.reach[n] = widening < 1 ? (float)(reach[n] / (1 - widening)) : INFINITY;
  }
  return p;
}

/* The sum of voxel * tent(its column - i) * tent(its row - j) / w^2. */
HAL_INLINE float cone_hal_splat(const hal_transposition *job, int32_t view, int32_t i, int32_t j) {
  const hal_pyramid p = cone_hal_pyramid(job->views[view].matrix, job->voxels.first, i, j);
  const int32_t *size = job->voxels.size;
  const int32_t planes = size[p.main];
  const float last[2] = {(float)size[(p.main + 1) % 3] - 1, (float)size[(p.main + 2) % 3] - 1};
  float sum = 0;
  for (int32_t k = 0; k < planes; ++k) {
    const float depth = p.depth[0] + (float)k * p.depth[1];
    float at[2];
    int32_t from[2], to[2];
    for (int n = 0; n < 2; ++n) {
      const float reach = p.reach[n] * fabsf(depth);
      at[n] = p.start[n] + (float)k * p.slope[n];
      from[n] = (int32_t)ceilf(fminf(fmaxf(at[n] - reach, 0), last[n] + 1));
      to[n] = (int32_t)floorf(fmaxf(fminf(at[n] + reach, last[n]), -1));
    }
    for (int32_t b = from[1]; b <= to[1]; ++b) {
      for (int32_t a = from[0]; a <= to[0]; ++a) {
        const float d[2] = {(float)a - at[0], (float)b - at[1]};
        const float inverse = 1 / (depth + p.deeper[0] * d[0] + p.deeper[1] * d[1]);
        const float column = 1 - fabsf((p.across[0] * d[0] + p.across[1] * d[1]) * inverse);
        const float row = 1 - fabsf((p.along[0] * d[0] + p.along[1] * d[1]) * inverse);
        if (column > 0 && row > 0) {
          const int32_t x = p.main == 0 ? k : p.main == 1 ? b : a;
          const int32_t y = p.main == 0 ? a : p.main == 1 ? k : b;
          const int32_t z = p.main == 0 ? b : p.main == 1 ? a : k;
          sum += column * row * inverse * inverse * cone_hal_masked_voxel(job, x, y, z);
        }
      }
    }
  }
  return sum;
}

/* The sum over n below `count` of taps[|n - at|] * values[n * stride], for |n - at| <= radius. */
HAL_INLINE float cone_hal_convolved(const float *values, int64_t stride, int32_t count,
                                    const float *taps, int32_t radius, int32_t at) {
  const int32_t end = at + radius < count ? at + radius + 1 : count;
  float sum = 0;
  for (int32_t n = at > radius ? at - radius : 0; n < end; ++n) {
    sum += taps[n > at ? n - at : at - n] * values[n * stride];
  }
  return sum;
}

/* Column i of a padded row, with what the padding owes it. */
HAL_INLINE float cone_hal_folded(const hal_transposition *job, const float *row, int32_t i) {
  float sum = row[i];
  for (int side = 0; side < 2; ++side) {
    const int32_t end = side ? job->columns - 1 : 0, outwards = side ? 1 : -1;
    const int32_t inside = (end - i) * outwards;
    if (inside >= 1 && inside <= job->padding) {
      sum -= job->taper[inside - 1] * row[end + inside * outwards];
    }
    for (int32_t d = 1; i == job->pivots[side] && d <= job->padding; ++d) {
      sum += 2 * job->taper[d - 1] * row[end + d * outwards];
    }
  }
  return sum;
}

HAL_INLINE float cone_hal_weighted(const hal_transposition *job, int32_t view, int32_t i,
                                   int32_t j) {
  const hal_view *own = &job->views[view];
  const int32_t columns = job->pixels.size[0];
  const float redundancy =
      job->redundancy
          ? cone_hal_redundancy(job->redundancy + (int64_t)own->redundancy_row * columns, columns,
                                cone_hal_column_map(own, job->pixels.size[1], j), i)
          : 1;
  return redundancy * cone_hal_view_weight(own, i, j) *
         cone_hal_folded(job, cone_hal_transposed_row(job, HAL_RAMP, view, j), job->shift + i);
}

/* What raw pixel (i, j) gets from the levelled pixels in some rows of one column. `inside` selects
 * those that lie on the detector, or the others. */
HAL_INLINE float cone_hal_owed(const hal_transposition *job, int32_t view, int32_t i, int32_t j,
                               int32_t column, int32_t first, int32_t end, int inside) {
  const int32_t columns = job->pixels.size[0], rows = job->pixels.size[1];
  float sum = 0;
  for (int32_t row = first > 0 ? first : 0; row < end && row < rows; ++row) {
    const hal_levelled from = cone_hal_levelled(&job->views[view], columns, rows, column, row);
    const int32_t beyond = inside ? j - from.row : i - from.column;
    if (from.inside == inside && (beyond == 0 || beyond == 1)) {
      sum += (beyond ? from.part : 1 - from.part) *
             cone_hal_transposed_row(job, HAL_WEIGHT, view, row)[column];
    }
  }
  return sum;
}

/* The first and the last row also stand in for the levelled pixels beyond them. */
HAL_INLINE float cone_hal_unlevelled(const hal_transposition *job, int32_t view, int32_t i,
                                     int32_t j) {
  const hal_view *own = &job->views[view];
  const int32_t columns = job->pixels.size[0], rows = job->pixels.size[1];
  const int32_t row = j - (int32_t)floorf(cone_hal_level_offset(own, i));
  float sum = cone_hal_owed(job, view, i, j, i, row - 1, row + 1, 1);
  if (own->level_slope == 0 || (j > 0 && j < rows - 1)) {
    return sum;
  }
  const float most =
      fmaxf(fabsf(cone_hal_level_offset(own, 0)), fabsf(cone_hal_level_offset(own, columns - 1)));
  const int32_t reach = (int32_t)fminf(fabsf(own->axis_drift) * most + 2, (float)columns);
  for (int32_t column = i > reach ? i - reach : 0; column <= i + reach && column < columns;
       ++column) {
    const int32_t offset = (int32_t)floorf(cone_hal_level_offset(own, column));
    sum += j == 0 ? cone_hal_owed(job, view, i, j, column, 0, -offset, 0) : 0;
    sum += j == rows - 1 ? cone_hal_owed(job, view, i, j, column, j - offset, rows, 0) : 0;
  }
  return sum;
}

/* One pixel of the job's step. */
HAL_INLINE void cone_hal_transpose_pixel(const hal_transposition *job, int32_t view, int32_t i,
                                         int32_t j) {
  const hal_block *pixels = &job->pixels;
  float *to = cone_hal_transposed_row(job, (int)job->step, view, j) + i;
  if (job->step == HAL_SPLAT) {
    *to = cone_hal_splat(job, view, i, j);
  } else if (job->step == HAL_SMOOTH) {
    const float *column = cone_hal_transposed_row(job, HAL_SPLAT, view, 0) + i;
    *to = cone_hal_convolved(column, cone_hal_transpose_pitch(job), pixels->size[1], job->smoothing,
                             job->smoothing_radius, j);
  } else if (job->step == HAL_RAMP) {
    *to = cone_hal_convolved(cone_hal_transposed_row(job, HAL_SMOOTH, view, j), 1, job->columns,
                             job->taps, job->columns + job->padding, i);
  } else if (job->step == HAL_WEIGHT) {
    *to = cone_hal_weighted(job, view, i, j);
  } else {
    to = pixels->data + i * pixels->stride[0] + j * pixels->stride[1] + view * pixels->stride[2];
    *to = (job->overwrite ? 0 : *to) + cone_hal_unlevelled(job, view, i, j);
  }
}

HAL_INLINE int64_t cone_hal_transpose_items(const hal_transposition *job) {
  return (int64_t)cone_hal_transposed_columns(job).count * job->pixels.size[1] *
         job->pixels.size[2];
}

/* The same, with the step's pixels numbered from 0. */
HAL_INLINE void cone_hal_transpose_item(const hal_transposition *job, int64_t item) {
  const hal_range columns = cone_hal_transposed_columns(job);
  const int64_t line = item / columns.count;
  cone_hal_transpose_pixel(job, (int32_t)(line / job->pixels.size[1]),
                           columns.first + (int32_t)(item % columns.count),
                           (int32_t)(line % job->pixels.size[1]));
}

#endif
