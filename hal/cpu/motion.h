/* Backprojection into voxels that move. A tile is taken one line at a time: its voxels of one y. */
#ifndef HAL_CPU_MOTION_H
#define HAL_CPU_MOTION_H

#include "hal/cpu/tile.h"
#include "hal/motion.h"

enum { CPU_LINE_VOXELS = CPU_TILE_X * CPU_TILE_Z };

/* One thread's scratch. Its arrays are indexed as the line's sums are. */
typedef struct cpu_moving_line {
  /* Each voxel's (x, y, z) in the tile at one frame, and at the next. */
  float from[3][CPU_LINE_VOXELS], to[3][CPU_LINE_VOXELS];
  hal_motion_place places[CPU_LINE_VOXELS]; /* a point of -1 is outside the field */
  /* The voxels in use are `runs` runs of `length`, in whole vectors, which start `pitch` apart. */
  int32_t first, length, pitch, runs;
} cpu_moving_line;

struct cpu_backprojector;

/* Adds the batch that the backprojector holds to the tile's sums. */
cone_status cone_hal_cpu_add_moving(const struct cpu_backprojector *backprojector,
                                    const hal_batch *batch, const cpu_tile *tile,
                                    cpu_moving_line *line, cone_error *error);

#endif
