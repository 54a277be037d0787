/* Geometries from parameters and vectors, and their views in each form. */
#include "recon/geometry/geometry.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"

/* The sine of the least angle between a detector's axes, or between it and the rays. */
#define LEAST_SINE 1e-3

cone_status cone_geometry_begin(const void *input, int64_t view_count, cone_geometry **geometry,
                                cone_error *error) {
  if (!geometry) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the geometry is NULL");
  }
  *geometry = NULL;
  if (view_count < 1 || view_count > CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the geometry has %" PRId64 " views; it must have 1 to %d", view_count,
                          CONE_MAX_VIEWS);
  }
  if (!input) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the geometry's views are NULL");
  }
  cone_geometry *made =
      cone_hal_allocate_zeros(NULL, sizeof *made + (size_t)view_count * sizeof *made->views, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->view_count = view_count;
  made->views = (cone_geometry_view *)(made + 1);
  for (int64_t k = 0; k < view_count; ++k) {
    made->views[k].collimation = (cone_collimation){DBL_MAX, DBL_MAX, DBL_MAX, DBL_MAX};
  }
  *geometry = made;
  return CONE_OK;
}

static int is_length(double length) {
  return length >= CONE_LEAST_LENGTH && length <= CONE_GREATEST_LENGTH;
}

static const char *fault_of(const cone_pose *pose, cone_beam beam) {
  if (!(cone_length(pose->source) <= CONE_GREATEST_LENGTH &&
        cone_length(pose->origin) <= CONE_GREATEST_LENGTH)) {
    return "the source or the detector is not at a finite place, or the rays have no direction";
  }
  if (!is_length(cone_length(pose->across)) || !is_length(cone_length(pose->along))) {
    return "a pixel step is zero or not finite";
  }
  const cone_vector normal = cone_cross(cone_unit(pose->across), cone_unit(pose->along));
  if (cone_length(normal) < LEAST_SINE) {
    return "the detector's rows and columns are parallel";
  }
  if (beam == CONE_BEAM_PARALLEL) {
    return fabs(cone_dot(normal, pose->source)) < LEAST_SINE ? "the rays run along the detector"
                                                             : NULL;
  }
  return is_length(fabs(cone_dot(normal, cone_minus(pose->source, pose->origin))))
             ? NULL
             : "the source lies in the detector's plane";
}

cone_status cone_geometry_end(cone_status status, cone_geometry **geometry, cone_error *error) {
  for (int64_t k = 0; status == CONE_OK && k < (*geometry)->view_count; ++k) {
    const char *fault = fault_of(&(*geometry)->views[k].pose, (*geometry)->beam);
    if (fault) {
      status = cone_error_set(error, CONE_INVALID_ARGUMENT, "view %" PRId64 ": %s", k, fault);
    }
  }
  if (status != CONE_OK) {
    cone_geometry_destroy(*geometry);
    *geometry = NULL;
  }
  return status;
}

static cone_status check_parameters(const cone_view_parameters *p, int64_t view, cone_beam beam,
                                    cone_error *error) {
  const struct {
    const char *name;
    double value;
  } all[] = {{"source-to-isocentre distance", p->source_to_isocentre},
             {"source-to-detector distance", p->source_to_detector},
             {"gantry angle", p->gantry_angle},
             {"out-of-plane angle", p->out_of_plane_angle},
             {"in-plane angle", p->in_plane_angle},
             {"source offset in x", p->source_offset[0]},
             {"source offset in y", p->source_offset[1]},
             {"projection offset in x", p->projection_offset[0]},
             {"projection offset in y", p->projection_offset[1]}};

  for (size_t k = 0; k < sizeof all / sizeof *all; ++k) {
    if (!(fabs(all[k].value) <= CONE_GREATEST_LENGTH)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "view %" PRId64 ": the %s is %g", view,
                            all[k].name, all[k].value);
    }
  }
  const double sid = p->source_to_isocentre;
  const double sdd = p->source_to_detector;
  if ((sdd == 0) != (beam == CONE_BEAM_PARALLEL)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "view %" PRId64 ": the source-to-detector distance is %g, which mixes "
                          "cone and parallel views",
                          view, sdd);
  }
  /* Two negative distances are RTK's way to describe a detector that is seen from behind. In a
   * parallel beam the first only places the detector along the rays, and RTK gives it either sign.
   */
  if (beam == CONE_BEAM_CONE && !(sid * sdd > 0)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "view %" PRId64 ": the source-to-isocentre distance is %g and the "
                          "source-to-detector distance is %g; both must be positive",
                          view, sid, sdd);
  }
  return CONE_OK;
}

