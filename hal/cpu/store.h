/* How the CPU holds a batch of filtered views.
 *
 * A column of voxels projects along a column of the detector, so columns are contiguous. Each is
 * kept as two planes: its even rows, then its odd rows. A voxel lies between one row of each, so a
 * kernel finds the rows for a whole vector of voxels in one vector load from each plane.
 *
 * Zeros lie before and after every plane, and columns of zeros at both sides of every view. A
 * kernel clamps its indices into these instead of testing for the edge of the detector.
 */
#ifndef HAL_CPU_STORE_H
#define HAL_CPU_STORE_H

#include <stdint.h>

#include "hal/cpu/device.h"

enum {
  CPU_MOST_LANES = 16,                 /* floats in the widest vector, and in a cache line */
  CPU_BLOCK_ROWS = 2 * CPU_MOST_LANES, /* rows written together: a cache line of each plane */
  CPU_PLANE_MARGIN = 2 * CPU_MOST_LANES,
  CPU_SIDE_COLUMNS = 3
};

/* Distances are in floats. Those within a view fit 32 bits for the largest detector. */
typedef struct cpu_layout {
  int32_t columns;
  hal_range band;
  int32_t rows; /* those of the band, and zeros up to a whole block */
  int32_t plane_pitch, column_pitch;
  int64_t view_pitch;
} cpu_layout;

typedef struct cpu_store {
  float *memory;
  cpu_layout layout;
  int32_t bordered_views; /* how many have their zeros in place for this layout */
} cpu_store;

/* Whole cache lines: `length` floats from `first`, in each of some planes that follow each other.
 */
typedef struct cpu_window {
  const float *first;
  int32_t length, planes;
} cpu_window;

cpu_layout cone_hal_cpu_layout(int32_t columns, hal_range band);

/* Lays the store out for a batch, and writes the zeros around its views. */
cone_status cone_hal_cpu_store_prepare(cpu_store *store, cpu_device *device, const hal_batch *batch,
                                       cone_error *error);

/* Fills the store from packed float32, indexed (column, row of the band, view). */
cone_status cone_hal_cpu_store_load(cpu_store *store, cpu_device *device, const hal_batch *batch,
                                    const float *plain, cone_error *error);

/* Where column 0 of a view has the first row of the band. */
static inline float *cone_hal_cpu_view(const cpu_store *store, int64_t view) {
  return store->memory + view * store->layout.view_pitch + CPU_PLANE_MARGIN +
         (int64_t)CPU_SIDE_COLUMNS * store->layout.column_pitch;
}

/* From there to another row of the band. */
static inline int32_t cone_hal_cpu_row_offset(const cpu_layout *layout, int32_t row) {
  return row / 2 + row % 2 * layout->plane_pitch;
}

/* Where these columns and rows of a view's band are. */
cpu_window cone_hal_cpu_window(const cpu_store *store, int64_t view, hal_range columns,
                               hal_range rows);

#endif
