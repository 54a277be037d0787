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
  CPU_THIN_SLICES = 3,
  CPU_MOST_PARTS = CPU_MOST_LANES / 2,      /* of a vector of voxels, each with its own loads */
  CPU_MOST_CROSSINGS = CPU_SIDE_COLUMNS - 1 /* of the detector's columns, by one run */
};

/* The voxels along z in a run, which the coarse, tilted and leaning paths plan together. */
#define CPU_RUN(lanes) ((lanes) < CPU_MOST_LANES ? 2 * (lanes) : (lanes))

/* A tile starts at a multiple of its full size in the whole volume, and all that decides rounding
 * follows from `first` and `size`. So slabs and threads do not change the result. */
typedef struct cpu_tile {
  int32_t first[3];
  int32_t size[3];  /* cut to the volume; z is then rounded up to whole vectors */
  hal_range slices; /* those that are in the slab, counted from first[2] */
  int32_t thin;     /* nonzero if the whole volume is; vectors then lie along x */
  float *sums;      /* indexed (z, x, y), or (x, z, y) if thin, at the full size */
} cpu_tile;

/* The ways to add a view to a tile. Each is slower than the one before, and more general. */
typedef enum cpu_path {
  CPU_MISSED,  /* the tile projects beside the band */
  CPU_UPRIGHT, /* along z only the row changes, by less than about 4 a voxel */
  CPU_COARSE,  /* likewise, by up to nearly two for each lane of a vector */
  CPU_TILTED,  /* the column drifts too, by less than 2 in a run */
  CPU_LEANING, /* the foreshortening along z varies within the tile */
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

  /* For all paths but the general one */
  int32_t lowest_lane; /* the end of a vector of voxels that has the lowest row */
  /* A vector is cut into this many equal parts, each of which is served by one load from each
   * plane. In the order of the lanes, their loads begin this far beyond the lowest voxel's row. */
  int32_t parts, part_offsets[CPU_MOST_PARTS];
  float lean; /* the relative change of w from one slice to the next, in the middle of its range */

  /* For the coarse path */
  int32_t is_inside; /* no voxel's rows lie beyond the zeros around the band */
  /* Each part has its lower voxel in the lower half of its loads, and its upper voxel in the upper
   * half. The offsets are then in the order of the rows. */
  int32_t is_in_halves;

  /* For the tilted and leaning paths. Nonzero if one place serves all loads of a run of two
   * vectors. It is at an even distance from `row`, and the loads of each vector begin this far
   * beyond it. */
  int32_t has_one_start, vector_offsets[2];
} cpu_footprint;

/* Chooses the fastest path, from `fastest` on, for vectors of `lanes` voxels. */
void cone_hal_cpu_footprint(const cpu_tile *tile, const hal_view *view, const cpu_layout *layout,
                            int32_t lanes, cpu_path fastest, cpu_footprint *footprint);

/* Sets only what the general path needs, for voxels that may have left the tile's box. */
void cone_hal_cpu_anchor(const cpu_tile *tile, const hal_view *view, const cpu_layout *layout,
                         cpu_footprint *footprint);

#endif
