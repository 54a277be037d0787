/* The pose of the detector against the rotation axis, and changes to that pose. */
#ifndef RECON_CALIBRATION_DETECTOR_POSE_H
#define RECON_CALIBRATION_DETECTOR_POSE_H

#include "conebeam/geometry.h"
#include "conebeam/host.h"
#include "recon/geometry/pose.h"

typedef struct cone_detector_pose {
  const cone_geometry *geometry;
  cone_detector detector;
  cone_vector isocentre;
  cone_basis frame; /* x points at gantry angle 0, y at a quarter turn, and z along the axis */
  int across;       /* the pixel index that runs across the axis */
  int is_helical;
  int leans; /* nonzero in laminography */
} cone_detector_pose;

/* The fields of cone_calibration that change a geometry. */
typedef struct cone_pose_change {
  double offset, tilt;
  int reversed;
} cone_pose_change;

/* Checks its arguments. `allocator` may be NULL. The geometry must outlive `setup`. */
cone_status cone_detector_pose_find(const cone_geometry *geometry, const cone_detector *detector,
                                    const cone_allocator *allocator, cone_detector_pose *setup,
                                    cone_error *error);

/* Where the source of a view is, in `frame`; for a parallel beam, its direction. */
cone_vector cone_detector_pose_source(const cone_detector_pose *setup, int64_t view);

/* A view in pixel indices, with the detector moved and turned. The direction stays as given. */
cone_pose cone_detector_pose_in_view(const cone_detector_pose *setup, int64_t view,
                                     cone_pose_change change);

/* A view in millimetres, with the whole change. */
cone_pose cone_detector_pose_changed(const cone_detector_pose *setup, int64_t view,
                                     cone_pose_change change);

/* A pose in a cone beam that is moved along the axis. */
cone_pose cone_detector_pose_lifted(const cone_detector_pose *setup, cone_pose pose, double height);

/* The share of a turn, never negative, between a view and the one before. It is 0 for view 0. */
double cone_detector_pose_turns_to(const cone_detector_pose *setup, int64_t view);

/* Lifts each view by `feed` for each turn since the middle of the scan. `geometry` is the setup's
 * own, and has no parameters. */
void cone_detector_pose_add_feed(const cone_detector_pose *setup, double feed,
                                 cone_geometry *geometry);

/* The column and the row at which a pose, in pixel indices, sees a point of the world. */
void cone_detector_pose_project(const cone_detector_pose *setup, const cone_pose *pose,
                                cone_vector point, double pixel[2]);

/* The column and the row at which a view sees the isocentre, after a change. */
void cone_detector_pose_axis_pixel(const cone_detector_pose *setup, int64_t view,
                                   cone_pose_change change, double pixel[2]);

/* The pixels by which a radian of tilt moves the ends of the axis. */
double cone_detector_pose_lever(const cone_detector_pose *setup);

/* The angle of a view's source about the axis, from -pi to pi. */
double cone_detector_pose_angle(const cone_detector_pose *setup, int64_t view);

/* Makes a geometry in which each view has turned `factor` times as far from view 0. The caller
 * destroys *scaled, which is NULL on failure. */
cone_status cone_detector_pose_scale_arc(const cone_detector_pose *setup, double factor,
                                         cone_geometry **scaled, cone_error *error);

#endif
