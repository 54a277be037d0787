/* Measures how the source's output changes from view to view. */
#ifndef RECON_IO_CORRECTIONS_FLICKER_H
#define RECON_IO_CORRECTIONS_FLICKER_H

#include "recon/io/corrections/coarse_views.h"

/* A view that is off by more than a factor of 4 is faulty. It is left for the checks to name. */
#define CONE_LARGEST_SHIFT 1.386

/* Both set `shifts`, which start as zeros, to what the source added to all line integrals of each
 * view. They leave them alone if the source is steady. `work` has room for
 * cone_flicker_floats(views) numbers. */
static inline int64_t cone_flicker_floats(const cone_coarse_views *views) {
  return 4 * views->count + 3 * views->columns * views->rows;
}

/* Returns 0 if the views show no air. */
int cone_flicker_in_air(const cone_coarse_views *views, float *work, double *shifts);

void cone_flicker_in_sums(const cone_coarse_views *views, float *work, double *shifts);

#endif
