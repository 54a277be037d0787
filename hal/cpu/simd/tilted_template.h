/* The tilted and leaning paths. Let the middle of a run of voxels have (u, v, w), and let du, dv
 * and dw be the matrix's steps along z. At m voxels from there, with e = dw / w, exactly
 *
 *   w' = w (1 + m e),  u' = u + a (du - u dw) / w,  v' = v + a (dv - v dw) / w,  a = m / (1 + m e).
 *
 * The tilted path takes one e for the whole tile. The leaning path corrects that for each run, to
 * first order.
 *
 * Most runs lie between two columns of the detector. Those that cross one column or two are summed
 * in loops of their own.
 */
#ifndef HAL_CPU_SIMD_TILTED_TEMPLATE_H
#define HAL_CPU_SIMD_TILTED_TEMPLATE_H

#include "hal/cpu/simd/layer_template.h"

#define MIDDLE_OF_RUN ((RUN - 1) / 2.0F)

/* In place of a number of parts: all loads of a run are at fixed distances from one start. That
 * halves the planning of rows, and the work of finding the loads. */
enum { ONE_START = 0 };

typedef struct tilted_layer {
  layer_rows vectors[RUN_VECTORS];
  float t[LAYER_RUNS]; /* u, counted from the first of the columns */
  float t_slope[LAYER_RUNS], q_slope[LAYER_RUNS], weight[LAYER_RUNS], excess[LAYER_RUNS];
  run_set seen, crosses, crosses_twice;
} tilted_layer;

/* For each lane: a, and the square of w / w'. */
typedef struct foreshortening {
  floats along, weight;
} foreshortening;

/* `n` counts the voxels of a run from its first. `excess` is the run's e less the tile's. All that
 * does not depend on it is the same in every turn of a loop. */
INLINE foreshortening foreshorten(const scene *s, floats n, floats excess, int leaning) {
  const floats m = n - MIDDLE_OF_RUN;
  const floats reciprocal = 1 / multiply_add(m, splat(s->footprint.lean), splat(1));
  const floats along = m * reciprocal;
  const floats weight = reciprocal * reciprocal;
  return leaning ? (foreshortening){multiply_add(excess, -along * along, along),
                                    multiply_add(excess, -2 * along * weight, weight)}
                 : (foreshortening){along, weight};
}

INLINE floats evaluate_middle(const float row[4], floats x, floats y, int32_t z) {
  const floats at_z = splat(row[2] * ((float)z + MIDDLE_OF_RUN) + row[3]);
  return multiply_add(y, splat(row[1]), multiply_add(x, splat(row[0]), at_z));
}

/* The start is the first row's element, less the plane that the footprint's own row is in. */
INLINE void plan_one_start(const scene *s, floats q, floats lowest_q, ints column_offset,
                           int32_t at, tilted_layer *layer) {
  const cpu_footprint *f = &s->footprint;
  const floats element = round_down(lowest_q);
  const floats start =
      clamp(element + (float)(f->row >> 1), -CPU_PLANE_MARGIN, (float)(s->layout.rows >> 1));
  store_ints(layer->vectors[0].first + at, to_ints(start) + column_offset);
#pragma GCC unroll 2
  for (int k = 0; k < RUN_VECTORS; ++k) {
    store(layer->vectors[k].q + at, q - element - (float)f->vector_offsets[k]);
  }
}

