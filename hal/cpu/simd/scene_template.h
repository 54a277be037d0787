/* What the paths of backprojection share.
 *
 * A vector holds voxels that follow each other along z. Let j be the row just below the lowest of
 * them, and q = (v - j) / 2. Row j starts a load from one plane of the store and row j + 1 a load
 * from the other. A voxel lies between element round(q) of the first and element floor(q) of the
 * second, whose share is 2 |q - round(q)|. So only the general path needs a gather.
 */
#ifndef HAL_CPU_SIMD_SCENE_TEMPLATE_H
#define HAL_CPU_SIMD_SCENE_TEMPLATE_H

#include "hal/cpu/simd/kernels.h"
#include "hal/cpu/simd/vector_template.h"

enum { TILE_VECTORS = CPU_TILE_Z / LANES };

/* Adding this to a small float rounds it, and leaves the integer in the lowest bits. */
#define ROUNDER 12582912.0F

/* All that is the same for the whole tile. */
typedef struct scene {
  const float *view;
  cpu_window next; /* what is left to ask the cache for */
  cpu_layout layout;
  cpu_footprint footprint;
  int32_t width, height;            /* voxels along x and y */
  int32_t first_vector, end_vector; /* along z */
  floats from_lowest;               /* each lane's distance from the lowest, along z */
  floats lane_offsets;              /* the offset of each lane's part */
} scene;

/* Where the loads for one vector of each column start, and v - j of its lowest voxel. */
typedef struct row_starts {
  int32_t first[CPU_TILE_X], second[CPU_TILE_X];
  float fraction[CPU_TILE_X];
} row_starts;

typedef struct row_picks {
  ints first, second;
  floats share; /* of the second */
} row_picks;

/* Asks for one more plane of the next view. A little at a time keeps the requests from stalling. */
INLINE void fetch_ahead(scene *s) {
  if (s->next.planes > 0) {
    for (int32_t k = 0; k < s->next.length; k += CPU_MOST_LANES) {
      __builtin_prefetch(s->next.first + k, 0, 2);
    }
    s->next.first += s->layout.plane_pitch;
    --s->next.planes;
  }
}

INLINE floats evaluate(const float row[4], floats x, int32_t y, int32_t z) {
  return multiply_add(x, splat(row[0]), splat(row[1] * (float)y + row[2] * (float)z + row[3]));
}

/* The offset of a column that is counted from the footprint's. If it is clamped, it is zero, and so
 * are the two after it. */
INLINE ints column_offsets(const scene *s, floats column) {
  const floats clamped =
      clamp(column + (float)s->footprint.column, -CPU_SIDE_COLUMNS, (float)s->layout.columns);
  return to_ints(clamped) * s->layout.column_pitch;
}

/* Likewise for a row and the next, and all that is loaded from there. */
INLINE void row_offsets(const scene *s, floats row, ints *first, ints *second) {
  const ints j =
      to_ints(clamp(row + (float)s->footprint.row, -2 * CPU_PLANE_MARGIN, (float)s->layout.rows));
  *first = (j >> 1) + (j & 1) * s->layout.plane_pitch;
  *second = j + s->layout.plane_pitch - *first;
}

INLINE void find_rows(const scene *s, floats v, ints column_offset, int32_t x, row_starts *starts) {
  const floats row = round_down(v);
  ints first;
  ints second;
  row_offsets(s, row, &first, &second);
  store_ints(starts->first + x, first + column_offset);
  store_ints(starts->second + x, second + column_offset);
  store(starts->fraction + x, v - row);
}

INLINE row_picks pick_rows(floats q) {
  const floats rounded = q + ROUNDER;
  const floats nearest = multiply_add(rounded, splat(-2), splat(2 * ROUNDER));
  return (row_picks){(ints)rounded, to_ints(q), absolute(multiply_add(q, splat(2), nearest))};
}

INLINE void add_to_sums(float *sums, floats values, floats weights) {
  store(sums, multiply_add(values, weights, load(sums)));
}

#endif
