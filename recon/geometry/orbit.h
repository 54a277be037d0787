/* The frame in which a scan is an orbit about y through the origin, as the weights assume. */
#ifndef RECON_GEOMETRY_ORBIT_H
#define RECON_GEOMETRY_ORBIT_H

#include "recon/geometry/geometry.h"

/* How a refusal of an orbit ends. */
#define CONE_USE_A_SOLVER "for any other orbit use `method` sart, cg or tv"

typedef struct cone_orbit_frame {
  cone_vector centre;
  cone_basis axes;
  int fitted; /* zero if it is the world's frame */
} cone_orbit_frame;

/* The world's own frame for RTK's parameters. Otherwise it is fitted to the sources, and turns and
 * moves with them. Parameters that spell a circle about another axis are fitted too: from a tilt of
 * 3 degrees, or of 45 with `rtk_weights`. */
cone_status cone_orbit_frame_find(const cone_geometry *geometry, int rtk_weights,
                                  cone_orbit_frame *frame, cone_error *error);

/* The frame about the axis that the detector turns about, wherever the source goes along it. That
 * is the world's own for RTK's parameters about y. Returns 0 if the views do not settle one. */
int cone_orbit_frame_of_screw(const cone_geometry *geometry, cone_orbit_frame *frame);

static inline cone_vector cone_orbit_point(const cone_orbit_frame *frame, cone_vector point) {
  return cone_into(&frame->axes, cone_minus(point, frame->centre));
}

/* How far the source moves steadily along the axis in the whole scan. A tilt is no such move. */
double cone_orbit_travel(const cone_geometry *geometry, const cone_orbit_frame *frame);

#endif
