#include "recon/io/scan/methods/free_orbit.h"

#include <math.h>
#include <string.h>

#include "conebeam/findings.h"
#include "hal/base.h"
#include "recon/base/least_squares.h"
#include "recon/base/log.h"
#include "recon/geometry/acquisition.h"
#include "recon/io/options/methods.h"

/* The weight that draws the centre to the middle of the rays. It decides only where they are all
 * parallel, and so tell no depth. */
#define MIDDLE_WEIGHT 1e-3

/* FDK only warns of some orbits that are no circles, such as two circles at different heights. */
static void catch_other_orbit(void *cause, cone_log_level level, const char *message) {
  (void)level;
  char code[CONE_FINDING_CODE_SIZE];
  if (cone_finding_code(message, code) && strcmp(code, "not-circular") == 0) {
    (void)cone_error_set(cause, CONE_UNSUPPORTED, "the views are not on one circle");
  }
}

/* `cause` must not be NULL. */
static cone_status find_orbit(const cone_scan *scan, cone_error *cause) {
  *cause = (cone_error){0};
  cone_fdk_settings settings;
  cone_fdk_default_settings(&settings);
  settings.logger = (cone_logger){cause, catch_other_orbit};
  cone_acquisition acquisition;
  const cone_status status = cone_acquisition_open(&acquisition, scan->data.geometry,
                                                   &scan->data.stack.detector, &settings, cause);
  cone_acquisition_close(&acquisition);
  return status == CONE_OK ? cause->status : status;
}

int cone_scan_has_free_orbit(const cone_scan *scan) {
  cone_error cause;
  return cone_options_task(scan->options) != CONE_TASK_FDK && find_orbit(scan, &cause) != CONE_OK;
}

cone_status cone_scan_leave_unchecked(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  cone_error cause;
  const cone_status status = find_orbit(scan, &cause);
  if (given->auto_centre.given || given->rings.given) {
    return cone_error_set(error, status, "`%s` needs an orbit that FDK takes: %s",
                          given->rings.given ? "rings" : "auto_centre", cause.message);
  }
  if (given->no_checks.given) {
    return CONE_OK;
  }
  /* Views that do turn about an axis are refused for a slip, such as a missing origin. */
  cone_orbit_frame frame;
  if (status == CONE_INVALID_ARGUMENT &&
      cone_orbit_frame_find(scan->data.geometry, 0, &frame, NULL) == CONE_OK) {
    cone_warn(&scan->host.logger, "unchecked", "the scan is not checked, because %s",
              cause.message);
  } else {
    cone_notice(&scan->host.logger, "unchecked",
                "the geometry is taken as it is given, since the checks do not know this orbit");
  }
  return CONE_OK;
}

/* The ray through the middle of a detector. */
typedef struct central_ray {
  cone_vector end, direction;
  double length; /* from the source; 0 in a parallel beam */
  cone_vector steps[2];
} central_ray;

static central_ray get_ray(const cone_io_scan *data, int64_t index) {
  cone_view_vectors view = {0};
  (void)cone_geometry_get_vectors(data->geometry, index, &data->stack.detector, &view, NULL);
  const int is_cone = cone_geometry_beam(data->geometry) == CONE_BEAM_CONE;
  const cone_vector end = cone_vector_load(view.centre), source = cone_vector_load(view.source);
  const cone_vector way = is_cone ? cone_minus(end, source) : source;
  return (central_ray){end,
                       cone_unit(way),
                       is_cone ? cone_length(way) : 0,
                       {cone_vector_load(view.column_step), cone_vector_load(view.row_step)}};
}

/* The point with the least sum of squared distances from the central rays. */
static cone_vector find_centre(const cone_io_scan *data) {
  cone_least_squares fit = {.unknowns = 3};
  for (int64_t index = 0; index < data->stack.view_count; index++) {
    const central_ray ray = get_ray(data, index);
    const cone_vector middle = cone_step(ray.end, -ray.length / 2, ray.direction);
    for (int axis = 0; axis < 3; axis++) {
      const cone_vector unit = cone_vector_of(axis == 0, axis == 1, axis == 2);
      const cone_vector row =
          cone_step(unit, (MIDDLE_WEIGHT - 1) * cone_dot(unit, ray.direction), ray.direction);
      cone_least_squares_add(&fit, (double[]){row.x, row.y, row.z}, cone_dot(row, middle));
    }
  }
  double centre[3] = {0, 0, 0};
  (void)cone_least_squares_solve(&fit, centre);
  return cone_vector_load(centre);
}

typedef struct box {
  double low[3], high[3];
} box;

/* Widens the box by the view's detector, carried along the rays to the centre. Each way it reaches
 * at least as far as the detector's shorter side. Returns the size of a pixel there. */
static double add_view(const central_ray *ray, const int64_t size[2], cone_vector centre,
                       box *all) {
  const double back = cone_dot(cone_minus(ray->end, centre), ray->direction);
  const double shrink = ray->length > 0 ? 1 - back / ray->length : 1;
  double middle[3], sides[2][3], shorter = INFINITY;
  cone_vector_store(cone_step(ray->end, -back, ray->direction), middle);
  for (int side = 0; side < 2; side++) {
    const cone_vector half = cone_scaled(ray->steps[side], shrink * (double)(size[side] - 1) / 2);
    cone_vector_store(half, sides[side]);
    shorter = fmin(shorter, cone_length(half));
  }
  for (int axis = 0; axis < 3; axis++) {
    const double reach = fmax(fabs(sides[0][axis]) + fabs(sides[1][axis]), shorter);
    all->low[axis] = fmin(all->low[axis], middle[axis] - reach);
    all->high[axis] = fmax(all->high[axis], middle[axis] + reach);
  }
  return shrink * cone_length(ray->steps[size[0] == 1]);
}

cone_status cone_scan_cover_rays(const cone_scan *scan, cone_grid *grid, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  const cone_vector centre = find_centre(data);
  box all = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
  double voxel = 0;
  for (int64_t index = 0; index < data->stack.view_count; index++) {
    const central_ray ray = get_ray(data, index);
    voxel += add_view(&ray, data->stack.detector.size, centre, &all);
  }
  voxel /= (double)data->stack.view_count;
  cone_grid made = cone_grid_centred(1, 1, 1, voxel);
  for (int axis = 0; axis < 3; axis++) {
    const double size = round((all.high[axis] - all.low[axis]) / voxel) + 1;
    if (!(voxel > 0 && size <= CONE_MAX_GRID_SIZE)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the views do not show where the object is; give `like`, or `size`, "
                            "`spacing` and `origin`");
    }
    made.size[axis] = (int64_t)size;
    made.origin[axis] = (all.low[axis] + all.high[axis] - (size - 1) * voxel) / 2;
  }
  *grid = made;
  return CONE_OK;
}
