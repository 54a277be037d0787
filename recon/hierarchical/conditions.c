#include "recon/hierarchical/conditions.h"

#include "hal/base.h"

/* Beyond this, a window with one sample a voxel would alias more than direct FDK does. */
#define MOST_PIXELS_A_VOXEL 1.15
/* In voxels at a block's corner: how far a view's ray may lie from the mean orbit's, */
#define MOST_DISPLACEMENT 0.1
/* and how far a view may lie behind an earlier one. */
#define MOST_BACKLASH 0.02

/* With fewer, every slice would lie in the ripples of the detector's upper or lower edge. */
enum { FEWEST_ROWS = 16 };

/* So that a position fits 16 bits before the point. */
enum { MOST_VOXELS = 16384 };

static double degrees(double radians) {
  return radians * 180 / CONE_PI;
}

static cone_status check_sizes(const cone_hierarchy *hierarchy, cone_error *error) {
  const cone_direct_job *job = &hierarchy->job;
  const double scale = fmax(hierarchy->hal.scale[0], hierarchy->hal.scale[1]);
  if (job->rows < FEWEST_ROWS) {
    return cone_error_set(error, CONE_UNSUPPORTED, "the detector has %d rows, and %d are needed",
                          job->rows, FEWEST_ROWS);
  }
  if (!(scale <= MOST_PIXELS_A_VOXEL)) {
    return cone_error_set(
        error, CONE_UNSUPPORTED, "a voxel spans %.3g pixels %s the axis, and the limit is %.3g",
        scale, scale == hierarchy->hal.scale[0] ? "across" : "along", MOST_PIXELS_A_VOXEL);
  }
  if (cone_max(cone_max(job->columns, job->rows), job->size[2]) > MOST_VOXELS ||
      !(2 * hierarchy->farthest <= MOST_VOXELS)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the detector or the volume spans more than %d pixels or voxels",
                          MOST_VOXELS);
  }
  return CONE_OK;
}

static cone_status check_source(const cone_hierarchy *hierarchy, cone_error *error) {
  const hal_hierarchy *h = &hierarchy->hal;
  const double curvature = hierarchy->curvatures[1], radius = cone_hal_block_radius(h->side);
  if (!(curvature * radius <= HAL_MOST_PERSPECTIVE * h->nearest)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the source comes within %.0f voxels of the volume's corner, and must "
                          "stay %.0f away",
                          fmax(h->nearest / curvature, 0), ceil(radius / HAL_MOST_PERSPECTIVE));
  }
  const double step = fmax(h->scale[0], h->scale[1]) / h->nearest;
  if (step > HAL_MOST_STEP) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "a voxel nearest the source spans %.3g pixels, and the limit is %.3g",
                          step, HAL_MOST_STEP);
  }
  const double last = hierarchy->job.size[2] - 1;
  const double lean = fmax(fabs(h->slope), fabs(h->slope - h->curvature * last)) / h->nearest;
  if (lean > HAL_MOST_LEAN) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "rays cross the slices at up to %.1f degrees, and the limit is %.1f",
                          degrees(atan(lean)), degrees(atan(HAL_MOST_LEAN)));
  }
  return CONE_OK;
}

static cone_status check_orbit(const cone_hierarchy *hierarchy, cone_error *error) {
  const hal_hierarchy *h = &hierarchy->hal;
  const double radius = cone_hal_block_radius(h->side), last = hierarchy->job.size[2] - 1;
  double reached = -INFINITY;
  for (int32_t k = 0; k < hierarchy->job.view_count; ++k) {
    const hal_upright_view *view = &hierarchy->views[k];
    const double slope = view->slope - h->slope, curvature = view->curvature - h->curvature;
    const double lean = fmax(fabs(slope), fabs(slope - curvature * last));
    const double displacement =
        (lean + radius * fabs(curvature)) * radius / (h->nearest * h->nearest);
    if (!(displacement <= MOST_DISPLACEMENT)) {
      return cone_error_set(error, CONE_UNSUPPORTED,
                            "the source of view %d is off a circle about the volume's axis; the "
                            "slices must lie across the rotation axis, and have square voxels",
                            k);
    }
    reached = fmax(reached, view->angle * h->direction);
    if ((reached - view->angle * h->direction) * radius > MOST_BACKLASH) {
      return cone_error_set(error, CONE_UNSUPPORTED,
                            "the views must be in the order of their angles, but view %d turns "
                            "back by %.3g degrees",
                            k, degrees(reached - view->angle * h->direction));
    }
  }
  return CONE_OK;
}

cone_status cone_hierarchy_check_blocks(const cone_hierarchy *hierarchy, cone_error *error) {
  CONE_TRY(check_sizes(hierarchy, error));
  CONE_TRY(check_source(hierarchy, error));
  return check_orbit(hierarchy, error);
}

cone_status cone_hierarchy_check_tilt(const cone_hierarchy *hierarchy, int32_t view, double u,
                                      double v, cone_error *error) {
  const double *m = hierarchy->views[view].to_pixel;
  const double c = m[6] * u + m[7] * v + m[8];
  for (int64_t axis = 0; axis < 2; ++axis) {
    const double *row = m + 3 * axis;
    const double pixel = (row[0] * u + row[1] * v + row[2]) / c;
    const double stretch = fabs(fabs(row[axis] - pixel * m[6 + axis]) / c - 1);
    const double shear = fabs(row[1 - axis] - pixel * m[7 - axis]) / c;
    if (!(stretch <= HAL_MOST_STRETCH && shear <= HAL_MOST_SHEAR)) {
      return cone_error_set(error, CONE_UNSUPPORTED,
                            "the detector of view %d is tilted too far: setting it upright would "
                            "stretch it by %.0f %% and shear it by %.0f %%, and the limits are "
                            "%.0f %% and %.0f %%",
                            view, 100 * stretch, 100 * shear, 100 * HAL_MOST_STRETCH,
                            100 * HAL_MOST_SHEAR);
    }
  }
  return CONE_OK;
}
