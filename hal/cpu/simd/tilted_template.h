/* The tilted path. A vector of voxels lies between two columns of the detector, or now and then
 * crosses the second and needs a third. At n voxels from the lowest, which has (u, v, w), exactly
 * w' = w + n dw, u' = u + n (du - u dw) / w' and v' = v + n (dv - v dw) / w', where du, dv and dw
 * are the matrix's steps along z. */
#ifndef HAL_CPU_SIMD_TILTED_TEMPLATE_H
#define HAL_CPU_SIMD_TILTED_TEMPLATE_H

#include "hal/cpu/simd/scene_template.h"

typedef struct tilted_vectors {
  row_starts starts;
  float t[CPU_TILE_X]; /* u, counted from the first of the columns */
  float w[CPU_TILE_X];
  float t_slope[CPU_TILE_X], v_slope[CPU_TILE_X];
  int32_t crosses[CPU_TILE_X];
} tilted_vectors;

INLINE void plan_tilted(const scene *s, int32_t y, int32_t z, tilted_vectors *vectors) {
  const cpu_footprint *f = &s->footprint;
  const float to_highest = (float)(LANES - 1 - 2 * f->lowest_lane);
  for (int32_t x = 0; x < s->width; x += LANES) {
    const floats xs = lesser(lane_numbers() + (float)x, splat((float)(s->width - 1)));
    const floats w = evaluate(f->w, xs, y, z + f->lowest_lane);
    const floats reciprocal = 1 / w;
    const floats u = evaluate(f->u, xs, y, z + f->lowest_lane) * reciprocal;
    const floats v = evaluate(f->v, xs, y, z + f->lowest_lane) * reciprocal;
    const floats t_slope = f->u[2] - u * f->w[2];
    const floats last_u = u + t_slope * to_highest / (w + to_highest * f->w[2]);
    const floats column = round_down(lesser(u, last_u));
    store_ints(vectors->crosses + x, greater(u, last_u) > column + 1);
    find_rows(s, v, column_offsets(s, column), x, &vectors->starts);
    store(vectors->t + x, u - column);
    store(vectors->w + x, w);
    store(vectors->t_slope + x, t_slope);
    store(vectors->v_slope + x, f->v[2] - v * f->w[2]);
  }
}

INLINE floats pick_loaded(const scene *s, const float *from, ints index, int split) {
  return split ? join_halves(pick(load(from + s->half_offsets[0]), index),
                             pick(load(from + s->half_offsets[1]), index))
               : pick(load(from), index);
}

INLINE floats sample_column(const scene *s, const float *first, const float *second,
                            const row_picks *rows, int split) {
  return interpolate(pick_loaded(s, first, rows->first, split),
                     pick_loaded(s, second, rows->second, split), rows->share);
}

/* Where each voxel of a vector falls. */
typedef struct tilted_places {
  floats t, q, weight;
} tilted_places;

INLINE tilted_places find_places(const scene *s, const tilted_vectors *vectors, int64_t x,
                                 int split) {
  const floats reciprocal =
      1 / multiply_add(s->from_lowest, splat(s->footprint.w[2]), splat(vectors->w[x]));
  const floats along = s->from_lowest * reciprocal;
  const floats rise =
      multiply_add(along, splat(vectors->v_slope[x]), splat(vectors->starts.fraction[x]));
  return (tilted_places){multiply_add(along, splat(vectors->t_slope[x]), splat(vectors->t[x])),
                         split ? multiply_add(rise, splat(0.5F), -s->lane_offsets) : rise * 0.5F,
                         reciprocal * reciprocal};
}

INLINE floats sample_tilted(const scene *s, const tilted_vectors *vectors, int64_t x,
                            const tilted_places *places, int split) {
  const int64_t pitch = s->layout.column_pitch;
  const row_picks rows = pick_rows(places->q);
  const float *const first = s->view + vectors->starts.first[x];
  const float *const second = s->view + vectors->starts.second[x];
  const floats left = sample_column(s, first, second, &rows, split);
  const floats right = sample_column(s, first + pitch, second + pitch, &rows, split);
  const floats values = interpolate(left, right, places->t);
  if (!vectors->crosses[x]) {
    return values;
  }
  const floats third = sample_column(s, first + 2 * pitch, second + 2 * pitch, &rows, split);
  return by_sign(places->t - 1, values, interpolate(right, third, places->t - 1));
}

INLINE void add_tilted(scene *s, int32_t y, float *sums, int split) {
  tilted_vectors line[TILE_VECTORS];
  for (int32_t k = s->first_vector; k < s->end_vector; ++k) {
    plan_tilted(s, y, k * LANES, &line[k]);
  }
  for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
    fetch_ahead(s);
    /* The division is begun one vector early, so that nothing waits for it. */
    tilted_places next = find_places(s, &line[k], 0, split);
    for (int64_t x = 0; x < s->width; ++x) {
      const tilted_places places = next;
      if (x + 1 < s->width) {
        next = find_places(s, &line[k], x + 1, split);
      }
      add_to_sums(sums + x * CPU_TILE_Z + k * LANES, sample_tilted(s, &line[k], x, &places, split),
                  places.weight);
    }
  }
}

#endif
