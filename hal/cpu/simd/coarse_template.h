/* The coarse path: an upright detector, and slices of many rows. It blends two columns before it
 * picks the rows, as the upright path does. */
#ifndef HAL_CPU_SIMD_COARSE_TEMPLATE_H
#define HAL_CPU_SIMD_COARSE_TEMPLATE_H

#include "hal/cpu/simd/layer_template.h"

/* What is the same in every layer. */
typedef struct coarse_runs {
  int32_t near[LAYER_RUNS], far[LAYER_RUNS]; /* `far` is counted from `near` */
  float ratio[LAYER_RUNS], weight[LAYER_RUNS], q_slope[LAYER_RUNS];
  float v[LAYER_RUNS]; /* of the lowest voxel of the tile's first vector */
  run_set seen;
} coarse_runs;

/* These are constants wherever the functions below are inlined. tile.h has their meanings. */
typedef struct coarse_kind {
  int parts, is_inside, is_in_halves;
} coarse_kind;

INLINE void plan_coarse_runs(const scene *s, coarse_runs *runs) {
  const cpu_footprint *f = &s->footprint;
  const int32_t pitch = s->layout.column_pitch;
  runs->seen = (run_set){0};
  for (int32_t y = 0; y < s->height; ++y) {
    for (int32_t x = 0; x < s->width; x += LANES) {
      const int32_t at = y * CPU_TILE_X + x;
      const floats xs = lesser(lane_numbers() + (float)x, splat((float)(s->width - 1)));
      const floats reciprocal = 1 / evaluate(f->w, xs, y, 0);
      const floats u = evaluate(f->u, xs, y, 0) * reciprocal;
      const floats column = round_down(u + 0.5F);
      const floats t = absolute(u - column);
      store_ints(runs->near + at, column_offsets(s, column));
      store_ints(runs->far + at, pitch - ((u < column) & 2 * pitch));
      store(runs->ratio + at, t / (1 - t));
      store(runs->weight + at, (1 - t) * reciprocal * reciprocal);
      store(runs->v + at, evaluate(f->v, xs, y, f->lowest_lane) * reciprocal);
      store(runs->q_slope + at, f->v[2] / 2 * reciprocal);
      include_negative(&runs->seen, at,
                       between(u, (float)(-1 - f->column), (float)(s->layout.columns - f->column)));
    }
  }
}

INLINE void plan_coarse_rows(const scene *s, const coarse_runs *runs, int32_t z, int parts,
                             layer_rows *rows) {
  for (int32_t y = 0; y < s->height; ++y) {
    for (int32_t at = y * CPU_TILE_X; at < y * CPU_TILE_X + s->width; at += LANES) {
      const floats v =
          multiply_add(load(runs->q_slope + at), splat((float)(2 * z)), load(runs->v + at));
      plan_rows(s, v, round_down(v), load_ints(runs->near + at), parts, at, rows);
    }
  }
}

/* Adds the voxels of one part to those that have been picked. */
INLINE floats pick_part(floats picked, floats rows, ints index, int part, coarse_kind kind) {
#ifdef PICKS_IN_HALVES
  if (kind.is_in_halves) {
    return pick_in_halves(picked, rows, index, part);
  }
#endif
  return part ? join(picked, pick(rows, index), part * LANES / kind.parts) : pick(rows, index);
}

/* The plane is blended with that of another column, `far` floats on. */
INLINE floats pick_coarse(const scene *s, const float *plane, const layer_rows *rows, int64_t at,
                          ints index, floats ratio, int64_t far, coarse_kind kind) {
  const float *const near = in_register(plane), *const other = in_register(plane + far);
  floats picked = {0};
#pragma GCC unroll 8
  for (int part = 0; part < kind.parts; ++part) {
    const int64_t start = kind.parts == 1  ? 0
                          : kind.is_inside ? s->footprint.part_offsets[part]
                                           : rows->parts[part][at];
    const floats blended = multiply_add(load(other + start), ratio, load(near + start));
    picked = pick_part(picked, blended, index, part, kind);
  }
  return picked;
}

