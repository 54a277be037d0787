/* The source and the detector of one view as vectors, and the other forms of a view. */
#ifndef RECON_GEOMETRY_POSE_H
#define RECON_GEOMETRY_POSE_H

#include "conebeam/geometry.h"
#include "recon/base/vector.h"

CONE_BEGIN_DECLARATIONS

/* Detector point (s, t) lies at origin + s * across + t * along. The coordinates are (u, v) in a
 * geometry, and pixel indices once cone_pose_in_pixels has been applied. */
typedef struct cone_pose {
  cone_vector source; /* its position; for a parallel beam, a unit vector towards it */
  cone_vector origin, across, along;
} cone_pose;

/* The axes of RTK's view frame, in the world. */
cone_basis cone_view_frame(double gantry, double out_of_plane, double in_plane);

cone_pose cone_pose_from_parameters(const cone_view_parameters *parameters);

/* Returns 0 if the pose's axes are not orthonormal, or a parallel beam meets them at a slant. */
int cone_pose_to_parameters(const cone_pose *pose, cone_beam beam,
                            cone_view_parameters *parameters);

cone_pose cone_pose_in_pixels(const cone_pose *pose, const cone_detector *detector);
cone_pose cone_pose_in_millimetres(const cone_pose *pixels, const cone_detector *detector);

cone_vector cone_pose_point(const cone_pose *pose, double s, double t);

/* The matrix from the world to (s w, t w, w). In a cone beam, w is the distance from the source
 * along across x along. */
void cone_pose_matrix(const cone_pose *pose, cone_beam beam, double matrix[12]);

CONE_END_DECLARATIONS

#endif
