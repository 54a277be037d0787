/* Geometries from projection matrices. */
#include <inttypes.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/base/least_squares.h"
#include "recon/geometry/geometry.h"

/* The volume of a matrix's three rows, scaled to unit length, below which it counts as singular. */
#define LEAST_VOLUME 1e-12

static int is_parallel(const double matrix[12]) {
  return matrix[8] == 0 && matrix[9] == 0 && matrix[10] == 0;
}

/* The matrix's first three columns, as rows. A parallel beam gets its ray direction for a third. */
static cone_basis rows_of(const double matrix[12]) {
  cone_basis rows = {cone_vector_load(matrix), cone_vector_load(matrix + 4),
                     cone_vector_load(matrix + 8)};
  if (is_parallel(matrix)) {
    rows.x = cone_scaled(rows.x, 1 / matrix[11]);
    rows.y = cone_scaled(rows.y, 1 / matrix[11]);
    rows.z = cone_unit(cone_cross(rows.x, rows.y));
  }
  return rows;
}

/* The pose in pixels. A cone's detector may come out on the wrong side of the source. */
static cone_pose pose_of(const double matrix[12], double pitch) {
  const cone_basis rows = rows_of(matrix);
  const cone_basis dual = cone_dual(&rows);
  if (is_parallel(matrix)) {
    const cone_vector origin = {-matrix[3] / matrix[11], -matrix[7] / matrix[11], 0};
    return (cone_pose){rows.z, cone_out_of(&dual, origin), dual.x, dual.y};
  }
  const cone_vector source =
      cone_out_of(&dual, cone_vector_of(-matrix[3], -matrix[7], -matrix[11]));
  const double scale = pitch / cone_length(dual.x);
  return (cone_pose){source, cone_step(source, scale, dual.z), cone_scaled(dual.x, scale),
                     cone_scaled(dual.y, scale)};
}

/* The point nearest the lines from each source through its detector's centre; they are the same on
 * either side. If they do not cross, the world's origin. */
static cone_vector point_in_view(const cone_geometry *geometry, const cone_detector *detector) {
  cone_least_squares fit = {.unknowns = 3};
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose *pose = &geometry->views[k].pose;
    const cone_vector centre = cone_pose_point(pose, (double)(detector->size[0] - 1) / 2,
                                               (double)(detector->size[1] - 1) / 2);
    const cone_vector ray = cone_unit(cone_minus(centre, pose->source));
    const cone_vector side = cone_unit(cone_cross(ray, pose->along));
    const cone_vector normals[2] = {side, cone_cross(ray, side)};
    for (int n = 0; n < 2; ++n) {
      double factors[3];
      cone_vector_store(normals[n], factors);
      cone_least_squares_add(&fit, factors, cone_dot(normals[n], pose->source));
    }
  }
  double point[3] = {0, 0, 0};
  cone_least_squares_solve(&fit, point);
  return cone_vector_load(point);
}

/* A matrix and its negative are one projection. The detector is on the side of the object. */
static void face(cone_pose *pose, cone_vector object) {
  const cone_vector normal = cone_cross(pose->across, pose->along);
  const cone_vector ray = cone_minus(pose->origin, pose->source);
  if (cone_dot(normal, ray) * cone_dot(normal, cone_minus(object, pose->source)) < 0) {
    *pose = (cone_pose){pose->source, cone_minus(pose->source, ray), cone_scaled(pose->across, -1),
                        cone_scaled(pose->along, -1)};
  }
}

static cone_status set_matrices(cone_geometry *geometry, const double *matrices,
                                const cone_detector *detector, cone_error *error) {
  CONE_TRY(cone_detector_check(detector, error));
  geometry->beam = is_parallel(matrices) ? CONE_BEAM_PARALLEL : CONE_BEAM_CONE;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const double *matrix = matrices + 12 * k;
    const cone_basis rows = rows_of(matrix);
    const cone_basis units = {cone_unit(rows.x), cone_unit(rows.y), cone_unit(rows.z)};
    if (!(fabs(cone_determinant(&units)) > LEAST_VOLUME) ||
        !isfinite(matrix[3] + matrix[7] + matrix[11])) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "view %" PRId64 ": the matrix is singular or not finite", k);
    }
    if (is_parallel(matrix) != is_parallel(matrices)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "view %" PRId64 ": the matrices mix cone and parallel views", k);
    }
    geometry->views[k].pose = pose_of(matrix, detector->spacing[0]);
  }
  const int cone = geometry->beam == CONE_BEAM_CONE;
  const cone_vector object = cone ? point_in_view(geometry, detector) : cone_vector_of(0, 0, 0);
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    cone_pose *pose = &geometry->views[k].pose;
    if (cone) {
      face(pose, object);
    }
    *pose = cone_pose_in_millimetres(pose, detector);
  }
  return CONE_OK;
}

cone_status cone_geometry_from_matrices(const double *matrices, int64_t view_count,
                                        const cone_detector *detector, cone_geometry **geometry,
                                        cone_error *error) {
  CONE_TRY(cone_geometry_begin(matrices, view_count, geometry, error));
  return cone_geometry_end(set_matrices(*geometry, matrices, detector, error), geometry, error);
}
