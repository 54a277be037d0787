/* The grid that a scan gets when the caller asks for no other. */
#include <math.h>

#include "conebeam/geometry.h"

/* An axis that was fitted to rounded numbers, and is this near a world axis, is taken to be it. */
#define LEAST_SINE 1e-4
#define ROUNDING 1e-3 /* voxels */

static int nearest_world_axis(const double axis[3]) {
  const int larger = fabs(axis[0]) > fabs(axis[1]) ? 0 : 1;
  return fabs(axis[larger]) > fabs(axis[2]) ? larger : 2;
}

/* c runs along the axis, a is x (or y) made square to it, and b = c x a. */
static void set_direction(const double axis[3], double direction[9]) {
  const int nearest = nearest_world_axis(axis);
  const int snaps = hypot(axis[(nearest + 1) % 3], axis[(nearest + 2) % 3]) < LEAST_SINE;
  double c[3];
  for (int k = 0; k < 3; ++k) {
    c[k] = snaps ? k == nearest : axis[k] * copysign(1, axis[nearest]);
  }
  const int start = nearest == 0 ? 1 : 0;
  double a[3];
  for (int k = 0; k < 3; ++k) {
    a[k] = ((k == start) - c[start] * c[k]) / sqrt(1 - c[start] * c[start]);
  }
  for (int64_t k = 0; k < 3; ++k) {
    direction[3 * k] = a[k];
    direction[3 * k + 1] = c[(k + 1) % 3] * a[(k + 2) % 3] - c[(k + 2) % 3] * a[(k + 1) % 3] + 0.0;
    direction[3 * k + 2] = c[k];
  }
}

/* The field's extent along index m of the grid, in millimetres. */
static double extent_of(const cone_orbit *orbit, cone_grid_rule rule, int m) {
  const double height = orbit->field_top - orbit->field_bottom;
  if (rule == CONE_GRID_BOUNDING_BOX) {
    const double cosine = orbit->axis[m];
    return 2 * orbit->field_radius * sqrt(fmax(1 - cosine * cosine, 0)) + height * fabs(cosine);
  }
  const int axial = rule == CONE_GRID_ALONG_WORLD ? nearest_world_axis(orbit->axis) : 2;
  return m == axial ? fmax(height, 0) : 2 * orbit->field_radius;
}

static double voxels_in(double extent, double spacing, cone_grid_rule rule) {
  if (rule != CONE_GRID_BOUNDING_BOX) {
    return ceil(extent / spacing - ROUNDING) + 1;
  }
  const double nearest = rint(extent / spacing);
  return nearest < 1 ? 1 : nearest;
}

cone_status cone_default_grid(const cone_orbit *orbit, cone_grid_rule rule, cone_grid *grid,
                              cone_error *error) {
  if (!orbit || !grid || (unsigned)rule > CONE_GRID_BOUNDING_BOX) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the orbit or the place for the grid is NULL, or rule %d is unknown",
                          (int)rule);
  }
  const double spacing = orbit->pixel_size;
  if (!(spacing > 0 && isfinite(spacing))) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the voxel size is %g; it must be positive and finite", spacing);
  }
  cone_grid made = {.spacing = {spacing, spacing, spacing}};
  for (int m = 0; m < 3; ++m) {
    const double extent = extent_of(orbit, rule, m);
    const double size = voxels_in(extent, spacing, rule);
    if (!(size >= 1 && size <= CONE_MAX_GRID_SIZE)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the field of view of %g mm takes more than %d voxels of %g mm", extent,
                            CONE_MAX_GRID_SIZE, spacing);
    }
    made.size[m] = (int64_t)size;
  }
  set_direction(rule == CONE_GRID_ALONG_AXIS ? orbit->axis : (const double[3]){0, 0, 1},
                made.direction);
  const double height = (orbit->field_bottom + orbit->field_top) / 2;
  for (int k = 0; k < 3; ++k) {
    made.origin[k] = orbit->field_centre[k] + height * orbit->axis[k];
    for (int m = 0; m < 3; ++m) {
      made.origin[k] -= made.direction[3 * k + m] * spacing * (double)(made.size[m] - 1) / 2;
    }
  }
  *grid = made;
  return CONE_OK;
}
