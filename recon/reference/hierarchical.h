/* The definition of the hierarchical method's result: scalar C in double, a view at a time. */
#ifndef RECON_REFERENCE_HIERARCHICAL_H
#define RECON_REFERENCE_HIERARCHICAL_H

#include "recon/hierarchical/hierarchy.h"

/* The doubles of scratch that the two functions below share. */
int64_t cone_reference_hierarchical_scratch(const cone_hierarchy *hierarchy);

/* Rectifies view `view`, of which `filtered` holds these rows, each in its place on the detector.
 */
void cone_reference_rectify(const cone_hierarchy *hierarchy, int64_t view, const double *filtered,
                            hal_range rows, double *scratch);

/* Adds the rectified view to one block of the volume, which is indexed (x, y, z). */
void cone_reference_add_to_block(const cone_hierarchy *hierarchy, int64_t view, int32_t block,
                                 double *scratch, double *volume);

#endif
