/* Phantoms made of ellipsoids, with exact projections, for tests and demonstrations.
 *
 * Lengths are in millimetres and densities in 1/mm. Where ellipsoids overlap, their densities add.
 * The arrays belong to the caller. The functions are thread-safe, work on the calling thread, and
 * fail only with CONE_INVALID_ARGUMENT.
 */
#ifndef CONEBEAM_PHANTOM_H
#define CONEBEAM_PHANTOM_H

#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_ellipsoid {
  double centre[3];
  double semi_axes[3];
  double direction[9]; /* a rotation, row by row; column m is the direction of semi-axis m */
  double density;
} cone_ellipsoid;

#define CONE_SHEPP_LOGAN_ELLIPSOIDS 10

/* An ellipsoid along the world's axes. */
CONE_API cone_ellipsoid cone_ellipsoid_upright(const double centre[3], const double semi_axes[3],
                                               double density);

/* The three-dimensional Shepp-Logan head as RTK places it, upright along y. It fits in a sphere of
 * radius `scale`, and its skull has density 2. */
CONE_API void cone_phantom_shepp_logan(double scale,
                                       cone_ellipsoid ellipsoids[CONE_SHEPP_LOGAN_ELLIPSOIDS]);

/* Sets each voxel of `volume`, which is float32 in host memory, to the density at its centre. */
CONE_API cone_status cone_phantom_draw(const cone_ellipsoid *ellipsoids, int64_t count,
                                       const cone_grid *grid, const cone_image *volume,
                                       cone_error *error);

/* Sets each pixel of `projections`, which is float32 in host memory, to the line integral along the
 * ray through its centre. The image holds the views from `first_view` on. The detector stops no
 * ray: it may lie inside the phantom. */
CONE_API cone_status cone_phantom_project(const cone_ellipsoid *ellipsoids, int64_t count,
                                          const cone_geometry *geometry,
                                          const cone_detector *detector, int64_t first_view,
                                          const cone_image *projections, cone_error *error);

CONE_END_DECLARATIONS

#endif
