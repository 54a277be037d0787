/* Laminography: a circular orbit whose rays are far from square to the axis.
 *
 * The weights need nothing new. The field of view is another, and some rigs need their views
 * resampled: those whose detector lies flat under the object, or does not turn with the source.
 */
#ifndef RECON_GEOMETRY_ORBITS_LAMINOGRAPHY_H
#define RECON_GEOMETRY_ORBITS_LAMINOGRAPHY_H

#include "recon/geometry/geometry.h"

CONE_BEGIN_DECLARATIONS

/* At this angle between the rays and the orbit's plane, a ball loses 1 % of its density. */
#define CONE_LEAST_LEAN (8 * CONE_PI / 180)

/* A zeroed one stands for any other scan. */
typedef struct cone_laminography {
  int leans;         /* the detector and its central rays do, by CONE_LEAST_LEAN or more */
  int is_resampled;  /* onto a virtual detector that faces the source, with rows along its motion */
  double height;     /* on the axis, of the point that the virtual detector faces */
  double distance;   /* of that detector from the source */
  double corner[2];  /* its first pixel, from the ray through that point, across and along */
  double pitches[2]; /* of its pixels */
} cone_laminography;

struct cone_acquisition;

/* A step of cone_acquisition_open, once it has the frame and the stored columns and rows. It
 * replaces those by the virtual detector's, if there is one. */
cone_status cone_laminography_find(struct cone_acquisition *acquisition,
                                   const cone_geometry *geometry, cone_error *error);

/* The virtual detector for a source, in the world and in pixels. */
cone_pose cone_laminography_pose(const struct cone_acquisition *acquisition, cone_vector source);

/* Sets the ends of the field of view: the tips of two cones that every view sees. */
void cone_laminography_find_ends(struct cone_acquisition *acquisition);

CONE_END_DECLARATIONS

#endif
