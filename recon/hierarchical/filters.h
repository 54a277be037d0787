/* The interpolation filters of the hierarchical method. */
#ifndef RECON_HIERARCHICAL_FILTERS_H
#define RECON_HIERARCHICAL_FILTERS_H

#include "hal/hierarchy.h"

/* `scale` is the rectified pixels a voxel, across the axis and along it. */
void cone_hierarchy_fit_filters(const double scale[2], hal_hierarchy_filters *filters);

#endif
