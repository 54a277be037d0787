/* What the coarse, tilted and leaning paths share. They take a layer of the tile at a time, in
 * which each column of voxels is one run of one or two vectors. First they plan all the runs, with
 * x in the lanes, and then they sum them in loops whose branches are predictable.
 *
 * Where a vector's rows are too many for one load, it is cut into equal parts that have a load
 * each.
 */
#ifndef HAL_CPU_SIMD_LAYER_TEMPLATE_H
#define HAL_CPU_SIMD_LAYER_TEMPLATE_H

#include <limits.h>

#include "hal/cpu/simd/scene_template.h"

enum {
  RUN = CPU_RUN(LANES),
  RUN_VECTORS = RUN / LANES,
  LAYER_RUNS = CPU_TILE_X * CPU_TILE_Y, /* they are numbered x + CPU_TILE_X y */
  WORD_BITS = 64,
  LAYER_WORDS = LAYER_RUNS / WORD_BITS
};

/* For one vector of each run. */
typedef struct layer_rows {
  int32_t first[LAYER_RUNS], second[LAYER_RUNS]; /* where the loads for rows j and j + 1 start */
  int32_t parts[LANES / 2][LAYER_RUNS];          /* to be added to those, if there are several */
  float q[LAYER_RUNS];                           /* of one voxel */
} layer_rows;

/* A bit for each run. */
typedef struct run_set {
  uint64_t words[LAYER_WORDS];
} run_set;

/* Sets the bits of the runs from `at` on to the signs of the lanes. The set began empty. */
INLINE void include_negative(run_set *set, uint32_t at, floats lanes) {
  const uint32_t bits = sign_bits(lanes);
  if (LANES >= CHAR_BIT) { /* These instruction sets are little-endian. */
    memcpy((char *)set->words + at / CHAR_BIT, &bits, LANES / CHAR_BIT);
  } else {
    set->words[at / WORD_BITS] |= (uint64_t)bits << at % WORD_BITS;
  }
}

/* Negative where low < a < high. */
INLINE floats between(floats a, float low, float high) {
  return (floats)((ints)(low - a) & (ints)(a - high));
}

/* The bits of any word whose x is in the tile. */
INLINE uint64_t within_width(const scene *s) {
  return ((UINT64_C(1) << s->width) - 1) * (UINT64_MAX / ((1U << CPU_TILE_X) - 1));
}

/* The run that the lowest of a word's bits stands for. */
INLINE int64_t first_run(int64_t word, uint64_t bits) {
  return word * WORD_BITS + (uint32_t)__builtin_ctzll(bits);
}

/* The next view's window is asked for a cache line at a time, between the runs. Requests that come
 * in bursts stall the processor. */
typedef struct line_cursor {
  const float *at, *end; /* in one plane */
  int64_t step;          /* 0 once all has been asked for */
} line_cursor;

INLINE line_cursor first_line(const scene *s) {
  return s->next.planes
             ? (line_cursor){s->next.first, s->next.first + s->next.length, CPU_MOST_LANES}
             : (line_cursor){s->view, s->view + 1, 0};
}

INLINE void fetch_line(scene *s, line_cursor *line) {
  __builtin_prefetch(line->at);
  line->at += line->step;
  if (__builtin_expect(line->at >= line->end, 0)) {
    s->next.first += s->layout.plane_pitch;
    --s->next.planes;
    *line = first_line(s);
  }
}

/* Plans the loads for vectors whose lowest voxels lie just above `row`, and notes q at `v`. Each
 * load is clamped on its own, so one that is beyond the band reads zeros. */
INLINE void plan_rows(const scene *s, floats v, floats row, ints column_offset, int parts,
                      int32_t at, layer_rows *rows) {
  store(rows->q + at, (v - row) * 0.5F);
  if (parts == 1) {
    ints first;
    ints second;
    row_offsets(s, row, &first, &second);
    store_ints(rows->first + at, first + column_offset);
    store_ints(rows->second + at, second + column_offset);
    return;
  }
  const ints j = to_ints(row) + s->footprint.row;
  const ints odd = -(j & 1);
  const int32_t pitch = s->layout.plane_pitch;
  const int32_t end = s->layout.rows / 2;
  store_ints(rows->first + at, column_offset + (odd & pitch));
  store_ints(rows->second + at, column_offset + pitch + (odd & (1 - pitch)));
#pragma GCC unroll 8
  for (int part = 0; part < parts; ++part) {
    const floats start = to_floats(j >> 1) + (float)s->footprint.part_offsets[part];
    store_ints(rows->parts[part] + at, to_ints(clamp(start, -CPU_PLANE_MARGIN, (float)end)));
  }
}

/* The same pointer, which the compiler must keep whole, so that loads from it need no addition. */
INLINE const float *in_register(const float *pointer) {
  __asm__("" : "+r"(pointer));
  return pointer;
}

INLINE floats pick_parts(const float *plane, const layer_rows *rows, int64_t at, ints index,
                         int parts) {
  floats picked = {0};
#pragma GCC unroll 8
  for (int part = 0; part < parts; ++part) {
    const floats values = pick(load(plane + (parts > 1 ? rows->parts[part][at] : 0)), index);
    picked = part ? join(picked, values, part * LANES / parts) : values;
  }
  return picked;
}

#endif
