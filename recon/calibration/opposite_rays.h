/* Compares each ray with its opposite, under a trial geometry.
 *
 * A ray is named by the angle b of its source, and by its point nearest the axis: s across the axis
 * and h above the plane of the orbit. With sin g = s / radius, the rays (b, s, h) and
 * (b + pi - 2 g, -s, h) cross there. They are one line if h = 0 or the beam is parallel. At any h,
 * their means over a full turn are equal.
 *
 * What is compared is the detail q, the smoothed derivative of a view along s, which shading and a
 * drifting beam hardly change. Opposite rays have opposite q, so their sum is the residual.
 */
#ifndef RECON_CALIBRATION_OPPOSITE_RAYS_H
#define RECON_CALIBRATION_OPPOSITE_RAYS_H

#include "recon/calibration/pyramid.h"

/* The unknowns, in pixels and radians. */
enum { CONE_OFFSET = 0, CONE_TILT = 1, CONE_UNKNOWNS = 2 };

/* Sums over the pairs of one |s| and h. Side 0 is the ray at +s, and side 1 that at -s. A slope is
 * the derivative of q with respect to an unknown. */
typedef struct cone_cell {
  double pairs;
  double energy;                             /* q0^2 + q1^2 */
  double integral_square, difference_square; /* of the line integrals themselves */
  double residual, residual_square;
  double slope[2][CONE_UNKNOWNS];
  double gradient[CONE_UNKNOWNS];                 /* residual * (slope0 + slope1) */
  double curvature[CONE_UNKNOWNS][CONE_UNKNOWNS]; /* slope0[i] * slope1[j] */
} cone_cell;

/* A lane is the sinogram of one h. There is one for each row of the level. */
typedef struct cone_match {
  int64_t lanes, distances;
  cone_cell *cells; /* distances of them for each lane */
  const cone_level *level;

  /* Private to match.c */
  const cone_survey *survey;
  int reversed;
  double pitch, radius;
  float handedness; /* 1 if the level's columns rise with s, else -1 */
  double lowest, lane_pitch;
  struct cone_opposite *opposites;
  struct cone_sampler *samplers;
  struct cone_detail *details;
  int32_t workers;
} cone_match;

/* Allocates enough for every level. */
cone_status cone_match_open(cone_match *match, cone_survey *survey,
                            const cone_level levels[CONE_LEVELS], cone_error *error);

/* Sets the lanes, the distances and the cells. */
void cone_match_run(cone_match *match, const cone_level *level, cone_change change);

/* How steeply the rays of a lane leave the plane of the orbit. */
static inline double cone_match_slope(const cone_match *match, int64_t lane) {
  return (match->lowest + (double)lane * match->lane_pitch) / match->radius;
}

#endif
