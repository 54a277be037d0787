#include "recon/calibration/detector_pose.h"

#include "conebeam/calibration.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/geometry/acquisition.h"

cone_status cone_detector_pose_find(const cone_geometry *geometry, const cone_detector *detector,
                                    const cone_allocator *allocator, cone_detector_pose *setup,
                                    cone_error *error) {
  cone_fdk_settings settings;
  cone_fdk_default_settings(&settings);
  settings.allocator = allocator ? *allocator : settings.allocator;
  cone_acquisition acquisition;
  const cone_status status =
      cone_acquisition_open(&acquisition, geometry, detector, &settings, error);
  if (status == CONE_OK) {
    const cone_basis *axes = &acquisition.frame.axes;
    *setup = (cone_detector_pose){.geometry = geometry,
                                  .detector = *detector,
                                  .isocentre = acquisition.frame.centre,
                                  .frame = {axes->z, axes->x, axes->y},
                                  .leans = acquisition.leaning.leans,
                                  .across = acquisition.turned,
                                  .is_helical = cone_is_helical(&acquisition)};
  }
  cone_acquisition_close(&acquisition);
  return status;
}

cone_vector cone_detector_pose_source(const cone_detector_pose *setup, int64_t view) {
  const cone_vector source = setup->geometry->views[view].pose.source;
  const int parallel = setup->geometry->beam == CONE_BEAM_PARALLEL;
  return cone_into(&setup->frame, parallel ? source : cone_minus(source, setup->isocentre));
}

/* Rodrigues' rotation about a unit vector. */
static cone_vector turn(cone_vector v, cone_vector axis, double angle) {
  const cone_vector in_plane =
      cone_step(cone_scaled(v, cos(angle)), sin(angle), cone_cross(axis, v));
  return cone_step(in_plane, (1 - cos(angle)) * cone_dot(axis, v), axis);
}

static cone_pose turn_detector(cone_pose pose, cone_vector pivot, cone_vector axis, double angle) {
  pose.origin = cone_step(pivot, 1, turn(cone_minus(pose.origin, pivot), axis, angle));
  pose.across = turn(pose.across, axis, angle);
  pose.along = turn(pose.along, axis, angle);
  return pose;
}

cone_pose cone_detector_pose_in_view(const cone_detector_pose *setup, int64_t view,
                                     cone_pose_change change) {
  const cone_geometry *geometry = setup->geometry;
  cone_pose pose = cone_pose_in_pixels(&geometry->views[view].pose, &setup->detector);
  pose.origin = cone_step(pose.origin, -change.offset, setup->across ? pose.along : pose.across);
  return turn_detector(pose, geometry->beam == CONE_BEAM_CONE ? pose.source : setup->isocentre,
                       cone_unit(cone_cross(pose.across, pose.along)), change.tilt);
}

void cone_detector_pose_project(const cone_detector_pose *setup, const cone_pose *pose,
                                cone_vector point, double pixel[2]) {
  double matrix[12];
  cone_pose_matrix(pose, setup->geometry->beam, matrix);
  const double depth = cone_dot(cone_vector_load(matrix + 8), point) + matrix[11];
  pixel[0] = (cone_dot(cone_vector_load(matrix), point) + matrix[3]) / depth;
  pixel[1] = (cone_dot(cone_vector_load(matrix + 4), point) + matrix[7]) / depth;
}

void cone_detector_pose_axis_pixel(const cone_detector_pose *setup, int64_t view,
                                   cone_pose_change change, double pixel[2]) {
  const cone_pose pose = cone_detector_pose_in_view(setup, view, change);
  cone_detector_pose_project(setup, &pose, setup->isocentre, pixel);
}

double cone_detector_pose_lever(const cone_detector_pose *setup) {
  const cone_detector *detector = &setup->detector;
  const int along = 1 - setup->across;
  return (double)detector->size[along] * detector->spacing[along] /
         (2 * detector->spacing[setup->across]);
}

double cone_detector_pose_angle(const cone_detector_pose *setup, int64_t view) {
  const cone_vector source = cone_detector_pose_source(setup, view);
  return atan2(source.y, source.x);
}

cone_pose cone_detector_pose_lifted(const cone_detector_pose *setup, cone_pose pose,
                                    double height) {
  pose.source = cone_step(pose.source, height, setup->frame.z);
  pose.origin = cone_step(pose.origin, height, setup->frame.z);
  return pose;
}

double cone_detector_pose_turns_to(const cone_detector_pose *setup, int64_t view) {
  const double step = cone_detector_pose_angle(setup, view) -
                      cone_detector_pose_angle(setup, cone_max(view - 1, 0));
  return fabs(remainder(step / (2 * CONE_PI), 1));
}

void cone_detector_pose_add_feed(const cone_detector_pose *setup, double feed,
                                 cone_geometry *geometry) {
  double turns = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    turns -= cone_detector_pose_turns_to(setup, k) / 2;
  }
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    turns += cone_detector_pose_turns_to(setup, k);
    geometry->views[k].pose =
        cone_detector_pose_lifted(setup, geometry->views[k].pose, feed * turns);
  }
}

