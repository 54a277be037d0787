/* Where the hierarchical method is right. Each check fails with CONE_UNSUPPORTED and a reason. */
#ifndef RECON_HIERARCHICAL_CONDITIONS_H
#define RECON_HIERARCHICAL_CONDITIONS_H

#include "recon/hierarchical/hierarchy.h"

/* The orbit and the voxels, for the side of block that the hierarchy has. */
cone_status cone_hierarchy_check_blocks(const cone_hierarchy *hierarchy, cone_error *error);

/* One view's detector, at the rectified point (u, v). */
cone_status cone_hierarchy_check_tilt(const cone_hierarchy *hierarchy, int32_t view, double u,
                                      double v, cone_error *error);

#endif
