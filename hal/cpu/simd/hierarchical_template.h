/* The inner loops of hierarchical backprojection. All their weights are the same in every lane, or
 * linear in it, so they need no permutes but for one transposition. */
#ifndef HAL_CPU_SIMD_HIERARCHICAL_TEMPLATE_H
#define HAL_CPU_SIMD_HIERARCHICAL_TEMPLATE_H

#include "hal/base.h"
#include "hal/cpu/hierarchical/work.h"
#include "hal/cpu/simd/backproject_template.h"

/* to[n] = sum over k of taps[k] * from[k * pitch + n], for whole vectors. */
INLINE void filter_lines(const float *from, int64_t pitch, const float *taps, float weight,
                         int64_t count, float *to) {
  floats weights[HAL_SPACE_TAPS];
#pragma GCC unroll 8
  for (int k = 0; k < HAL_SPACE_TAPS; ++k) {
    weights[k] = splat(taps[k]);
  }
  for (int64_t n = 0; n < count; n += LANES) {
    floats sum = weights[0] * load(from + n);
#pragma GCC unroll 8
    for (int k = 1; k < HAL_SPACE_TAPS; ++k) {
      sum = multiply_add(weights[k], load(from + k * pitch + n), sum);
    }
    store(to + n, sum * weight);
  }
}

/* First along the axis, with vectors along the view's rows. Then across it, after a transposition,
 * with vectors along the window's columns. `next` is where the following view has this one's
 * pixels, which is near where it will be read. */
static TARGET void resample_window(const cpu_rectified *view, const float *next,
                                   const hal_sight *sight, const hal_hierarchy_filters *filters,
                                   const cpu_windows *windows, float *scratch, float *window) {
  const int64_t height = windows->height, pitch = cone_hal_cpu_resampled_columns(windows->width);
  const int64_t left = cone_hal_cpu_first_tap(cone_hal_cpu_steps(sight->u), HAL_SPACE_TAPS);
  const int64_t right =
      HAL_SPACE_TAPS +
      cone_hal_cpu_first_tap(cone_hal_cpu_steps(sight->u + sight->du * (windows->width - 1)),
                             HAL_SPACE_TAPS);
  const int64_t origin = left & -(int64_t)LANES;
  const int64_t first = cone_max(origin, 0), count = cone_min(right, view->pitch) - first;
  float *const lines = scratch, *const columns = scratch + LANES * pitch;
  if (count <= 0) {
    memset(window, 0, (size_t)(windows->width * height) * sizeof *window);
    return;
  }
  if (count < right - origin) {
    memset(lines, 0, (size_t)(LANES * pitch) * sizeof *lines);
  }
  for (int32_t t = 0; t < height; t += LANES) {
    for (int32_t lane = 0; lane < LANES; ++lane) {
      const int64_t steps =
          cone_hal_cpu_steps(sight->v + sight->dv * (windows->first_slice + t + lane));
      const int64_t row = cone_hal_cpu_first_tap(steps, HAL_SPACE_TAPS) - view->rows.first;
      const int64_t at =
          cone_min(cone_max(row, -CPU_ZERO_ROWS), view->rows.count) * view->pitch + first;
      for (int64_t n = 0; n < count; n += CPU_MOST_LANES) {
        __builtin_prefetch(next + at + (int64_t)view->pitch * (HAL_SPACE_TAPS / 2) + n, 0, 2);
      }
      filter_lines(view->pixels + at, view->pitch, filters->space[1][steps & (HAL_PHASES - 1)],
                   (float)sight->weight, count, lines + lane * pitch + first - origin);
    }
    for (int64_t u = (left - origin) & -4; u < right - origin; u += 4) {
      floats four[4];
      load_transposed(lines + u, pitch, four);
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {
        store(columns + (u + k) * height + t, four[k]);
      }
    }
  }
  for (int32_t s = 0; s < windows->width; ++s) {
    const int64_t steps = cone_hal_cpu_steps(sight->u + sight->du * s);
    filter_lines(columns + (cone_hal_cpu_first_tap(steps, HAL_SPACE_TAPS) - origin) * height,
                 height, filters->space[0][steps & (HAL_PHASES - 1)], 1, height,
                 window + s * height);
  }
}

/* coarse[j] += sum over g of shares[g][j] * window g. `size` is an even number of vectors. */
static TARGET void spread_windows(const float *windows, const float *const shares[CPU_GROUP],
                                  int32_t count, int64_t size,
                                  float *const coarse[HAL_ANGLE_TAPS]) {
  for (int64_t n = 0; n < size; n += 2 * (int64_t)LANES) {
    floats sums[HAL_ANGLE_TAPS][2];
#pragma GCC unroll 6
    for (int j = 0; j < HAL_ANGLE_TAPS; ++j) {
      sums[j][0] = load(coarse[j] + n);
      sums[j][1] = load(coarse[j] + n + LANES);
    }
    for (int64_t g = 0; g < count; ++g) {
      const floats first = load(windows + g * size + n);
      const floats second = load(windows + g * size + n + LANES);
#pragma GCC unroll 6
      for (int j = 0; j < HAL_ANGLE_TAPS; ++j) {
        sums[j][0] = multiply_add(splat(shares[g][j]), first, sums[j][0]);
        sums[j][1] = multiply_add(splat(shares[g][j]), second, sums[j][1]);
      }
    }
#pragma GCC unroll 6
    for (int j = 0; j < HAL_ANGLE_TAPS; ++j) {
      store(coarse[j] + n, sums[j][0]);
      store(coarse[j] + n + LANES, sums[j][1]);
    }
  }
}

