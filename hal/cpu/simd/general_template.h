/* The general path, which gathers each voxel's four pixels. Several vectors are located before any
 * is sampled, which lets the processor overlap their long chains of arithmetic. */
#ifndef HAL_CPU_SIMD_GENERAL_TEMPLATE_H
#define HAL_CPU_SIMD_GENERAL_TEMPLATE_H

#include "conebeam/image.h"
#include "hal/cpu/simd/scene_template.h"

/* A voxel nearer to the plane of the source than this gets nothing. */
#define LEAST_W 1e-6F
/* Pixels. Beyond any detector, yet safe to round. */
#define FAR_OUTSIDE (2.0F * CONE_MAX_DETECTOR_SIZE)

typedef struct located {
  int32_t first[LANES], second[LANES]; /* the two rows, in the left column */
  floats across, along;                /* the shares of the right column and the second row */
  floats weight;
} located;

INLINE floats evaluate_anywhere(const float row[4], floats x, floats y, floats z) {
  return multiply_add(
      x, splat(row[0]),
      multiply_add(y, splat(row[1]), multiply_add(z, splat(row[2]), splat(row[3]))));
}

INLINE void locate(const scene *s, floats x, floats y, floats z, located *place) {
  const cpu_footprint *f = &s->footprint;
  const floats w = evaluate_anywhere(f->w, x, y, z);
  const floats reciprocal = choose(absolute(w) > LEAST_W, 1 / w, splat(0));
  const floats u = clamp(evaluate_anywhere(f->u, x, y, z) * reciprocal, -FAR_OUTSIDE, FAR_OUTSIDE);
  const floats v = clamp(evaluate_anywhere(f->v, x, y, z) * reciprocal, -FAR_OUTSIDE, FAR_OUTSIDE);
  const floats column = round_down(u);
  const floats row = round_down(v);
  const ints left = column_offsets(s, column);
  ints first;
  ints second;
  row_offsets(s, row, &first, &second);
  store_ints(place->first, left + first);
  store_ints(place->second, left + second);
  place->across = u - column;
  place->along = v - row;
  place->weight = reciprocal * reciprocal;
}

INLINE void add_located(const scene *s, const located *place, float *sums) {
  const float *const left = s->view;
  const float *const right = left + s->layout.column_pitch;
  const floats first =
      interpolate(gather(left, place->first), gather(right, place->first), place->across);
  const floats second =
      interpolate(gather(left, place->second), gather(right, place->second), place->across);
  add_to_sums(sums, interpolate(first, second, place->along), place->weight);
}

INLINE void add_general(scene *s, int32_t y, float *sums) {
  for (int64_t x = 0; x < s->width; ++x) {
    fetch_ahead(s);
    located places[TILE_VECTORS];
    for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
      locate(s, splat((float)x), splat((float)y), lane_numbers() + (float)(k * LANES), &places[k]);
    }
    for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
      add_located(s, &places[k], sums + x * CPU_TILE_Z + k * LANES);
    }
  }
}

/* The same for a whole tile of a thin volume. */
INLINE void add_thin(const scene *s, const cpu_tile *tile) {
  for (int64_t z = tile->slices.first; z < tile->slices.first + tile->slices.count; ++z) {
    for (int64_t x = 0; x < s->width; x += LANES) {
      located places[CPU_TILE_Y];
      for (int64_t y = 0; y < tile->size[1]; ++y) {
        locate(s, lane_numbers() + (float)x, splat((float)y), splat((float)z), &places[y]);
      }
      for (int64_t y = 0; y < tile->size[1]; ++y) {
        add_located(s, &places[y], tile->sums + (y * CPU_TILE_Z + z) * CPU_TILE_X + x);
      }
    }
  }
}

#endif
