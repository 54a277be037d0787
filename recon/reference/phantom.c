#include "conebeam/phantom.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/base/vector.h"
#include "recon/geometry/orbits/cylinder.h"

/* Rows are summed in double, in runs that fit on the stack, since these calls never allocate. */
#define RUN_LENGTH 512

/* How far the columns of a direction may be from orthonormal. */
#define ROTATION_TOLERANCE 1e-5

/* The vectors first + k * step, for whole k. */
typedef struct progression {
  cone_vector first, step;
} progression;

/* Neighbouring pixels or voxels of one row. */
typedef struct run {
  int64_t length;
  progression points;     /* a voxel's centre, or the point where a pixel's ray starts */
  progression directions; /* of the rays. Only one of the two progressions has a step */
  double sums[RUN_LENGTH];
} run;

cone_ellipsoid cone_ellipsoid_upright(const double centre[3], const double semi_axes[3],
                                      double density) {
  return (cone_ellipsoid){.centre = {centre[0], centre[1], centre[2]},
                          .semi_axes = {semi_axes[0], semi_axes[1], semi_axes[2]},
                          .direction = {1, 0, 0, 0, 1, 0, 0, 0, 1},
                          .density = density};
}

void cone_phantom_shepp_logan(double scale,
                              cone_ellipsoid ellipsoids[CONE_SHEPP_LOGAN_ELLIPSOIDS]) {
  /* The table of Kak and Slaney, Principles of Computerized Tomographic Imaging, with y and z
   * exchanged. The angle turns the first semi-axis from x towards z. */
  static const struct {
    double centre[3], semi_axes[3], degrees, density;
  } parts[CONE_SHEPP_LOGAN_ELLIPSOIDS] = {
      {{0, 0, 0}, {0.69, 0.9, 0.92}, 0, 2},
      {{0, 0, 0}, {0.6624, 0.88, 0.874}, 0, -0.98},
      {{-0.22, -0.25, 0}, {0.41, 0.21, 0.16}, 108, -0.02},
      {{0.22, -0.25, 0}, {0.31, 0.22, 0.11}, 72, -0.02},
      {{0, -0.25, 0.35}, {0.21, 0.5, 0.25}, 0, 0.02},
      {{0, -0.25, 0.1}, {0.046, 0.046, 0.046}, 0, 0.02},
      {{-0.08, -0.25, -0.65}, {0.046, 0.02, 0.023}, 0, 0.01},
      {{0.06, -0.25, -0.65}, {0.046, 0.02, 0.023}, 90, 0.01},
      {{0.06, 0.625, -0.105}, {0.056, 0.1, 0.04}, 90, 0.02},
      {{0, 0.625, 0.1}, {0.056, 0.1, 0.056}, 0, -0.02},
  };

  for (int k = 0; ellipsoids && k < CONE_SHEPP_LOGAN_ELLIPSOIDS; ++k) {
    const double cosine = cos(parts[k].degrees * CONE_PI / 180);
    const double sine = sin(parts[k].degrees * CONE_PI / 180);
    ellipsoids[k] = (cone_ellipsoid){.direction = {cosine, 0, -sine, 0, 1, 0, sine, 0, cosine},
                                     .density = parts[k].density};
    for (int axis = 0; axis < 3; ++axis) {
      ellipsoids[k].centre[axis] = scale * parts[k].centre[axis];
      ellipsoids[k].semi_axes[axis] = scale * parts[k].semi_axes[axis];
    }
  }
}

static cone_vector axis_of(const cone_ellipsoid *ellipsoid, int axis) {
  const double *column = ellipsoid->direction + axis;
  return cone_vector_of(column[0], column[3], column[6]);
}

static cone_status check_ellipsoid(const cone_ellipsoid *ellipsoid, int64_t index,
                                   cone_error *error) {
  for (int axis = 0; axis < 3; ++axis) {
    const double semi_axis = ellipsoid->semi_axes[axis];
    if (!(semi_axis >= CONE_LEAST_LENGTH && semi_axis <= CONE_GREATEST_LENGTH)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "ellipsoid %" PRId64 " has a semi-axis of %g", index, semi_axis);
    }
    if (!(fabs(ellipsoid->centre[axis]) <= CONE_GREATEST_LENGTH)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "ellipsoid %" PRId64 " has a centre coordinate of %g", index,
                            ellipsoid->centre[axis]);
    }
    const cone_vector unit = axis_of(ellipsoid, axis);
    const double skew = cone_dot(unit, axis_of(ellipsoid, (axis + 1) % 3));
    if (!(fabs(cone_length(unit) - 1) + fabs(skew) <= ROTATION_TOLERANCE)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the direction of ellipsoid %" PRId64 " is not a rotation", index);
    }
  }
  if (!isfinite(ellipsoid->density)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "ellipsoid %" PRId64 " has a density of %g",
                          index, ellipsoid->density);
  }
  return CONE_OK;
}

