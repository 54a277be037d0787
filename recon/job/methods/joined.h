/* The volume of a scan in several parts: each part's own, weighted by its share of each voxel. */
#ifndef RECON_JOB_METHODS_JOINED_H
#define RECON_JOB_METHODS_JOINED_H

#include "recon/io/scan/parts/parts.h"
#include "recon/job/methods/method.h"

/* Fills the packed `voxels` of the runner's grid, which may be any. It needs no `create`. */
cone_status cone_joined_fill(const cone_runner *runner, float *voxels, cone_error *error);

#endif
