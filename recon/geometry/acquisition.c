#include "recon/geometry/acquisition.h"

#include <inttypes.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/geometry/orbit_checks.h"
#include "recon/geometry/orbits/virtual_detector.h"

/* Rows that rise by less than this sine, of 3 degrees, are filtered as they are. That changes a
 * long object by 0.14 %, and spares it an interpolation. */
#define LEAST_LEVELLED_SINE 0.0523
/* The tangent of the steepest rows that are levelled. */
#define STEEPEST_LEVELLED 2.0
/* A detector whose normal rises by this sine, of 5 degrees, looks out of the sources' plane. */
#define LEAST_LEANING_SINE 0.0872

/* The cosine of the angle between a detector axis and the rotation axis. */
static double steepness(const cone_acquisition *acquisition, cone_vector direction) {
  return fabs(cone_dot(cone_unit(direction), acquisition->frame.axes.y));
}

static int is_turned(const cone_acquisition *acquisition, const cone_geometry *geometry) {
  double vote = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose pose = cone_pose_in_pixels(&geometry->views[k].pose, &acquisition->detector);
    vote += steepness(acquisition, pose.across) - steepness(acquisition, pose.along);
  }
  return vote > 0;
}

/* The view's own axes, for a pose in the orbit's frame. */
static cone_basis axes_of(const cone_pose *pose, cone_beam beam) {
  cone_vector z = pose->source;
  if (beam == CONE_BEAM_CONE) {
    z = cone_unit(cone_cross(pose->across, pose->along));
    z = cone_scaled(z, cone_dot(z, cone_minus(pose->source, pose->origin)) < 0 ? -1 : 1);
  }
  cone_vector y = cone_unit(cone_cross(z, pose->across));
  y = cone_scaled(y, y.y < 0 ? -1 : 1);
  return (cone_basis){cone_cross(y, z), y, z};
}

cone_pose cone_orbit_pose(const cone_acquisition *acquisition, const cone_pose *pose) {
  const cone_orbit_frame *frame = &acquisition->frame;
  return (cone_pose){acquisition->beam == CONE_BEAM_CONE ? cone_orbit_point(frame, pose->source)
                                                         : cone_into(&frame->axes, pose->source),
                     cone_orbit_point(frame, pose->origin), cone_into(&frame->axes, pose->across),
                     cone_into(&frame->axes, pose->along)};
}

cone_pose cone_levelled_pose(const cone_aligned_view *view) {
  cone_pose pose = view->pose;
  pose.origin = cone_step(pose.origin, -view->level_slope * view->level_column, pose.along);
  pose.across = cone_step(pose.across, view->level_slope, pose.along);
  return pose;
}

/* The ramp must run square to the axis. Rows are levelled about the column where the axis crosses
 * the middle row, so that the field keeps its height. `pose` is in the orbit's frame. */
static void choose_levelling(const cone_acquisition *acquisition, const cone_pose *pose,
                             cone_aligned_view *view) {
  const double rise = cone_unit(pose->across).y;
  view->level_slope = view->level_column = 0;
  if (acquisition->rtk_weights || cone_is_helical(acquisition) || acquisition->rows < 2 ||
      fabs(rise) < LEAST_LEVELLED_SINE ||
      fabs(rise) > STEEPEST_LEVELLED * fabs(cone_unit(pose->along).y)) {
    return;
  }
  const cone_vector sideways = {pose->source.z, 0, -pose->source.x};
  const double column =
      -cone_dot(sideways, cone_pose_point(pose, 0, (acquisition->rows - 1) / 2.0)) /
      cone_dot(sideways, pose->across);
  /* The back ends get these as floats. */
  view->level_slope = (float)(-pose->across.y / pose->along.y);
  view->level_column = (float)fmin(fmax(column, 0), acquisition->columns - 1);
}

cone_pose cone_stored_pose(const cone_acquisition *acquisition, const cone_geometry *geometry,
                           int64_t index) {
  const cone_pose pose = cone_pose_in_pixels(&geometry->views[index].pose, &acquisition->detector);
  return acquisition->turned ? (cone_pose){pose.source, pose.origin, pose.along, pose.across}
                             : pose;
}

