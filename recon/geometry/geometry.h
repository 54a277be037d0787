/* What a cone_geometry holds. */
#ifndef RECON_GEOMETRY_GEOMETRY_H
#define RECON_GEOMETRY_GEOMETRY_H

#include "conebeam/geometry.h"
#include "recon/geometry/pose.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_geometry_view {
  cone_pose pose; /* in (u, v) */
  cone_collimation collimation;
  cone_view_parameters parameters; /* as they were given, if has_parameters */
} cone_geometry_view;

struct cone_geometry {
  cone_beam beam;
  int has_parameters;
  double radius; /* of a cylindrical detector, whose poses are those of its tangent plane; else 0 */
  int64_t view_count;
  cone_geometry_view *views;
};

/* For the constructors: checks the arguments that they share and allocates views with no jaws. */
cone_status cone_geometry_begin(const void *input, int64_t view_count, cone_geometry **geometry,
                                cone_error *error);

/* Checks every pose if `status` is CONE_OK. On any failure, destroys the geometry and sets NULL. */
cone_status cone_geometry_end(cone_status status, cone_geometry **geometry, cone_error *error);

cone_status cone_geometry_check_view(const cone_geometry *geometry, int64_t view,
                                     cone_error *error);

CONE_END_DECLARATIONS

#endif
