/* The inner loops of hierarchical backprojection. All their weights are the same in every lane, or
 * linear in it, so they need only fixed permutes. */
#ifndef HAL_CPU_SIMD_HIERARCHICAL_TEMPLATE_H
#define HAL_CPU_SIMD_HIERARCHICAL_TEMPLATE_H

#include "hal/base.h"
#include "hal/cpu/hierarchical/work.h"
#include "hal/cpu/simd/backproject_template.h"

INLINE void splat_taps(const float *taps, floats weights[HAL_SPACE_TAPS]) {
#pragma GCC unroll 8
  for (int k = 0; k < HAL_SPACE_TAPS; ++k) {
    weights[k] = splat(taps[k]);
  }
}

/* The sum over k of weights[k] times the vector at from + k * pitch. */
INLINE floats apply_taps(const floats weights[HAL_SPACE_TAPS], const float *from, int64_t pitch) {
  floats sums[2] = {weights[0] * load(from), weights[1] * load(from + pitch)};
#pragma GCC unroll 8
  for (int k = 2; k < HAL_SPACE_TAPS; ++k) {
    sums[k % 2] = multiply_add(weights[k], load(from + k * pitch), sums[k % 2]);
  }
  return sums[0] + sums[1];
}

/* The vector that starts n lanes into `a`, and goes on into `b`. */
#define FROM_4(n) (n), (n) + 1, (n) + 2, (n) + 3
#define FROM_8(n) FROM_4(n), FROM_4((n) + 4)
#if LANES == 4
#define LANES_FROM FROM_4
#elif LANES == 8
#define LANES_FROM FROM_8
#else
#define LANES_FROM(n) FROM_8(n), FROM_8((n) + 8)
#endif
#ifdef __clang__
#define SHIFTED(a, b, n) __builtin_shufflevector(a, b, LANES_FROM(n))
#else
#define SHIFTED(a, b, n) __builtin_shuffle(a, b, (ints){LANES_FROM(n)})
#endif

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
  const int64_t first = cone_max(origin, 0), count = cone_min(right, view->width) - first;
  float *const lines = scratch, *const columns = scratch + LANES * pitch;
  const float *const pixels = view->pixels;
  const int64_t strip_pitch = view->strip_pitch;
  const float weight = (float)sight->weight;
  floats weights[HAL_SPACE_TAPS];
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
      const int64_t top = cone_min(cone_max(row, -CPU_ZERO_ROWS), view->rows.count) * CPU_STRIP;
      splat_taps(filters->space[1][steps & (HAL_PHASES - 1)], weights);
      for (int64_t u = first; u < first + count; u += LANES) {
        const int64_t at = top + cone_hal_cpu_column_offset(strip_pitch, u);
        __builtin_prefetch(next + at + CPU_STRIP * HAL_SPACE_TAPS / 2, 0, 2);
        store(lines + lane * pitch + u - origin,
              apply_taps(weights, pixels + at, CPU_STRIP) * weight);
      }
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
    const float *from = columns + (cone_hal_cpu_first_tap(steps, HAL_SPACE_TAPS) - origin) * height;
    splat_taps(filters->space[0][steps & (HAL_PHASES - 1)], weights);
    for (int64_t t = 0; t < height; t += LANES) {
      store(window + s * height + t, apply_taps(weights, from + t, height));
    }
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
 * So three rows, as they lie, hold both of its neighbours. It loads up to a vector past the window.
 */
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
    const float *a = window + line->at[lane] + row - 1, *b = a + height;
    floats t = multiply_add(lane_numbers(), splat(drift), splat(start - (float)row));
    floats next = multiply_add(load(a + z), left, load(b + z) * right);
    for (; z < end; z += LANES, t += step) {
      const floats before = next;
      next = multiply_add(load(a + z + LANES), left, load(b + z + LANES) * right);
      const floats middle = SHIFTED(before, next, 1), after = SHIFTED(before, next, 2);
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
