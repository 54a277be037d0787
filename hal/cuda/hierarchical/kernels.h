/* What the host and the hierarchical kernels agree on. All that they store is binary16. */
#ifndef HAL_CUDA_HIERARCHICAL_KERNELS_H
#define HAL_CUDA_HIERARCHICAL_KERNELS_H

#include <stdalign.h>
#include <stdint.h>

#include "hal/hierarchy.h"

enum {
  /* cone_hierarchical_rectify: a block makes this part of a view. */
  HAL_CUDA_RECTIFY_THREADS = 256,
  HAL_CUDA_RECTIFY_COLUMNS = 32,
  HAL_CUDA_RECTIFY_ROWS = 128,

  /* cone_hierarchical_resample: a warp makes this part of a block's coarse views. */
  HAL_CUDA_RESAMPLE_THREADS = 384,
  HAL_CUDA_RESAMPLE_SAMPLES = 48,
  HAL_CUDA_RESAMPLE_ROWS = 16,
  /* It reads this many columns and rows at once. So many zeros follow each side of a view. */
  HAL_CUDA_PATCH = 32,
  HAL_CUDA_CELL = 8, /* pixels along each side */

  /* cone_hierarchical_add: a block takes a tile of columns through a layer of slices. */
  HAL_CUDA_ADD_THREADS = 512,
  HAL_CUDA_ADD_SIDE = 16,
  HAL_CUDA_LAYER = 128,
  HAL_CUDA_TILE_PAIRS = 16, /* of samples, that a tile reads of a coarse view */
  HAL_CUDA_STAGE_VIEWS = 4, /* that it copies at once, or half as many in a small shared memory */
  HAL_CUDA_ADD_ENTRY_BYTES = 32,

  HAL_CUDA_PLACE_BITS = 16, /* after the point, in a position on a rectified view */
  HAL_CUDA_STEP_BITS = 22   /* and in a step */
};

/* The filters, with two binary16 taps in each word, the first in the low half. */
typedef struct hal_cuda_taps {
  alignas(16) uint32_t rectify[HAL_RECTIFY_TAPS / 2][HAL_PHASES]; /* taps 2 k and 2 k + 1 */
  uint32_t across[HAL_PHASES][HAL_SPACE_TAPS];                    /* taps 7 - k and (8 - k) % 8 */
  uint32_t along[HAL_PHASES][HAL_SPACE_TAPS];                     /* taps 7 - k and (9 - k) % 8 */
  uint32_t angle[HAL_PHASES][4];                                  /* taps 2 k and 2 k + 1 */
} hal_cuda_taps;

/* hal_sight in fixed point. `u` and `v` are those of the first tap of the layer's first sample,
 * with half a phase added, and `v` counts from the first rectified row. */
typedef struct hal_cuda_sight {
  alignas(16) int32_t u;
  int32_t v, du, dv;
  int32_t place; /* in 1 / HAL_PHASES of a coarse view */
  float weight;
} hal_cuda_sight;

/* Every cone_hierarchical_ kernel. */
typedef struct hal_cuda_hierarchical_parameters {
  hal_hierarchy hierarchy;
  const hal_cuda_taps *taps;
  const hal_upright_view *views; /* those of the batch */
  hal_filtered_batch batch;
  int32_t columns; /* of a filtered view */

  float *peak;      /* the greatest magnitude in the filtered batch */
  int32_t headroom; /* stored values are scaled to bring the peak just under 2^headroom */

  /* The rectified views, in the order of cone_hal_cuda_rectified_index */
  uint16_t *rectified;
  int32_t cells[2]; /* of a view with its zeros, across and down */

  /* A launch takes some blocks through one layer, which starts at a multiple of its height. */
  hal_range blocks;
  int32_t layer, apron;   /* row 0 of a coarse view is for slice layer - apron */
  hal_range row_tiles;    /* of HAL_CUDA_RESAMPLE_ROWS, that the slab needs */
  hal_cuda_sight *sights; /* indexed (view, block) */

  /* Indexed (coarse view, block). The first of a block is the first that its first view adds to. */
  hal_coarse_view *coarse_views;
  int32_t most_coarse;
  /* Indexed (row, pair of samples, coarse view, block), with a word for each pair. A tile reads up
   * to HAL_CUDA_TILE_PAIRS beyond either end, so every word of the buffer must be finite. */
  uint32_t *coarse;
  int32_t pitch;       /* words from one pair to the next; 2 more than whole row tiles */
  int32_t stage_views; /* coarse views that a tile copies at once */

  hal_slab slab;
} hal_cuda_hierarchical_parameters;

