/* The surface of a cylindrical detector. */
#ifndef RECON_GEOMETRY_ORBITS_CYLINDER_H
#define RECON_GEOMETRY_ORBITS_CYLINDER_H

#include "recon/geometry/geometry.h"

CONE_BEGIN_DECLARATIONS

/* One view's detector. Its point (u, v) is at
 *
 *   foot + radius sin(a) across + radius (1 - cos(a)) inward + v along,  a = (u - tangent) /
 * radius.
 */
typedef struct cone_cylinder {
  cone_vector foot; /* where the line that touches the flat detector has v = 0 */
  cone_vector across, along;
  cone_vector inward; /* the flat detector's unit normal, towards the source */
  double tangent;     /* the u of that line */
  double radius;      /* 0 for a flat detector */
} cone_cylinder;

cone_cylinder cone_cylinder_of(const cone_geometry *geometry, int64_t view);

/* Where point (u, v) lies in the world. The detector may be flat. */
cone_vector cone_cylinder_point(const cone_cylinder *cylinder, double u, double v);

/* The same for the centre of a pixel. */
cone_vector cone_cylinder_pixel(const cone_cylinder *cylinder, const cone_detector *detector,
                                double column, double row);

/* Bends the detector of a geometry that is being made. */
cone_status cone_geometry_set_radius(cone_geometry *geometry, double radius, cone_error *error);

CONE_END_DECLARATIONS

#endif
