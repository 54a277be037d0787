/* The metal itself, at the scan's full resolution, to be put back into a volume on any grid. */
#ifndef RECON_IO_CORRECTIONS_TRIALS_METAL_VOXELS_H
#define RECON_IO_CORRECTIONS_TRIALS_METAL_VOXELS_H

#include "recon/io/corrections/trials/trial.h"

/* One block of memory with no pointers, so that ranks can share it. Each voxel of the trial that
 * may hold metal is a brick of finer voxels, which are 0 where there is none. */
typedef struct cone_metal_voxels {
  int64_t bytes;
  cone_grid grid;    /* the fine voxels of a box of the trial's */
  int64_t box[3];    /* its size in bricks */
  int64_t brick[3];  /* the size of each */
  int32_t numbers[]; /* of the bricks, from 1, or 0 for none. Their voxels follow, as floats */
} cone_metal_voxels;

/* Reconstructs the voxels that reach `threshold` where `mask`, on the trial's grid, is positive.
 * There must be such a place. The block belongs to the trial. */
cone_status cone_find_metal_voxels(cone_trial *trial, const float *mask, double threshold,
                                   cone_metal_voxels **metal, cone_error *error);

/* Sets *restored to a copy of a region of the scan's volume with the metal in it, or to NULL if no
 * metal is there. Free it with cone_io_scan_release. Thread-safe. */
cone_status cone_scan_restore_metal(const cone_scan *scan, const cone_region *region,
                                    const float *voxels, float **restored, cone_error *error);

#endif