/* A view is stored as cells of 8 x 8 pixels, row by row. Within a cell the order is (column % 2,
 * row % 2, column / 2, row / 2), so that one load of a warp takes whole cache lines, and gives two
 * operands of a matrix product. `row` counts from the first rectified one. */
HAL_INLINE int64_t cone_hal_cuda_rectified_index(const hal_cuda_hierarchical_parameters *job,
                                                 int32_t view, int32_t column, int32_t row) {
  const int64_t cell = ((int64_t)view * job->cells[1] + (row >> 3)) * job->cells[0] + (column >> 3);
  const int32_t within = (row & 6) * 8 + (column & 6) * 2 + (row & 1) * 2 + (column & 1);
  return cell * HAL_CUDA_CELL * HAL_CUDA_CELL + within;
}

/* The power of two by which the stored values exceed the true ones. */
HAL_INLINE float cone_hal_cuda_hierarchical_scale(const hal_cuda_hierarchical_parameters *job) {
  const int widest_shift = 120;
  int exponent = 0;
  (void)frexpf(*job->peak, &exponent);
  const int shift = job->headroom - exponent;
  return ldexpf(1, shift > widest_shift ? widest_shift : shift);
}

/* The coarse views that a block gets from the batch. `first` counts from the angle 0. */
HAL_INLINE hal_range cone_hal_cuda_coarse_range(const hal_cuda_hierarchical_parameters *job,
                                                int32_t first_place, int32_t last_place) {
  const int32_t span = (last_place >> HAL_PHASE_BITS) - (first_place >> HAL_PHASE_BITS);
  const int32_t count = (span > 0 ? span : 0) + HAL_ANGLE_TAPS;
  const hal_range range = {(first_place >> HAL_PHASE_BITS) - HAL_ANGLE_TAPS / 2 + 1,
                           count < job->most_coarse ? count : job->most_coarse};
  return range;
}

/* A view's place from the first that the range has room for, and within that room. */
HAL_INLINE int32_t cone_hal_cuda_place_in(hal_range range, int32_t place) {
  const int32_t last = (range.count - HAL_ANGLE_TAPS + 1) * HAL_PHASES - 1;
  place -= (range.first + HAL_ANGLE_TAPS / 2 - 1) * HAL_PHASES;
  return place < 0 ? 0 : place > last ? last : place;
}

HAL_INLINE int32_t cone_hal_cuda_fixed_place(double pixel) {
  const double farthest = 30000; /* beyond any view, and within 16 bits */
  const double tap = pixel - (0.5 * HAL_SPACE_TAPS - 1) + 0.5 / HAL_PHASES;
  return (int32_t)floor(fmin(fmax(tap, -farthest), farthest) * (1 << HAL_CUDA_PLACE_BITS) + 0.5);
}

/* `view` and `block` count from the first of the launch. */
HAL_INLINE hal_cuda_sight cone_hal_cuda_sight(const hal_cuda_hierarchical_parameters *job,
                                              int32_t view, int32_t block) {
  const hal_sight seen =
      cone_hal_sight(&job->hierarchy, &job->views[view], job->blocks.first + block);
  const hal_cuda_sight sight = {cone_hal_cuda_fixed_place(seen.u),
                                cone_hal_cuda_fixed_place(seen.v +
                                                          seen.dv * (job->layer - job->apron) -
                                                          job->batch.rectified_rows.first),
                                (int32_t)floor(seen.du * (1 << HAL_CUDA_STEP_BITS) + 0.5),
                                (int32_t)floor(seen.dv * (1 << HAL_CUDA_STEP_BITS) + 0.5),
                                (int32_t)floor(seen.place * HAL_PHASES + 0.5),
                                (float)seen.weight};
  return sight;
}

HAL_INLINE int32_t cone_hal_cuda_sight_items(const hal_cuda_hierarchical_parameters *job) {
  return job->batch.views.count + job->most_coarse;
}

/* The work of cone_hierarchical_sights: an item is one sight, or one coarse view's geometry. */
HAL_INLINE void cone_hal_cuda_find_sight(const hal_cuda_hierarchical_parameters *job, int32_t block,
                                         int32_t item) {
  const int32_t views = job->batch.views.count;
  const hal_cuda_sight sight = cone_hal_cuda_sight(job, item < views ? item : 0, block);
  if (item < views) {
    job->sights[(int64_t)block * views + item] = sight;
  } else {
    const int32_t first = cone_hal_cuda_coarse_range(job, sight.place, sight.place).first;
    job->coarse_views[(int64_t)block * job->most_coarse + item - views] =
        cone_hal_coarse_view(&job->hierarchy, job->blocks.first + block, first + item - views);
  }
}

#endif
