/* The voxels that a solver solves for, and the rays that it fits. */
#ifndef RECON_SOLVERS_EXTENT_H
#define RECON_SOLVERS_EXTENT_H

#include "conebeam/solver.h"

typedef struct cone_extent {
  cone_grid grid;
  int64_t first_voxel[3]; /* the index in `grid` of the first voxel that was asked for */
  cone_detector detector; /* a band of the whole one */
  int64_t first_pixel[2]; /* of the band */
  int64_t view_count;     /* that are fitted */

  /* What scales TV's defaults. The lengths run across the rotation axis. */
  double width; /* the narrower of the grid and the field of view */
  double voxel, pixel;
  double rays_in_voxel; /* of all the views that see one */
} cone_extent;

/* Lists the views that are fitted in `views`, which has room for all. The arguments are valid. */
cone_status cone_extent_find(cone_extent *extent, int64_t *views, const cone_geometry *geometry,
                             const cone_detector *detector, const cone_grid *grid,
                             const cone_solver_settings *settings, cone_error *error);

#endif