/* `order` has the lane of each voxel, if they are in halves. */
INLINE void add_coarse_run(const scene *s, const coarse_runs *runs, const layer_rows *vectors,
                           int64_t at, ints order, coarse_kind kind, float *sums) {
  const floats rises = multiply_add(s->from_lowest, splat(runs->q_slope[at]), -s->lane_offsets);
  const floats ratio = splat(runs->ratio[at]);
  const floats weight = splat(runs->weight[at]);
  const int64_t far = runs->far[at];
#pragma GCC unroll 2
  for (int64_t k = 0; k < RUN_VECTORS; ++k) {
    const layer_rows *rows = &vectors[k];
    const row_picks picks = pick_rows(rises + rows->q[at]);
    const floats values = interpolate(
        pick_coarse(s, s->view + rows->first[at], rows, at, picks.first, ratio, far, kind),
        pick_coarse(s, s->view + rows->second[at], rows, at, picks.second, ratio, far, kind),
        picks.share);
    add_to_sums(sums + k * LANES, kind.is_in_halves ? pick(values, order) : values, weight);
  }
}

/* Gives part n the lane n of each half. Returns the lane that each voxel then has. */
INLINE ints arrange_in_halves(scene *s) {
  float from_lowest[LANES], offsets[LANES];
  int32_t order[LANES];
  for (int32_t lane = 0; lane < LANES; ++lane) {
    const int32_t part = lane % (LANES / 2), distance = 2 * part + lane / (LANES / 2);
    const int32_t voxel = s->footprint.lowest_lane ? LANES - 1 - distance : distance;
    from_lowest[lane] = (float)(voxel - s->footprint.lowest_lane);
    offsets[lane] = (float)s->footprint.part_offsets[part];
    order[voxel] = lane;
  }
  s->from_lowest = load(from_lowest);
  s->lane_offsets = load(offsets);
  return load_ints(order);
}

INLINE void add_coarse_of_kind(scene *s, float *sums, coarse_kind kind) {
  coarse_runs runs;
  layer_rows vectors[RUN_VECTORS];
  line_cursor line = first_line(s);
  const ints order = kind.is_in_halves ? arrange_in_halves(s) : (ints){0};
  plan_coarse_runs(s, &runs);
  for (int32_t z = s->first_vector * LANES / RUN * RUN; z < s->end_vector * LANES; z += RUN) {
    for (int32_t k = 0; k < RUN_VECTORS; ++k) {
      plan_coarse_rows(s, &runs, z + k * LANES, kind.is_inside ? 1 : kind.parts, &vectors[k]);
    }
    for (int64_t word = 0; word < LAYER_WORDS; ++word) {
      for (uint64_t left = runs.seen.words[word] & within_width(s); left; left &= left - 1) {
        const int64_t at = first_run(word, left);
        /* A window here has more lines than the tile has runs. */
        fetch_line(s, &line);
        fetch_line(s, &line);
        add_coarse_run(s, &runs, vectors, at, order, kind, sums + at * CPU_TILE_Z + z);
      }
    }
  }
}

/* Inside the band only the first load of a vector is planned. The result has the same bits. */
INLINE void add_coarse_in_parts(scene *s, float *sums, int parts, int is_in_halves) {
  if (parts > 2 && s->footprint.is_inside) {
    add_coarse_of_kind(s, sums, (coarse_kind){parts, 1, is_in_halves});
  } else {
    add_coarse_of_kind(s, sums, (coarse_kind){parts, 0, is_in_halves});
  }
}

APART void add_coarse(scene s, float *sums) {
#ifdef PICKS_IN_HALVES
  if (s.footprint.is_in_halves) {
    add_coarse_in_parts(&s, sums, LANES / 2, 1);
    return;
  }
#endif
  if (s.footprint.parts == 1) {
    add_coarse_in_parts(&s, sums, 1, 0);
  } else if (s.footprint.parts == LANES / 2) {
    add_coarse_in_parts(&s, sums, LANES / 2, 0);
  } else if (LANES > 4 && s.footprint.parts == 2) {
    add_coarse_in_parts(&s, sums, 2, 0);
  } else if (LANES > 8) {
    add_coarse_in_parts(&s, sums, 4, 0);
  }
}

#endif