cone_status cone_acquisition_align(const cone_acquisition *acquisition,
                                   const cone_geometry *geometry, int64_t index,
                                   cone_aligned_view *view, cone_error *error) {
  const int cone = acquisition->beam == CONE_BEAM_CONE;
  view->pose = acquisition->is_resampled ? cone_virtual_pose(acquisition, geometry, index)
                                         : cone_stored_pose(acquisition, geometry, index);
  const cone_pose pose = cone_orbit_pose(acquisition, &view->pose);
  view->source = pose.source;
  choose_levelling(acquisition, &pose, view);
  const cone_basis axes = axes_of(&pose, acquisition->beam);
  const cone_vector source = cone_into(&axes, pose.source);
  const cone_vector origin = cone_into(&axes, pose.origin);
  const cone_vector across = cone_into(&axes, pose.across);
  const cone_vector along = cone_into(&axes, pose.along);

  view->gantry_angle = atan2(axes.z.x, axes.z.z);
  view->source_angle = atan2(pose.source.x, pose.source.z);
  view->sid = source.z;
  view->sdd = source.z - origin.z;
  view->source_x = cone ? source.x : 0;
  view->source_y = cone ? source.y : 0;
  cone_vector_store(cone_vector_of(origin.x, across.x, along.x), view->x);
  cone_vector_store(cone_vector_of(origin.y, across.y, along.y), view->y);

  if (!(view->sid >= CONE_LEAST_LENGTH)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "view %" PRId64 ": the detector is on the far side of the source from "
                          "the rotation axis",
                          index);
  }
  if (fabs(axes.x.y) > 2 * fabs(axes.y.y)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "view %" PRId64 ": the detector is turned by about a quarter against "
                          "that of the other views; " CONE_USE_A_SOLVER,
                          index);
  }
  return CONE_OK;
}

/* In laminography the object is not in the plane of the sources, but where the central rays cross
 * the axis. This moves the centre of a fitted frame there. */
static void centre_on_central_rays(cone_acquisition *acquisition, const cone_geometry *geometry) {
  const int64_t *size = acquisition->detector.size;
  double sine = 0;
  double height = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose world = cone_pose_in_pixels(&geometry->views[k].pose, &acquisition->detector);
    const cone_pose pose = cone_orbit_pose(acquisition, &world);
    const double i = (double)(size[0] - 1) / 2;
    const double j = (double)(size[1] - 1) / 2;
    sine += fabs(axes_of(&pose, acquisition->beam).z.y) / (double)geometry->view_count;
    height +=
        cone_height_at_axis(cone_pose_point(&pose, i, j), cone_ray(acquisition, &pose, i, j)) /
        (double)geometry->view_count;
  }
  if (sine >= LEAST_LEANING_SINE && isfinite(height)) {
    acquisition->frame.centre =
        cone_step(acquisition->frame.centre, height, acquisition->frame.axes.y);
  }
}

/* RTK has no weights for a helix, so there `rtk_weights` changes nothing. */
static cone_status find_frame(cone_acquisition *acquisition, const cone_geometry *geometry,
                              cone_error *error) {
  if (cone_is_helix(geometry, &acquisition->detector, &acquisition->frame)) {
    acquisition->rtk_weights = 0;
    return cone_helix_trace(acquisition, geometry, error);
  }
  CONE_TRY(cone_orbit_frame_find(geometry, acquisition->rtk_weights, &acquisition->frame, error));
  if (acquisition->frame.fitted && !acquisition->rtk_weights) {
    centre_on_central_rays(acquisition, geometry);
  }
  return CONE_OK;
}

