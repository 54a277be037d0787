/* The projector's operators in double, in world coordinates. These loops define the results. */
#ifndef RECON_REFERENCE_PROJECTOR_H
#define RECON_REFERENCE_PROJECTOR_H

#include "recon/projector/problem.h"

/* Adds one view's part of an operator to `sums`, which is packed and has the size of the output
 * block. The blocks are in the grid's and the detector's own indices, and `pixels` is one view. */
void cone_reference_project(const cone_projector_problem *problem, cone_operator operation,
                            int64_t view, const hal_block *voxels, const hal_block *pixels,
                            double *sums);

#endif