/* Plans the runs from `at` on, which begin at the voxels (x, y, z). */
INLINE void plan_tilted_runs(const scene *s, floats x, floats y, int32_t z, int leaning, int parts,
                             int32_t at, tilted_layer *layer) {
  const cpu_footprint *f = &s->footprint;
  const floats reciprocal = 1 / evaluate_middle(f->w, x, y, z);
  const floats u = evaluate_middle(f->u, x, y, z) * reciprocal;
  const floats v = evaluate_middle(f->v, x, y, z) * reciprocal;
  const floats t_slope = multiply_add(u, splat(-f->w[2]), splat(f->u[2])) * reciprocal;
  const floats v_slope = multiply_add(v, splat(-f->w[2]), splat(f->v[2])) * reciprocal;
  const floats excess = multiply_add(reciprocal, splat(f->w[2]), splat(-f->lean));
  const floats ends[2] = {
      multiply_add(t_slope, foreshorten(s, splat(0), excess, leaning).along, u),
      multiply_add(t_slope, foreshorten(s, splat(RUN - 1), excess, leaning).along, u)};
  const floats column = round_down(lesser(ends[0], ends[1]));
  const floats on_detector = column + (float)f->column;
  const ints offset = column_offsets(s, column);
  if (parts == ONE_START) {
    const floats lowest =
        foreshorten(s, splat(f->lowest_lane ? RUN - 1 : 0), excess, leaning).along;
    plan_one_start(s, v * 0.5F, multiply_add(v_slope * 0.5F, lowest, v * 0.5F), offset, at, layer);
  }
#pragma GCC unroll 2
  for (int k = 0; k < RUN_VECTORS && parts != ONE_START; ++k) {
    const floats lowest =
        foreshorten(s, splat((float)(k * LANES + f->lowest_lane)), excess, leaning).along;
    plan_rows(s, v, round_down(multiply_add(v_slope, lowest, v)), offset, parts, at,
              &layer->vectors[k]);
  }
  store(layer->q_slope + at, v_slope * 0.5F);
  store(layer->t + at, u - column);
  store(layer->t_slope + at, t_slope);
  store(layer->weight + at, reciprocal * reciprocal);
  if (leaning) {
    store(layer->excess + at, excess);
  }
  const floats room = column + 1 - greater(ends[0], ends[1]);
  include_negative(&layer->crosses, at, room);
  include_negative(&layer->crosses_twice, at, room + 1);
  include_negative(&layer->seen, at,
                   between(on_detector, -0.5F - CPU_SIDE_COLUMNS, (float)s->layout.columns));
}

INLINE void plan_tilted(const scene *s, int32_t z, int leaning, int parts, tilted_layer *layer) {
  layer->seen = layer->crosses = layer->crosses_twice = (run_set){0};
  for (int32_t x = 0; x < s->width; x += LANES) {
    const floats xs = lesser(lane_numbers() + (float)x, splat((float)(s->width - 1)));
    floats ys = splat(0);
    for (int32_t at = x; at < s->height * CPU_TILE_X; at += CPU_TILE_X, ys += 1) {
      plan_tilted_runs(s, xs, ys, z, leaning, parts, at, layer);
    }
  }
}

/* Each voxel's two rows in one column. */
typedef struct row_pair {
  floats first, second;
} row_pair;

/* What finds the loads of one vector. */
typedef struct vector_loads {
  const layer_rows *rows;
  int64_t at;
  const float *start; /* with ONE_START: of the first rows, in the first column */
} vector_loads;

INLINE vector_loads find_loads(const scene *s, const tilted_layer *layer, int64_t at, int64_t k,
                               int parts) {
  const int64_t plane = (s->footprint.row & 1) * (int64_t)s->layout.plane_pitch;
  const float *const origin = s->view + plane + s->footprint.vector_offsets[k];
  return (vector_loads){&layer->vectors[k], at,
                        parts == ONE_START ? in_register(origin + layer->vectors[0].first[at])
                                           : NULL};
}

INLINE row_pair pick_column(const scene *s, const vector_loads *from, int64_t column,
                            const row_picks *picks, int parts) {
  const int64_t across = column * s->layout.column_pitch, pitch = s->layout.plane_pitch;
  if (parts == ONE_START) {
    const int64_t to_second = s->footprint.row & 1 ? 1 - pitch : pitch;
    return (row_pair){pick(load(from->start + across), picks->first),
                      pick(load(from->start + (across + to_second)), picks->second)};
  }
  const float *const view = s->view + across;
  const layer_rows *rows = from->rows;
  const int64_t at = from->at;
  return (row_pair){pick_parts(view + rows->first[at], rows, at, picks->first, parts),
                    pick_parts(view + rows->second[at], rows, at, picks->second, parts)};
}

/* A voxel lies between an even column and an odd one, counted from the run's first. At each
 * crossing, a later column takes the place of one of them. */
