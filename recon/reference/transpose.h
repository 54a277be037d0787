/* The transpose of the FDK of recon/reference/fdk.h, in double. Where that reads a value with some
 * weight, this adds to the value with the same weight. */
#ifndef RECON_REFERENCE_TRANSPOSE_H
#define RECON_REFERENCE_TRANSPOSE_H

#include "hal/project.h"
#include "recon/fdk/problem.h"

/* The doubles of scratch that it needs. */
int64_t cone_reference_transpose_scratch(const cone_problem *problem);

/* Applies it to a block of voxels, for one view. Returns that view's raw pixels, which are packed
 * in the scratch. */
const double *cone_reference_transpose(const cone_problem *problem, int64_t view,
                                       const hal_block *voxels, double *scratch);

#endif