/* Turns the source and the detector together about the rotation axis. */
static cone_pose turn_gantry(const cone_detector_pose *setup, cone_pose pose, double angle) {
  const cone_vector pivot =
      setup->geometry->beam == CONE_BEAM_CONE ? setup->isocentre : cone_vector_of(0, 0, 0);
  pose = turn_detector(pose, setup->isocentre, setup->frame.z, angle);
  pose.source = cone_step(pivot, 1, turn(cone_minus(pose.source, pivot), setup->frame.z, angle));
  return pose;
}

cone_status cone_detector_pose_scale_arc(const cone_detector_pose *setup, double factor,
                                         cone_geometry **scaled, cone_error *error) {
  const cone_geometry *geometry = setup->geometry;
  CONE_TRY(cone_geometry_begin(geometry, geometry->view_count, scaled, error));
  (*scaled)->beam = geometry->beam;
  (*scaled)->has_parameters = geometry->has_parameters;
  (*scaled)->radius = geometry->radius;
  double turned = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    turned += remainder(cone_detector_pose_angle(setup, k) -
                            cone_detector_pose_angle(setup, cone_max(k - 1, 0)),
                        2 * CONE_PI);
    cone_geometry_view *view = &(*scaled)->views[k];
    *view = geometry->views[k];
    if (geometry->has_parameters) {
      view->parameters.gantry_angle += (factor - 1) * turned;
      view->pose = cone_pose_from_parameters(&view->parameters);
    } else {
      view->pose = turn_gantry(setup, view->pose, (factor - 1) * turned);
    }
  }
  return cone_geometry_end(CONE_OK, scaled, error);
}

cone_pose cone_detector_pose_changed(const cone_detector_pose *setup, int64_t view,
                                     cone_pose_change change) {
  cone_pose pose = cone_detector_pose_in_view(setup, view, change);
  if (change.reversed) {
    pose = turn_gantry(setup, pose, -2 * cone_detector_pose_angle(setup, view));
  }
  return cone_pose_in_millimetres(&pose, &setup->detector);
}

/* The same change in RTK's terms, so that what it does not touch keeps its exact value. The
 * in-plane angle turns the source offset with the detector, which must be undone. */
static cone_view_parameters changed_parameters(const cone_detector_pose *setup, int64_t view,
                                               cone_pose_change change) {
  cone_view_parameters p = setup->geometry->views[view].parameters;
  const double *direction = setup->detector.direction;
  const int mirrored = direction[0] * direction[3] < direction[1] * direction[2];
  const double tilt = mirrored ? -change.tilt : change.tilt;
  const double x = p.source_offset[0], y = p.source_offset[1];
  const double source[2] = {x * cos(tilt) + y * sin(tilt), y * cos(tilt) - x * sin(tilt)};
  const double distance = change.offset * setup->detector.spacing[setup->across];
  for (int k = 0; k < 2; ++k) {
    if (setup->geometry->beam == CONE_BEAM_CONE) {
      p.projection_offset[k] += source[k] - p.source_offset[k];
      p.source_offset[k] = source[k];
    }
    p.projection_offset[k] -= distance * direction[2 * k + setup->across];
  }
  p.in_plane_angle += tilt;
  p.gantry_angle = change.reversed ? 0 - p.gantry_angle : p.gantry_angle;
  return p;
}

static cone_status check_change(const cone_calibration *calibration, cone_error *error) {
  if (!(fabs(calibration->offset) <= CONE_MAX_DETECTOR_SIZE &&
        fabs(calibration->tilt) <= CONE_PI)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the calibration has an offset of %g pixels and a tilt of %g radians",
                          calibration->offset, calibration->tilt);
  }
  return CONE_OK;
}

cone_status cone_calibration_apply(const cone_calibration *calibration,
                                   const cone_geometry *geometry, const cone_detector *detector,
                                   cone_geometry **corrected, cone_error *error) {
  if (corrected) {
    *corrected = NULL;
  }
  cone_detector_pose setup;
  cone_calibration copy = {0};
  CONE_TRY(cone_hal_copy_in(&copy, sizeof copy, calibration,
                            CONE_SIZE_THROUGH(cone_calibration, across), "cone_calibration",
                            error));
  calibration = &copy;
  CONE_TRY(check_change(calibration, error));
  CONE_TRY(cone_detector_pose_find(geometry, detector, NULL, &setup, error));
  CONE_TRY(cone_geometry_begin(geometry, geometry->view_count, corrected, error));
  const cone_pose_change change = {calibration->offset, calibration->tilt, calibration->reversed};
  (*corrected)->beam = geometry->beam;
  (*corrected)->has_parameters = geometry->has_parameters;
  (*corrected)->radius = geometry->radius;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    cone_geometry_view *view = &(*corrected)->views[k];
    *view = geometry->views[k];
    if (geometry->has_parameters) {
      view->parameters = changed_parameters(&setup, k, change);
      view->pose = cone_pose_from_parameters(&view->parameters);
    } else {
      view->pose = cone_detector_pose_changed(&setup, k, change);
    }
  }
  return cone_geometry_end(CONE_OK, corrected, error);
}
