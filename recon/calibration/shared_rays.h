/* Calibrates a helical scan, or one with a cylindrical detector, from the rays that two views
 * share.
 *
 * The line from one source to another, about half a turn later, is measured by both views, whatever
 * the orbit and the detector. With the right geometry the two line integrals are equal. That
 * settles the axis's offset, the direction of rotation and a helix's feed, but not the detector's
 * tilt.
 */
#ifndef RECON_CALIBRATION_SHARED_RAYS_H
#define RECON_CALIBRATION_SHARED_RAYS_H

#include "recon/calibration/axis_search.h"

CONE_BEGIN_DECLARATIONS

/* A feed as cone_detector_pose_add_feed takes it. */
typedef struct cone_feed_fit {
  int is_found;
  double feed, error; /* in mm; the error is as in cone_calibration */
} cone_feed_fit;

/* Reads at most 256 views about the middle of the scan. The feed is sought too unless `feed` is
 * NULL. Views that settle nothing are no failure. */
cone_status cone_match_shared_rays(cone_view_pass *pass, int with_direction, cone_axis_fit *axis,
                                   cone_feed_fit *feed, cone_error *error);

CONE_END_DECLARATIONS

#endif
