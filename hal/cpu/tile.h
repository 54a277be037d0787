/* A box of voxels that is summed in the cache, and what one view looks like from it. */
#ifndef HAL_CPU_TILE_H
#define HAL_CPU_TILE_H

#include <stdint.h>

#include "hal/cpu/store.h"
#include "hal/work.h"

enum {
  CPU_TILE_X = 16,
  CPU_TILE_Y = 16,
  CPU_TILE_Z = 64,
  CPU_TILE_VOXELS = CPU_TILE_X * CPU_TILE_Y * CPU_TILE_Z,
  /* A volume of up to this many slices, as in a fan beam, would leave vectors along z too empty. */
  CPU_THIN_SLICES = 3
};

/* A tile starts at a multiple of its full size in the whole volume, and all that decides rounding
 * follows from `first` and `size`. So slabs and threads do not change the result. */
typedef struct cpu_tile {
  int32_t first[3];
  int32_t size[3];  /* cut to the volume; z is then rounded up to whole vectors */
  hal_range slices; /* those that are in the slab, counted from first[2] */
  int32_t thin;     /* nonzero if the whole volume is; vectors then lie along x */
  float *sums;      /* indexed (z, x, y), or (x, z, y) if thin, at the full size */
} cpu_tile;

/* The ways to add a view to a tile. Each is slower than the one before, and can do all that it can.
 */
typedef enum cpu_path {
  CPU_MISSED,  /* the tile projects beside the band */
  CPU_UPRIGHT, /* along z only the row changes, by less than about 4 a voxel */
  CPU_TILTED,  /* the column drifts too, by at most 1 in a vector of voxels */
  CPU_GENERAL
} cpu_path;

typedef struct cpu_footprint {
  cpu_path path;
  /* From (x, y, z, 1) in the tile to (u w, v w, w). The numbers are small enough for float because
   * (u, v) is counted from the pixel (column, row), whose row is counted in the band. */
  float u[4], v[4], w[4];
  int32_t column, row;
  /* The pixels that the tile's slices reach, cut to the band */
  hal_range columns, rows;

  /* For the upright and tilted paths */
  int32_t lowest_lane; /* the end of a vector of voxels that has the lowest row */
  /* 0 if one load from each plane serves a whole vector of voxels. Else the half with the higher
   * rows has its own loads, this much further on. */
  int32_t split;
} cpu_footprint;

/* Chooses the fastest path, from `fastest` on, for vectors of `lanes` voxels. */
void cone_hal_cpu_footprint(const cpu_tile *tile, const hal_view *view, const cpu_layout *layout,
                            int32_t lanes, cpu_path fastest, cpu_footprint *footprint);

#endif
