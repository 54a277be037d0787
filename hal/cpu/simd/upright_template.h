/* The upright path. A whole column of voxels lies between the same two columns of the detector, so
 * these are blended before the rows are picked. With t <= 1/2 the distance from the nearer,
 * (1 - t) near + t far = (1 - t) (near + ratio far), and the factor joins the weight. */
#ifndef HAL_CPU_SIMD_UPRIGHT_TEMPLATE_H
#define HAL_CPU_SIMD_UPRIGHT_TEMPLATE_H

#include "hal/cpu/simd/scene_template.h"

typedef struct upright_line {
  int32_t near[CPU_TILE_X], far[CPU_TILE_X];
  float ratio[CPU_TILE_X];
  float weight[CPU_TILE_X]; /* 0 beside the detector */
  float step[CPU_TILE_X];   /* rows from one voxel to the next, rising or falling */
  row_starts starts[TILE_VECTORS];
} upright_line;

typedef struct upright_column {
  const float *near, *far;
  floats ratio, weight;
  floats rises;      /* for each lane, as its method needs them */
  int64_t halves[2]; /* the offsets of split loads */
} upright_column;

/* How the rows of a vector of voxels are taken from a plane. */
typedef enum method {
  ONE_LOAD, /* up to 2 rows a voxel */
  /* Just over 2, the n-th voxel from the lowest takes element n or n + 1, so nothing is picked. */
  SHIFTED_RISING,
  SHIFTED_FALLING,
  SPLIT_LOADS
} method;

INLINE void plan_upright(const scene *s, int32_t y, upright_line *line) {
  const cpu_footprint *f = &s->footprint;
  for (int32_t x = 0; x < s->width; x += LANES) {
    const floats xs = lesser(lane_numbers() + (float)x, splat((float)(s->width - 1)));
    const floats reciprocal = 1 / evaluate(f->w, xs, y, 0);
    const floats u = evaluate(f->u, xs, y, 0) * reciprocal;
    const floats column = round_down(u + 0.5F);
    const floats t = absolute(u - column);
    const ints near = column_offsets(s, column);
    const int32_t pitch = s->layout.column_pitch;
    store_ints(line->near + x, near);
    store_ints(line->far + x, near + pitch - ((u < column) & 2 * pitch));
    store(line->ratio + x, t / (1 - t));
    const ints seen = (u > (float)(-1 - f->column)) & (u < (float)(s->layout.columns - f->column));
    store(line->weight + x, choose(seen, (1 - t) * reciprocal * reciprocal, splat(0)));
    const floats v = evaluate(f->v, xs, y, f->lowest_lane) * reciprocal;
    const floats step = f->v[2] * reciprocal;
    store(line->step + x, absolute(step));
    floats z = splat((float)(s->first_vector * LANES));
    for (int32_t k = s->first_vector; k < s->end_vector; ++k, z += LANES) {
      find_rows(s, multiply_add(step, z, v), (ints){0}, x, &line->starts[k]);
    }
  }
}

INLINE floats load_blended(const upright_column *column, int64_t at) {
  return multiply_add(load(column->far + at), column->ratio, load(column->near + at));
}

INLINE floats pick_blended(const upright_column *column, int64_t at, ints index, method how) {
  return how == ONE_LOAD ? pick(load_blended(column, at), index)
                         : join_halves(pick(load_blended(column, at + column->halves[0]), index),
                                       pick(load_blended(column, at + column->halves[1]), index));
}

INLINE floats sample_upright(const upright_column *column, const row_starts *starts, int64_t x,
                             method how) {
  const int64_t first = starts->first[x];
  const int64_t second = starts->second[x];
  const floats fraction = splat(starts->fraction[x]);
  if (how == ONE_LOAD || how == SPLIT_LOADS) {
    const row_picks rows = pick_rows(multiply_add(fraction, splat(0.5F), column->rises));
    return interpolate(pick_blended(column, first, rows.first, how),
                       pick_blended(column, second, rows.second, how), rows.share);
  }
  const floats beyond = fraction + column->rises; /* v - j - 2 n, from 0 to 3 */
  const floats values = interpolate(
      by_sign(beyond - 1, load_blended(column, first), load_blended(column, first + 1)),
      by_sign(beyond - 2, load_blended(column, second), load_blended(column, second + 1)),
      lesser(beyond, absolute(beyond - 2)));
  return how == SHIFTED_RISING ? values : pick(values, to_ints(LANES - 1 - lane_numbers()));
}

INLINE void add_column(const scene *s, const upright_line *line, int64_t x, floats rises,
                       float *sums, method how) {
  upright_column column = {s->view + line->near[x],
                           s->view + line->far[x],
                           splat(line->ratio[x]),
                           splat(line->weight[x]),
                           rises,
                           {s->footprint.part_offsets[0], s->footprint.part_offsets[1]}};
  if (s->end_vector - s->first_vector == TILE_VECTORS) {
#pragma GCC unroll 8
    for (int64_t k = 0; k < TILE_VECTORS; ++k) {
      add_to_sums(sums + k * LANES, sample_upright(&column, &line->starts[k], x, how),
                  column.weight);
    }
    return;
  }
  for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
    add_to_sums(sums + k * LANES, sample_upright(&column, &line->starts[k], x, how), column.weight);
  }
}

INLINE void add_upright(scene *s, int32_t y, float *sums) {
  upright_line line;
  plan_upright(s, y, &line);
  const floats half_distances = absolute(s->from_lowest) * 0.5F;
  for (int64_t x = 0; x < s->width; ++x, sums += CPU_TILE_Z) {
    fetch_ahead(s);
    const float step = line.step[x];
    if (line.weight[x] == 0) {
      continue;
    }
    if (step <= 2) {
      add_column(s, &line, x, half_distances * step, sums, ONE_LOAD);
    } else if (step > 2 + 2.0F / (LANES - 1)) {
      add_column(s, &line, x, half_distances * step - s->lane_offsets, sums, SPLIT_LOADS);
    } else if (s->footprint.lowest_lane) {
      add_column(s, &line, x, lane_numbers() * (step - 2), sums, SHIFTED_FALLING);
    } else {
      add_column(s, &line, x, lane_numbers() * (step - 2), sums, SHIFTED_RISING);
    }
  }
}

#endif
