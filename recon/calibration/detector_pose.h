/* How the detector stands to the rotation axis, and changes to that. */
#ifndef RECON_CALIBRATION_DETECTOR_POSE_H
#define RECON_CALIBRATION_DETECTOR_POSE_H

#include "conebeam/geometry.h"
#include "conebeam/host.h"
#include "recon/geometry/pose.h"

typedef struct cone_mounting {
  const cone_geometry *geometry;
  cone_detector detector;
  cone_vector isocentre;
  cone_basis frame; /* x points at gantry angle 0, y at a quarter turn, and z along the axis */
  int across;       /* the pixel index that runs across the axis */
} cone_mounting;

/* The fields of cone_calibration that change a geometry. */
typedef struct cone_change {
  double offset, tilt;
  int reversed;
} cone_change;

/* Checks its arguments. `allocator` may be NULL. The geometry must outlive the mounting. */
cone_status cone_mounting_find(const cone_geometry *geometry, const cone_detector *detector,
                               const cone_allocator *allocator, cone_mounting *mounting,
                               cone_error *error);

/* Where the source of a view is, in the mounting's frame; for a parallel beam, its direction. */
cone_vector cone_mounting_source(const cone_mounting *mounting, int64_t view);

/* A view in pixel indices, with the detector moved and turned. The direction stays as given. */
cone_pose cone_mounting_pose(const cone_mounting *mounting, int64_t view, cone_change change);

/* The column and the row at which a pose, in pixel indices, sees a point of the world. */
void cone_mounting_project(const cone_mounting *mounting, const cone_pose *pose, cone_vector point,
                           double pixel[2]);

#endif