static cone_status set_parameters(cone_geometry *geometry, int64_t view,
                                  const cone_view_parameters *parameters,
                                  const cone_collimation *jaws, cone_error *error) {
  if (view == 0) {
    geometry->has_parameters = 1;
    geometry->beam = parameters->source_to_detector == 0 ? CONE_BEAM_PARALLEL : CONE_BEAM_CONE;
  }
  CONE_TRY(check_parameters(parameters, view, geometry->beam, error));
  if (jaws) {
    if (!(jaws->u_lower > -jaws->u_upper && jaws->v_lower > -jaws->v_upper)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "view %" PRId64 ": the jaws are closed or not numbers (u %g and %g, "
                            "v %g and %g)",
                            view, jaws->u_lower, jaws->u_upper, jaws->v_lower, jaws->v_upper);
    }
    geometry->views[view].collimation = *jaws;
  }
  geometry->views[view].parameters = *parameters;
  geometry->views[view].pose = cone_pose_from_parameters(parameters);
  return CONE_OK;
}

cone_status cone_geometry_from_parameters(const cone_view_parameters *views,
                                          const cone_collimation *collimation, int64_t view_count,
                                          cone_geometry **geometry, cone_error *error) {
  CONE_TRY(cone_geometry_begin(views, view_count, geometry, error));
  cone_status status = CONE_OK;
  for (int64_t k = 0; status == CONE_OK && k < view_count; ++k) {
    status = set_parameters(*geometry, k, &views[k], collimation ? &collimation[k] : NULL, error);
  }
  return cone_geometry_end(status, geometry, error);
}

cone_status cone_geometry_circular(const cone_view_parameters *first, int64_t view_count,
                                   double arc, cone_geometry **geometry, cone_error *error) {
  CONE_TRY(cone_geometry_begin(first, view_count, geometry, error));
  cone_status status =
      isfinite(arc) ? CONE_OK : cone_error_set(error, CONE_INVALID_ARGUMENT, "the arc is %g", arc);
  for (int64_t k = 0; status == CONE_OK && k < view_count; ++k) {
    cone_view_parameters view = *first;
    view.gantry_angle += arc * (double)k / (double)view_count;
    status = set_parameters(*geometry, k, &view, NULL, error);
  }
  return cone_geometry_end(status, geometry, error);
}

static cone_status set_vectors(cone_geometry *geometry, const cone_view_vectors *views,
                               int64_t columns, int64_t rows, cone_detector *detector,
                               cone_error *error) {
  const cone_detector centred =
      cone_detector_centred(columns, rows, cone_length(cone_vector_load(views->column_step)),
                            cone_length(cone_vector_load(views->row_step)));
  CONE_TRY(cone_detector_check(&centred, error));
  *detector = centred;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_vector source = cone_vector_load(views[k].source);
    geometry->views[k].pose =
        (cone_pose){geometry->beam == CONE_BEAM_CONE ? source : cone_scaled(cone_unit(source), -1),
                    cone_vector_load(views[k].centre),
                    cone_scaled(cone_vector_load(views[k].column_step), 1 / centred.spacing[0]),
                    cone_scaled(cone_vector_load(views[k].row_step), 1 / centred.spacing[1])};
  }
  return CONE_OK;
}

