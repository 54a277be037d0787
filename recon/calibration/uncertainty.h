/* A weighted least-squares step for the offset and the tilt, from a comparison of opposite rays,
 * and the standard errors of both. */
#ifndef RECON_CALIBRATION_UNCERTAINTY_H
#define RECON_CALIBRATION_UNCERTAINTY_H

#include "recon/calibration/opposite_rays.h"

typedef struct cone_sinogram_summary {
  double cells, pairs;            /* how many it has */
  double energy, residual_square; /* means over its pairs */
} cone_sinogram_summary;

typedef struct cone_uncertainty {
  double step[CONE_UNKNOWNS];  /* towards the best match */
  double error[CONE_UNKNOWNS]; /* standard; HUGE_VAL for an unknown that was not measured */
  double pairs, energy;        /* sums over all cells */
  double agreement;            /* as in cone_calibration */
  double imbalance;  /* the share of the line integrals' energy by which opposite rays differ */
  int beyond_chance; /* whether there are enough cells for the agreement to mean something */
  int64_t sinogram_count;
  cone_sinogram_summary sinograms[CONE_LEVEL_ROWS];
} cone_uncertainty;

/* Without `with_tilt`, the tilt is held where it is. */
cone_uncertainty cone_estimate_uncertainty(const cone_opposite_rays *rays, int with_tilt);

/* Compares the best matches of one level in the two directions. Returns how many times worse
 * `given` is than `reversed`, and sets *clear to whether that is more than chance and the cone
 * explain. */
double cone_compare_directions(const cone_uncertainty *given, const cone_uncertainty *reversed,
                               int *clear);

#endif