static cone_status check_phantom(const cone_ellipsoid *ellipsoids, int64_t count,
                                 cone_error *error) {
  if (count < 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the phantom has %" PRId64 " ellipsoids",
                          count);
  }
  if (count > 0 && !ellipsoids) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the ellipsoids are NULL");
  }
  for (int64_t k = 0; k < count; ++k) {
    CONE_TRY(check_ellipsoid(&ellipsoids[k], k, error));
  }
  return CONE_OK;
}

static cone_status check_output(const cone_image *image, const char *name, const int64_t size[3],
                                cone_error *error) {
  CONE_TRY(cone_volume_check(image, name, size, error));
  if (image->memory != CONE_MEMORY_HOST) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s must be in host memory", name);
  }
  return CONE_OK;
}

/* Takes vectors to the frame in which the ellipsoid, moved to the origin, is the unit sphere. */
static cone_basis sphere_frame(const cone_ellipsoid *ellipsoid) {
  return (cone_basis){cone_scaled(axis_of(ellipsoid, 0), 1 / ellipsoid->semi_axes[0]),
                      cone_scaled(axis_of(ellipsoid, 1), 1 / ellipsoid->semi_axes[1]),
                      cone_scaled(axis_of(ellipsoid, 2), 1 / ellipsoid->semi_axes[2])};
}

static progression into_frame(const cone_basis *frame, progression vectors, cone_vector origin) {
  return (progression){cone_into(frame, cone_minus(vectors.first, origin)),
                       cone_into(frame, vectors.step)};
}

static cone_vector term(progression vectors, int64_t k) {
  return cone_step(vectors.first, (double)k, vectors.step);
}

/* Sets [*begin, *end) to cover those k in [0, length) where |inner(k)| <= |outer(k)|. The
 * difference of the squares is a k^2 + 2 b k + c, so most of a row can be skipped for a small
 * ellipsoid. */
static void bound_hits(progression inner, progression outer, int64_t length, int64_t *begin,
                       int64_t *end) {
  const double a = cone_dot(inner.step, inner.step) - cone_dot(outer.step, outer.step);
  const double b = cone_dot(inner.first, inner.step) - cone_dot(outer.first, outer.step);
  const double c = cone_dot(inner.first, inner.first) - cone_dot(outer.first, outer.first);
  *begin = 0;
  *end = length;
  if (a > 0) {
    const double root = sqrt(fmax(b * b - a * c, 0));
    *begin = (int64_t)fmin(fmax((-b - root) / a, 0), (double)length);
    *end = (int64_t)fmin(fmax((-b + root) / a + 2, 0), (double)length);
  }
}

static void add_density(const cone_ellipsoid *ellipsoid, run *voxels) {
  const cone_basis frame = sphere_frame(ellipsoid);
  const progression points =
      into_frame(&frame, voxels->points, cone_vector_load(ellipsoid->centre));
  const progression radius = {.first = {1, 0, 0}};
  int64_t begin, end;
  bound_hits(points, radius, voxels->length, &begin, &end);
  for (int64_t k = begin; k < end; ++k) {
    const cone_vector point = term(points, k);
    voxels->sums[k] += cone_dot(point, point) <= 1 ? ellipsoid->density : 0;
  }
}

/* The ray p + t d meets the unit sphere at t = (-p.d +- sqrt(|d|^2 - |p x d|^2)) / |d|^2. This adds
 * the density times the span of those t that are at least `start`. */
static void add_chords(const cone_ellipsoid *ellipsoid, double start, run *rays) {
  const cone_basis frame = sphere_frame(ellipsoid);
  const progression points = into_frame(&frame, rays->points, cone_vector_load(ellipsoid->centre));
  const progression directions = into_frame(&frame, rays->directions, cone_vector_of(0, 0, 0));
  const progression moments = {cone_cross(points.first, directions.first),
                               cone_minus(cone_cross(points.step, directions.first),
                                          cone_cross(directions.step, points.first))};
  int64_t begin, end;
  bound_hits(moments, directions, rays->length, &begin, &end);
  for (int64_t k = begin; k < end; ++k) {
    const cone_vector direction = term(directions, k);
    const cone_vector moment = term(moments, k);
    const double square = cone_dot(direction, direction);
    const double discriminant = square - cone_dot(moment, moment);
    if (discriminant > 0) {
      const double half = sqrt(discriminant);
      const double beyond_start = half - cone_dot(term(points, k), direction) - start * square;
      const double span = beyond_start < 2 * half ? beyond_start : 2 * half;
      rays->sums[k] += span > 0 ? ellipsoid->density * span / square : 0;
    }
  }
}

static void store_run(const run *values, const cone_image *image, int64_t i, int64_t j, int64_t k) {
  char *first =
      (char *)image->data + i * image->stride[0] + j * image->stride[1] + k * image->stride[2];
  for (int64_t n = 0; n < values->length; ++n) {
    const float value = (float)values->sums[n];
    memcpy(first + n * image->stride[0], &value, sizeof value);
  }
}

