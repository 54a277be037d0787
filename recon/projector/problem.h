/* What a projector is to compute, worked out once for all its operators. */
#ifndef RECON_PROJECTOR_PROBLEM_H
#define RECON_PROJECTOR_PROBLEM_H

#include "conebeam/projector.h"
#include "hal/project.h"
#include "recon/engine/slabs.h"
#include "recon/geometry/pose.h"

/* Components of a ray that differ by less than this share tie for its main axis. It is well above
 * the rounding of float32, so that every back end settles an exact tie alike. */
#define CONE_AXIS_TIE 2e-6

typedef struct cone_projector_problem {
  cone_projector_settings settings; /* its kernel is valid only during create */
  cone_grid grid;
  cone_detector detector;
  double radius; /* of the detector, or 0 */
  int64_t view_count;
  cone_pose *poses; /* in (u, v) */

  /* The same in the HAL's terms */
  int turned; /* the detector's columns and rows change places */
  cone_volume_shape volume;
  hal_beam beam;
  hal_rays *rays;
  /* If it is not 0, FDK's kernels can apply B, with t / this as their w. */
  double middle_t;
} cone_projector_problem;

/* `settings` have been checked. On failure the problem must still be closed. */
cone_status cone_projector_problem_open(cone_projector_problem *problem,
                                        const cone_geometry *geometry,
                                        const cone_detector *detector, const cone_grid *grid,
                                        const cone_projector_settings *settings, cone_error *error);

/* Accepts a zeroed problem. */
void cone_projector_problem_close(cone_projector_problem *problem);

#endif