cone_status cone_acquisition_open(cone_acquisition *acquisition, const cone_geometry *geometry,
                                  const cone_detector *detector, const cone_fdk_settings *settings,
                                  cone_error *error) {
  *acquisition = (cone_acquisition){.allocator = settings->allocator,
                                    .rtk_weights = settings->rtk_weights != 0};
  CONE_TRY(cone_geometry_check_view(geometry, 0, error));
  CONE_TRY(cone_detector_check(detector, error));
  acquisition->beam = geometry->beam;
  acquisition->detector = *detector;
  acquisition->view_count = geometry->view_count;
  CONE_TRY(find_frame(acquisition, geometry, error));
  acquisition->turned = is_turned(acquisition, geometry);
  acquisition->columns = (int32_t)detector->size[acquisition->turned ? 1 : 0];
  acquisition->rows = (int32_t)detector->size[acquisition->turned ? 0 : 1];
  acquisition->is_resampled = cone_is_helical(acquisition) || geometry->radius != 0;
  if (acquisition->is_resampled) {
    CONE_TRY(cone_virtual_detector_choose(acquisition, geometry, settings, error));
  } else {
    CONE_TRY(cone_laminography_find(acquisition, geometry, error));
    acquisition->is_resampled = acquisition->leaning.is_resampled;
  }

  acquisition->views = cone_hal_allocate(
      &acquisition->allocator, (size_t)geometry->view_count * sizeof *acquisition->views, error);
  if (!acquisition->views) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    CONE_TRY(cone_acquisition_align(acquisition, geometry, k, &acquisition->views[k], error));
  }
  if (cone_is_helical(acquisition)) {
    return cone_helix_find_field(acquisition, settings, error);
  }
  CONE_TRY(cone_refuse_other_orbit(acquisition, error));
  CONE_TRY(cone_acquisition_find_gaps(acquisition, settings, error));
  CONE_TRY(cone_acquisition_find_field(acquisition, geometry, settings, error));
  CONE_TRY(cone_acquisition_share_angles(acquisition, error));
  cone_check_orbit(acquisition, &settings->logger);
  return CONE_OK;
}

void cone_acquisition_close(cone_acquisition *acquisition) {
  cone_hal_release(&acquisition->allocator, acquisition->views);
  acquisition->views = NULL;
  cone_helix_close(&acquisition->helix, &acquisition->allocator);
}

/* The stored pitch across the axis, scaled to the isocentre. */
static double pixel_size_of(const cone_acquisition *acquisition, const cone_geometry *geometry) {
  if (cone_is_helical(acquisition)) {
    return acquisition->helix.step[0] * acquisition->helix.radius;
  }
  const cone_aligned_view *view = acquisition->views;
  const double coarser = cone_length(cone_stored_pose(acquisition, geometry, 0).across) /
                         cone_length(view->pose.across);
  return fabs(view->x[1]) * cone_shrink(acquisition, view) * coarser;
}

cone_status cone_geometry_get_orbit(const cone_geometry *geometry, const cone_detector *detector,
                                    cone_orbit *orbit, cone_error *error) {
  if (!orbit) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the orbit is NULL");
  }
  const cone_fdk_settings settings = {.displaced_detector = 1,
                                      .short_scan_gap = CONE_DEFAULT_SHORT_SCAN_GAP};
  cone_acquisition acquisition;
  const cone_status status =
      cone_acquisition_open(&acquisition, geometry, detector, &settings, error);
  if (status == CONE_OK) {
    const cone_orbit_frame *frame = &acquisition.frame;
    const cone_vector field = {acquisition.field.x, 0, acquisition.field.z};
    *orbit = (cone_orbit){.arc = acquisition.arc,
                          .pixel_size = pixel_size_of(&acquisition, geometry),
                          .field_radius = acquisition.field.radius,
                          .field_bottom = acquisition.bottom,
                          .field_top = acquisition.top};
    cone_vector_store(frame->centre, orbit->isocentre);
    cone_vector_store(frame->axes.y, orbit->axis);
    cone_vector_store(frame->axes.z, orbit->first_ray);
    cone_vector_store(cone_step(frame->centre, 1, cone_out_of(&frame->axes, field)),
                      orbit->field_centre);
  }
  cone_acquisition_close(&acquisition);
  return status;
}
