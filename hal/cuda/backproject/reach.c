/* A coordinate is c = (row . voxel) / w, so its slope along index k is (row[k] - c w[k]) / w. While
 * w is positive, c and w are extreme at the corners of the volume. A sum of such slopes' magnitudes
 * has a numerator that is convex in c, so it is bounded by its value at an extreme c and least w.
 */
#include "hal/cuda/backproject/reach.h"

#include <math.h>

#include "hal/base.h"

enum { CORNERS = 8, U = 0, V = 1, W = 2 };

#define HALF_PATCH ((HAL_CUDA_PATCH_SIDE - 1) / 2.0)
/* How far beyond the detector a patch's centre can be while one of its columns is on it. */
#define PATCH_MARGIN 2.0

static void raise_to(double *bound, double value) {
  *bound = value > *bound ? value : *bound;
}

static double slope(const double *row, const double *w_row, double coordinate, int index) {
  return fabs(row[index] - coordinate * w_row[index]);
}

static double patch_slope(const double *row, const double *w_row, double coordinate) {
  return HALF_PATCH * (slope(row, w_row, coordinate, 0) + slope(row, w_row, coordinate, 1));
}

static double at_corner(const double *row, const double *last_voxel, int corner) {
  double value = row[3];
  for (int index = 0; index < 3; ++index) {
    value += corner >> index & 1 ? row[index] * last_voxel[index] : 0;
  }
  return value;
}

static void include_view(hal_cuda_reach *reach, const hal_backprojector_setup *setup,
                         const hal_cuda_tiling *tiling, const double *last_voxel,
                         const double *matrix) {
  const double *const rows[] = {matrix, matrix + 4, matrix + 8};
  double w[CORNERS], nearest = INFINITY;
  for (int corner = 0; corner < CORNERS; ++corner) {
    w[corner] = at_corner(rows[W], last_voxel, corner);
    nearest = fmin(nearest, w[corner]);
    raise_to(&reach->farthest, w[corner]);
  }
  reach->nearest = fmin(reach->nearest, nearest);
  if (!(nearest > 0)) {
    return;
  }
  const double inverse = 1 / nearest;
  const double half_x = (tiling->tile[0] - 1) / 2.0 - tiling->inset;
  const double half_y = (tiling->tile[1] - 1) / 2.0 - tiling->inset;
  raise_to(&reach->lean, fabs(rows[W][2]) * inverse);
  raise_to(&reach->spread, (fabs(rows[W][0]) + fabs(rows[W][1])) * inverse);
  for (int corner = 0; corner < CORNERS; ++corner) {
    double pixel[2];
    for (int axis = U; axis <= V; ++axis) {
      const double *row = rows[axis];
      const double at = pixel[axis] = at_corner(row, last_voxel, corner) / w[corner];
      raise_to(&reach->remotest, fabs(at));
      raise_to(&reach->across[axis],
               (half_x * slope(row, rows[W], at, 0) + half_y * slope(row, rows[W], at, 1)) *
                   inverse);
      raise_to(&reach->along[axis], slope(row, rows[W], at, 2) * inverse);
    }
    /* With the corner's own w this is no strict bound, but is off by the square of a small angle at
     * most. The strict one would turn away scans at native resolution, and a column that lies a
     * hair outside the patch's pixels is extrapolated by that hair. */
    raise_to(&reach->patch[U], patch_slope(rows[U], rows[W], pixel[U]) / w[corner]);
    const double seen = fmin(fmax(pixel[V], -PATCH_MARGIN), setup->rows - 1 + PATCH_MARGIN);
    raise_to(&reach->patch[V], patch_slope(rows[V], rows[W], seen) * inverse);
  }
}

hal_cuda_reach cone_hal_cuda_reach(const hal_backprojector_setup *setup,
                                   const hal_cuda_tiling *tiling) {
  double last_voxel[3];
  for (int index = 0; index < 3; ++index) {
    last_voxel[index] = (double)cone_round_up(setup->size[index], tiling->tile[index]) - 1;
  }
  hal_cuda_reach reach = {.nearest = INFINITY};
  for (int32_t view = 0; view < setup->view_count && reach.nearest > 0; ++view) {
    include_view(&reach, setup, tiling, last_voxel, setup->views[view].matrix);
  }
  return reach;
}