cone_status cone_geometry_from_vectors(cone_beam beam, const cone_view_vectors *views,
                                       int64_t view_count, int64_t columns, int64_t rows,
                                       cone_geometry **geometry, cone_detector *detector,
                                       cone_error *error) {
  CONE_TRY(cone_geometry_begin(views, view_count, geometry, error));
  (*geometry)->beam = beam;
  const cone_status status =
      detector && (beam == CONE_BEAM_CONE || beam == CONE_BEAM_PARALLEL)
          ? set_vectors(*geometry, views, columns, rows, detector, error)
          : cone_error_set(error, CONE_INVALID_ARGUMENT,
                           "the place for the detector is NULL, or beam %d is unknown", (int)beam);
  return cone_geometry_end(status, geometry, error);
}

cone_status cone_geometry_copy(const cone_geometry *original, cone_geometry **geometry,
                               cone_error *error) {
  CONE_TRY(cone_geometry_begin(original, original ? original->view_count : 1, geometry, error));
  cone_geometry_view *views = (*geometry)->views;
  **geometry = *original;
  (*geometry)->views = memcpy(views, original->views, (size_t)original->view_count * sizeof *views);
  return CONE_OK;
}

void cone_geometry_destroy(cone_geometry *geometry) {
  cone_hal_release(NULL, geometry);
}

int64_t cone_geometry_view_count(const cone_geometry *geometry) {
  return geometry ? geometry->view_count : 0;
}

cone_beam cone_geometry_beam(const cone_geometry *geometry) {
  return geometry ? geometry->beam : CONE_BEAM_CONE;
}

cone_status cone_geometry_check_view(const cone_geometry *geometry, int64_t view,
                                     cone_error *error) {
  if (!geometry) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the geometry is NULL");
  }
  if (view < 0 || view >= geometry->view_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "there is no view %" PRId64 " in a geometry of %" PRId64 " views", view,
                          geometry->view_count);
  }
  return CONE_OK;
}

static cone_status check_request(const cone_geometry *geometry, int64_t view, const void *result,
                                 cone_error *error) {
  return result ? cone_geometry_check_view(geometry, view, error)
                : cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the view is NULL");
}

cone_status cone_geometry_get_parameters(const cone_geometry *geometry, int64_t view,
                                         cone_view_parameters *parameters,
                                         cone_collimation *collimation, cone_error *error) {
  CONE_TRY(check_request(geometry, view, parameters, error));
  const cone_geometry_view *stored = &geometry->views[view];
  if (geometry->has_parameters) {
    *parameters = stored->parameters;
  } else if (!cone_pose_to_parameters(&stored->pose, geometry->beam, parameters)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "RTK's nine parameters cannot describe view %" PRId64
                          ": its pixels are skewed, slanted or of another pitch",
                          view);
  }
  if (collimation) {
    *collimation = stored->collimation;
  }
  return CONE_OK;
}

cone_status cone_geometry_get_vectors(const cone_geometry *geometry, int64_t view,
                                      const cone_detector *detector, cone_view_vectors *vectors,
                                      cone_error *error) {
  CONE_TRY(check_request(geometry, view, vectors, error));
  CONE_TRY(cone_detector_check(detector, error));
  const cone_pose pose = cone_pose_in_pixels(&geometry->views[view].pose, detector);
  cone_vector_store(cone_scaled(pose.source, geometry->beam == CONE_BEAM_CONE ? 1 : -1),
                    vectors->source);
  cone_vector_store(cone_pose_point(&pose, (double)(detector->size[0] - 1) / 2,
                                    (double)(detector->size[1] - 1) / 2),
                    vectors->centre);
  cone_vector_store(pose.across, vectors->column_step);
  cone_vector_store(pose.along, vectors->row_step);
  return CONE_OK;
}

cone_status cone_geometry_get_matrix(const cone_geometry *geometry, int64_t view,
                                     const cone_detector *detector, double matrix[12],
                                     cone_error *error) {
  CONE_TRY(check_request(geometry, view, matrix, error));
  cone_pose pose = geometry->views[view].pose;
  if (detector) {
    CONE_TRY(cone_detector_check(detector, error));
    pose = cone_pose_in_pixels(&pose, detector);
  }
  cone_pose_matrix(&pose, geometry->beam, matrix);
  return CONE_OK;
}
