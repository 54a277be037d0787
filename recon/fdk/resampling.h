/* What the problem adds for a scan whose views are resampled: a cylinder's, or a helix's. */
#ifndef RECON_FDK_RESAMPLING_H
#define RECON_FDK_RESAMPLING_H

#include "conebeam/geometry.h"
#include "hal/helix.h"
#include "hal/resample.h"

struct cone_problem;

/* A zeroed one stands for a flat detector on a circle. */
typedef struct cone_resampling {
  hal_resampling_map *maps; /* one for each view */
  /* Virtual row j is made from stored rows that are at most `reach` from row j - offset. */
  int32_t offset, reach;

  /* For a helix */
  hal_helix helix;
  double *logarithm;         /* the taps of the Hilbert layers, as many as the ramp's */
  int64_t views_a_transform; /* 0 if there are no Hilbert layers */
  int32_t most_slices;       /* of a slab */
} cone_resampling;

/* For a problem whose acquisition and ramp are open. On failure it must still be closed. */
cone_status cone_resampling_open(struct cone_problem *problem, const cone_geometry *geometry,
                                 cone_error *error);
void cone_resampling_close(struct cone_problem *problem);
int64_t cone_resampling_bytes(const struct cone_problem *problem);

/* The layer of a helix's view. `view` is left 0. */
hal_helix_layer cone_ramp_layer(const struct cone_problem *problem, int64_t view);

/* Whether the view also carries a Hilbert layer. If so, this sets *layer likewise. */
int cone_hilbert_layer(const struct cone_problem *problem, int64_t view, hal_helix_layer *layer);

#endif