/* How a vector of columns, side by side along x, meets a coarse view. */
typedef struct coarse_line {
  int32_t at[LANES];               /* the left one of its two samples, in the first slice's row */
  float left[LANES], right[LANES]; /* their weights */
  float offset[LANES],
      drift[LANES]; /* slice n of the block is offset + n drift rows from its own */
} coarse_line;

INLINE void plan_coarse(const cpu_block *block, const cpu_windows *windows,
                        const hal_coarse_view *view, int32_t x, int32_t y, coarse_line *line) {
  const float half = (float)(block->side - 1) / 2, dy = (float)y - half;
  const floats dx = lane_numbers() + ((float)x - half);
  const floats depth = dx * view->depth[0] + dy * view->depth[1];
  const floats m = 1 / (1 + depth * (float)block->curvature);
  const floats s = (dx * view->across[0] + dy * view->across[1]) * m +
                   (float)cone_hal_window_centre(block->side);
  const floats sample = round_down(s), right = (s - sample) * m * m;
  const float lean = (float)(block->slope - block->curvature * block->slices.first);
  store_ints(line->at,
             to_ints(sample) * windows->height + (block->slices.first - windows->first_slice));
  store(line->left, m * m - right);
  store(line->right, right);
  store(line->offset, depth * m * lean + (float)HAL_CENTRE_PHASE);
  store(line->drift, depth * m * (float)-block->curvature);
}

/* Within a run, every slice lies at most one row from the row that is nearest for the run's middle.
 * So three rows, loaded as they are, hold both of its neighbours. */
INLINE void add_coarse_column(const cpu_block *block, int64_t height, const float *window,
                              const coarse_line *line, int lane, float *sums) {
  enum { BIAS = 256 }; /* so that the conversion rounds down */

  const floats left = splat(line->left[lane]), right = splat(line->right[lane]);
  const float drift = line->drift[lane];
  const floats step = splat(drift * LANES);
  for (int32_t z = 0; z < block->slices.count;) {
    const int32_t end = (int32_t)cone_min(z + block->run, block->slices.count);
    const float start = line->offset[lane] + drift * (float)z;
    const int32_t row =
        (int32_t)(start + drift * 0.5F * (float)(end - z - 1) + (BIAS + 0.5F)) - BIAS;
    const float *a = window + line->at[lane] + row, *b = a + height;
    floats t = multiply_add(lane_numbers(), splat(drift), splat(start - (float)row));
    for (; z < end; z += LANES, t += step) {
      const floats before = multiply_add(load(a + z - 1), left, load(b + z - 1) * right);
      const floats middle = multiply_add(load(a + z), left, load(b + z) * right);
      const floats after = multiply_add(load(a + z + 1), left, load(b + z + 1) * right);
      store(sums + z,
            multiply_add(by_sign(t, before, after) - middle, absolute(t), middle + load(sums + z)));
    }
  }
}

static TARGET void add_coarse_views(const cpu_block *block, const cpu_windows *windows,
                                    const hal_coarse_view *views, float *const coarse[CPU_GROUP],
                                    int32_t count) {
  const cpu_block own = *block;
  coarse_line lines[CPU_GROUP];
  for (int32_t x = 0; x < own.size[0]; x += LANES) {
    const int64_t width = cone_min(own.size[0] - x, LANES);
    for (int32_t y = 0; y < own.size[1]; ++y) {
      float *const sums = own.sums + ((int64_t)y * own.side + x) * own.slices.count;
      for (int32_t g = 0; g < count; ++g) {
        plan_coarse(&own, windows, &views[g], x, y, &lines[g]);
      }
      for (int32_t g = 0; g < count; ++g) {
        for (int lane = 0; lane < width; ++lane) {
          add_coarse_column(&own, windows->height, coarse[g], &lines[g], lane,
                            sums + (int64_t)lane * own.slices.count);
        }
      }
    }
  }
}

/* Adds the block's sums to the slab. `corner` is its first column. */
static TARGET void write_block(const cpu_block *block, const int32_t corner[2],
                               const hal_slab *slab) {
  const int64_t depth = block->slices.count, offset = block->slices.first - slab->slices.first;
  const int64_t first = cone_max(-offset, 0), end = cone_min(slab->slices.count - offset, depth);
  for (int64_t z = first / 4 * 4; z < end; z += 4) {
    for (int64_t y = 0; y < block->size[1]; ++y) {
      for (int32_t x = 0; x < block->size[0]; x += LANES) {
        floats four[4];
        load_transposed(block->sums + (y * block->side + x) * depth + z, depth, four);
        for (int64_t slice = cone_max(z, first); slice < cone_min(z + 4, end); ++slice) {
          add_to_voxels(slab,
                        slab->data + (corner[0] + x) * slab->stride[0] +
                            (corner[1] + y) * slab->stride[1] + (offset + slice) * slab->stride[2],
                        slab->stride[0], block->size[0] - x, four[slice - z]);
        }
      }
    }
  }
}

#endif
