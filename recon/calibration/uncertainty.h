/* What the cells of a match say about the unknowns, and how firmly. */
#ifndef RECON_CALIBRATION_UNCERTAINTY_H
#define RECON_CALIBRATION_UNCERTAINTY_H

#include "recon/calibration/opposite_rays.h"

typedef struct cone_lane_summary {
  double cells, pairs;            /* how many it has */
  double energy, residual_square; /* means over its pairs */
} cone_lane_summary;

typedef struct cone_evidence {
  double step[CONE_UNKNOWNS];  /* towards the best match */
  double error[CONE_UNKNOWNS]; /* standard; HUGE_VAL for an unknown that was not measured */
  double pairs, energy;        /* sums over all cells */
  double agreement;            /* as in cone_calibration */
  double imbalance;  /* the share of the line integrals' energy by which opposite rays differ */
  int beyond_chance; /* whether there are enough cells for the agreement to mean something */
  int64_t lane_count;
  cone_lane_summary lanes[CONE_LEVEL_ROWS];
} cone_evidence;

/* Without `with_tilt`, the tilt is held where it is. */
cone_evidence cone_evidence_weigh(const cone_match *match, int with_tilt);

/* Compares the best matches of one level in the two directions. Returns how many times worse
 * `given` is than `reversed`, and sets *clear to whether that is more than chance and the cone
 * explain. */
double cone_evidence_direction(const cone_evidence *given, const cone_evidence *reversed,
                               int *clear);

#endif
