/* The inner loops, which are compiled once for each instruction set.
 *
 * portable.c, avx2.c and avx512.c each define a few vector operations, and then include
 * kernels_template.h, which is written for any number of lanes.
 */
#ifndef HAL_CPU_SIMD_KERNELS_H
#define HAL_CPU_SIMD_KERNELS_H

#include <stdint.h>

#include "hal/correct.h"
#include "hal/cpu/hierarchical/work.h"
#include "hal/cpu/motion.h"
#include "hal/cpu/project/work.h"
#include "hal/cpu/ramp.h"
#include "hal/cpu/store.h"
#include "hal/cpu/tile.h"
#include "hal/work.h"

/* Rows of scratch that weight_row needs. */
enum { CPU_SCRATCH_ROWS = 3 };

/* Floats from one row to the next, in any buffer of rows that a kernel is given. There is room for
 * a vector before and after each row, and an odd number of cache lines. */
static inline int64_t cone_hal_cpu_row_pitch(int32_t columns) {
  return ((int64_t)columns + 3 * CPU_MOST_LANES - 1) / CPU_MOST_LANES * CPU_MOST_LANES |
         CPU_MOST_LANES;
}

typedef struct cpu_kernels {
  int32_t lanes;

  /* cone_hal_correct for row j, if no outliers are to be removed. */
  void (*correct_row)(const hal_frame *frame, int32_t j, float *row, hal_counts *counts);

  /* Step 1 of the filter stage for row j, into exactly the raw columns of `row`. `redundancy` is
   * the view's own, or NULL. Adds to `counts`. */
  void (*weight_row)(const hal_frame *frame, int32_t j, const float *redundancy, float *scratch,
                     float *row, hal_counts *counts);

  /* row = sum of taps[|d|] * the row d below `centre`, over the d in `reach`. */
  void (*smooth_row)(const float *centre, int32_t columns, const float *taps, hal_range reach,
                     float *row);

  /* Steps 3 and 4 for `lanes` rows. Column i of them all goes to the aligned vector at
   * to + i * to_pitch. `work` has room for 2 * ramp->length vectors, and may be `to` if that is
   * packed. */
  void (*convolve_rows)(const cpu_ramp *ramp, const hal_view *view, const float *rows, float *work,
                        float *to, int64_t to_pitch);

  /* Adds a view to the tile's sums, and meanwhile asks the cache for the next one's pixels. */
  void (*add_view)(const cpu_tile *tile, const cpu_layout *layout, const cpu_footprint *footprint,
                   const float *view, cpu_window next);

  /* Adds a view to the sums of a line whose voxels have gone `blend` of their way. */
  void (*add_to_moving_line)(const cpu_moving_line *line, float blend, const cpu_layout *layout,
                             const cpu_footprint *footprint, const float *view, float *sums);

  /* Adds the tile's sums to the slab. */
  void (*write_tile)(const cpu_tile *tile, const hal_slab *slab);

  /* The hierarchical method; hierarchical_template.h describes these. */
  void (*resample_window)(const cpu_rectified *view, const float *next, const hal_sight *sight,
                          const hal_hierarchy_filters *filters, const cpu_windows *windows,
                          float *scratch, float *window);
  void (*spread_windows)(const float *windows, const float *const shares[CPU_GROUP], int32_t count,
                         int64_t size, float *const coarse[HAL_ANGLE_TAPS]);
  void (*add_coarse_views)(const cpu_block *block, const cpu_windows *windows,
                           const hal_coarse_view *views, float *const coarse[CPU_GROUP],
                           int32_t count);
  void (*write_block)(const cpu_block *block, const int32_t corner[2], const hal_slab *slab);

  /* The projector; sweep_template.h and voxel_template.h describe these. */
  void (*fill_brick)(const float *from, const int64_t stride[3], const cpu_brick *brick);
  void (*trace_sweep)(const cpu_sweep *sweep, const cpu_brick *brick, int spreads);
  void (*sample_views)(const cpu_samples *samples, const int32_t first[3], int32_t count,
                       float *sums);
  void (*weight_flat_row)(const hal_beam *beam, const hal_rays *rays, int32_t j, float *row);
} cpu_kernels;

/* Each gives NULL if this processor cannot run them. */
const cpu_kernels *cone_hal_cpu_portable(void);
const cpu_kernels *cone_hal_cpu_avx2(void);
const cpu_kernels *cone_hal_cpu_avx512(void);

#endif