INLINE floats sample_tilted(const scene *s, const vector_loads *from, floats q, floats t,
                            int crossings, int parts) {
  const row_picks picks = pick_rows(parts > 1 ? q - s->lane_offsets : q);
  row_pair sides[2] = {pick_column(s, from, 0, &picks, parts),
                       pick_column(s, from, 1, &picks, parts)};
#pragma GCC unroll 2
  for (int crossed = 1; crossed <= crossings; ++crossed) {
    const row_pair next = pick_column(s, from, crossed + 1, &picks, parts);
    row_pair *const side = &sides[(crossed + 1) % 2];
    side->first = by_sign(t - (float)crossed, side->first, next.first);
    side->second = by_sign(t - (float)crossed, side->second, next.second);
  }
  const floats even = interpolate(sides[0].first, sides[0].second, picks.share);
  const floats odd = interpolate(sides[1].first, sides[1].second, picks.share);
  if (crossings == 1) {
    return interpolate(odd, even, absolute(t - 1));
  }
  return interpolate(even, odd, crossings ? lesser(t, absolute(t - 2)) : t);
}

INLINE uint64_t runs_crossing(const scene *s, const tilted_layer *layer, int crossings,
                              int64_t word) {
  const uint64_t some = layer->crosses.words[word];
  const uint64_t two = layer->crosses_twice.words[word];
  const uint64_t by_crossings[CPU_MOST_CROSSINGS + 1] = {~some, some & ~two, two};
  return by_crossings[crossings] & layer->seen.words[word] & within_width(s);
}

INLINE void add_crossing(scene *s, line_cursor *line, const tilted_layer *layer, int crossings,
                         int leaning, int parts, float *sums) {
  for (int64_t word = 0; word < LAYER_WORDS; ++word) {
    for (uint64_t left = runs_crossing(s, layer, crossings, word); left; left &= left - 1) {
      const int64_t at = first_run(word, left);
      fetch_line(s, line);
      const floats q_slope = splat(layer->q_slope[at]);
      const floats t_slope = splat(layer->t_slope[at]);
      const floats t = splat(layer->t[at]);
      const floats excess = splat(leaning ? layer->excess[at] : 0);
      const floats weight = splat(layer->weight[at]);
#pragma GCC unroll 2
      for (int64_t k = 0; k < RUN_VECTORS; ++k) {
        const vector_loads from = find_loads(s, layer, at, k, parts);
        const foreshortening lanes =
            foreshorten(s, lane_numbers() + (float)(k * LANES), excess, leaning);
        const floats values =
            sample_tilted(s, &from, multiply_add(lanes.along, q_slope, splat(from.rows->q[at])),
                          multiply_add(lanes.along, t_slope, t), crossings, parts);
        add_to_sums(sums + at * CPU_TILE_Z + k * LANES, values, lanes.weight * weight);
      }
    }
  }
}

INLINE void add_tilted_in_parts(scene *s, float *sums, int leaning, int parts) {
  tilted_layer layer;
  line_cursor line = first_line(s);
  for (int32_t z = s->first_vector * LANES / RUN * RUN; z < s->end_vector * LANES; z += RUN) {
    plan_tilted(s, z, leaning, parts, &layer);
    add_crossing(s, &line, &layer, 0, leaning, parts, sums + z);
    add_crossing(s, &line, &layer, 1, leaning, parts, sums + z);
    add_crossing(s, &line, &layer, 2, leaning, parts, sums + z);
  }
}

/* With more than two parts the loads take the time, so those are left to the leaning path. */
APART void add_tilted(scene s, float *sums) {
  if (RUN_VECTORS > 1 && s.footprint.has_one_start) {
    add_tilted_in_parts(&s, sums, 0, ONE_START);
  } else if (s.footprint.parts == 1) {
    add_tilted_in_parts(&s, sums, 0, 1);
  } else {
    add_tilted_in_parts(&s, sums, 0, 2);
  }
}

APART void add_leaning(scene s, float *sums) {
  if (RUN_VECTORS > 1 && s.footprint.has_one_start) {
    add_tilted_in_parts(&s, sums, 1, ONE_START);
  } else if (s.footprint.parts == 1) {
    add_tilted_in_parts(&s, sums, 1, 1);
  } else if (s.footprint.parts == 2) {
    add_tilted_in_parts(&s, sums, 1, 2);
  } else if (LANES > 4) {
    add_tilted_in_parts(&s, sums, 1, 4);
  }
}

#endif
