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
  double detail[2];                          /* q of each side */
  double residual, residual_square;
  double slope[2][CONE_UNKNOWNS];
  double gradient[CONE_UNKNOWNS];                 /* residual * (slope0 + slope1) */
  double curvature[CONE_UNKNOWNS][CONE_UNKNOWNS]; /* slope0[i] * slope1[j] */
} cone_cell;

/* The rays of one h form a sinogram. There is one for each row of the level. */
typedef struct cone_opposite_rays {
  int64_t sinograms, distances;
  cone_cell *cells; /* distances of them for each sinogram */
  const cone_level *level;

  /* Private to opposite_rays.c and ray_sums.c */
  const cone_view_pass *pass;
  int reversed;
  int64_t paired; /* the distances that can have pairs */
  double pitch, radius;
  float handedness; /* 1 if the level's columns rise with s, else -1 */
  float aspect;     /* a sample's height over its width, with the sign of the tilt */
  float skew;       /* the level's blur along the axis less that across it */
  double lowest, sinogram_pitch;
  struct cone_opposite *opposites; /* indexed (view, column of a sinogram) */
  struct cone_ray_foot *feet;      /* for each column */
  struct cone_sampler *samplers;   /* for each view */
  char *scratch;
  int64_t scratch_bytes;
} cone_opposite_rays;

/* Allocates enough for every level. */
cone_status cone_opposite_rays_open(cone_opposite_rays *rays, cone_view_pass *pass,
                                    const cone_level levels[CONE_LEVELS], cone_error *error);

/* Sets the sinograms, the distances and the cells. */
void cone_opposite_rays_compare(cone_opposite_rays *rays, const cone_level *level,
                                cone_pose_change change);

/* How steeply the rays of a sinogram leave the plane of the orbit. */
static inline double cone_opposite_rays_slope(const cone_opposite_rays *rays, int64_t sinogram) {
  return (rays->lowest + (double)sinogram * rays->sinogram_pitch) / rays->radius;
}

#endif