cone_status cone_phantom_draw(const cone_ellipsoid *ellipsoids, int64_t count,
                              const cone_grid *grid, const cone_image *volume, cone_error *error) {
  CONE_TRY(check_phantom(ellipsoids, count, error));
  CONE_TRY(cone_grid_check(grid, error));
  CONE_TRY(check_output(volume, "the volume", grid->size, error));
  const cone_basis steps = {cone_grid_step(grid, 0), cone_grid_step(grid, 1),
                            cone_grid_step(grid, 2)};
  for (int64_t c = 0; c < grid->size[2]; ++c) {
    for (int64_t b = 0; b < grid->size[1]; ++b) {
      for (int64_t a = 0; a < grid->size[0]; a += RUN_LENGTH) {
        const cone_vector move = cone_out_of(&steps, cone_vector_of(a, b, c));
        run voxels = {.length = cone_min(RUN_LENGTH, grid->size[0] - a),
                      .points = {cone_step(cone_vector_load(grid->origin), 1, move), steps.x}};
        for (int64_t k = 0; k < count; ++k) {
          add_density(&ellipsoids[k], &voxels);
        }
        store_run(&voxels, volume, a, b, c);
      }
    }
  }
  return CONE_OK;
}

/* Fills the sums of `rays`, given the centres of their pixels. */
static void project_run(const cone_ellipsoid *ellipsoids, int64_t count, cone_beam beam,
                        cone_vector source, progression pixels, run *rays) {
  if (beam == CONE_BEAM_PARALLEL) {
    rays->points = pixels;
    rays->directions = (progression){.first = source};
  } else {
    rays->points = (progression){.first = source};
    rays->directions = (progression){cone_minus(pixels.first, source), pixels.step};
  }
  for (int64_t k = 0; k < count; ++k) {
    add_chords(&ellipsoids[k], beam == CONE_BEAM_PARALLEL ? -INFINITY : 0, rays);
  }
  for (int64_t k = 0; k < rays->length; ++k) {
    rays->sums[k] *= cone_length(term(rays->directions, k));
  }
}

static void project_view(const cone_ellipsoid *ellipsoids, int64_t count, cone_beam beam,
                         const cone_view_vectors *view, const cone_image *projections,
                         int64_t slice) {
  const int64_t columns = projections->size[0], rows = projections->size[1];
  const cone_vector column_step = cone_vector_load(view->column_step);
  for (int64_t row = 0; row < rows; ++row) {
    const cone_vector middle = cone_step(cone_vector_load(view->centre), row - (rows - 1) / 2.0,
                                         cone_vector_load(view->row_step));
    for (int64_t column = 0; column < columns; column += RUN_LENGTH) {
      const progression pixels = {cone_step(middle, column - (columns - 1) / 2.0, column_step),
                                  column_step};
      run rays = {.length = cone_min(RUN_LENGTH, columns - column)};
      project_run(ellipsoids, count, beam, cone_vector_load(view->source), pixels, &rays);
      store_run(&rays, projections, column, row, slice);
    }
  }
}

/* The pixels of a cylinder make no progression, so each is a run of its own. */
static void project_curved_view(const cone_ellipsoid *ellipsoids, int64_t count,
                                const cone_geometry *geometry, int64_t view,
                                const cone_detector *detector, const cone_image *projections,
                                int64_t slice) {
  const cone_cylinder cylinder = cone_cylinder_of(geometry, view);
  run ray = {.length = 1};
  for (int64_t row = 0; row < detector->size[1]; ++row) {
    for (int64_t column = 0; column < detector->size[0]; ++column) {
      const progression pixel = {
          .first = cone_cylinder_pixel(&cylinder, detector, (double)column, (double)row)};
      ray.sums[0] = 0;
      project_run(ellipsoids, count, CONE_BEAM_CONE, geometry->views[view].pose.source, pixel,
                  &ray);
      store_run(&ray, projections, column, row, slice);
    }
  }
}

cone_status cone_phantom_project(const cone_ellipsoid *ellipsoids, int64_t count,
                                 const cone_geometry *geometry, const cone_detector *detector,
                                 int64_t first_view, const cone_image *projections,
                                 cone_error *error) {
  CONE_TRY(check_phantom(ellipsoids, count, error));
  CONE_TRY(cone_detector_check(detector, error));
  if (!geometry || !projections) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s NULL",
                          geometry ? "the projections are" : "the geometry is");
  }
  const int64_t size[3] = {detector->size[0], detector->size[1], projections->size[2]};
  const int64_t view_count = cone_geometry_view_count(geometry);
  if (first_view < 0 || size[2] < 1 || size[2] > view_count - first_view) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "cannot project %" PRId64 " views from view %" PRId64
                          " on: the geometry has %" PRId64,
                          size[2], first_view, view_count);
  }
  CONE_TRY(check_output(projections, "the projection stack", size, error));
  for (int64_t slice = 0; slice < size[2]; ++slice) {
    if (geometry->radius != 0) {
      project_curved_view(ellipsoids, count, geometry, first_view + slice, detector, projections,
                          slice);
      continue;
    }
    cone_view_vectors view;
    CONE_TRY(cone_geometry_get_vectors(geometry, first_view + slice, detector, &view, error));
    project_view(ellipsoids, count, cone_geometry_beam(geometry), &view, projections, slice);
  }
  return CONE_OK;
}
