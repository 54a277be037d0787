#include "recon/io/scan/field_grid.h"

#include <math.h>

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

cone_status cone_io_field_grid(const cone_orbit *orbit, int along_world, cone_grid *grid,
                               cone_error *error) {
  const double spacing = orbit->pixel_size;
  double extents[3] = {2 * orbit->field_radius, 2 * orbit->field_radius, 2 * orbit->field_radius};
  extents[along_world ? nearest_world_axis(orbit->axis) : 2] =
      fmax(orbit->field_top - orbit->field_bottom, 0);
  for (int m = 0; m < 3; ++m) {
    const double size = ceil(extents[m] / spacing - ROUNDING) + 1;
    if (!(size >= 1 && size <= CONE_MAX_GRID_SIZE)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the field of view of %g mm takes more than %d voxels of %g mm",
                            extents[m], CONE_MAX_GRID_SIZE, spacing);
    }
    grid->size[m] = (int64_t)size;
    grid->spacing[m] = spacing;
  }
  set_direction(along_world ? (const double[3]){0, 0, 1} : orbit->axis, grid->direction);
  const double height = (orbit->field_bottom + orbit->field_top) / 2;
  for (int k = 0; k < 3; ++k) {
    grid->origin[k] = orbit->field_centre[k] + height * orbit->axis[k];
    for (int m = 0; m < 3; ++m) {
      grid->origin[k] -= grid->direction[3 * k + m] * spacing * (double)(grid->size[m] - 1) / 2;
    }
  }
  return CONE_OK;
}
