/* A solver must explain every ray that it fits, so its grid must hold all matter on those rays. The
 * object is taken to lie in a cylinder about the rotation axis, as wide as the field of view and of
 * any height. This file decides, in this order: the axis, the cylinder's radius, the views and the
 * band of rows whose rays reach the heights that were asked for, and the grid that holds the part
 * of the cylinder which those rays cross. It uses only rays, so it serves any orbit and detector.
 */
#include "recon/solvers/extent.h"

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/base/least_squares.h"
#include "recon/engine/slabs.h"
#include "recon/geometry/orbit.h"
#include "recon/geometry/orbits/cylinder.h"
#include "recon/geometry/orbits/helix.h"

/* The field of view is that of the detector's wide side if that is this much wider. */
#define LEAST_HALF_FAN_RATIO 1.1
/* Growth along the axis ends this many radii from the grid, which rays at 45 degrees need. */
#define MOST_GROWTH_IN_RADII 2
/* Shortfalls that the grid is not grown for, in voxels: rounding along the axis, and across it the
 * rim of the field of view, which a default grid may just miss. */
#define AXIAL_TOLERANCE 1e-3
#define LATERAL_TOLERANCE 1.0
/* The weight of the grid's centre in the fit of an axis, beside 1 for all the rays. */
#define PULL_OF_GRID 1e-3

enum { RAYS_IN_ROW = 9 }; /* that stand for the whole row */

typedef struct interval {
  double low, high;
} interval;

static const interval empty = {INFINITY, -INFINITY};

static interval hull(interval a, interval b) {
  return (interval){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static int meet(interval a, interval b) {
  return a.low <= b.high && b.low <= a.high;
}

typedef struct scan {
  const cone_geometry *geometry;
  const cone_detector *detector;
  cone_vector centre, axis;
  int turned;            /* the stored columns run across the axis, and are the rows here */
  int64_t columns, rows; /* after that turn */
  double radius;         /* of the cylinder */
} scan;

/* A ray's nearest approach to the axis. */
typedef struct approach {
  double distance; /* with the sign of the side */
  double height;
  double slope; /* of the height, for each mm across the axis */
} approach;

static cone_vector across_axis(const scan *s, cone_vector v) {
  return cone_step(v, -cone_dot(v, s->axis), s->axis);
}

static approach approach_of(const scan *s, int64_t view, double column, double row) {
  const cone_cylinder surface = cone_cylinder_of(s->geometry, view);
  const cone_vector pixel = cone_cylinder_pixel(&surface, s->detector, s->turned ? row : column,
                                                s->turned ? column : row);
  const cone_vector source = s->geometry->views[view].pose.source;
  const cone_vector ray =
      s->geometry->beam == CONE_BEAM_CONE ? cone_unit(cone_minus(source, pixel)) : source;
  const cone_vector point = cone_minus(pixel, s->centre);
  const double level = fmax(cone_length(across_axis(s, ray)), CONE_LEAST_LENGTH);
  const cone_vector heading = cone_scaled(across_axis(s, ray), 1 / level);
  const double slope = cone_dot(ray, s->axis) / level;
  return (approach){cone_dot(point, cone_cross(heading, s->axis)),
                    cone_dot(point, s->axis) - slope * cone_dot(point, heading), slope};
}

/* Moves the centre to where the central rays pass nearest, as far as they settle that. */
static void fit_centre(scan *s) {
  const double weight = 1 / sqrt((double)s->geometry->view_count);
  cone_least_squares fit = {.unknowns = 3};
  for (int64_t k = 0; k < s->geometry->view_count; ++k) {
    const cone_pose pose = cone_pose_in_pixels(&s->geometry->views[k].pose, s->detector);
    const cone_vector normal = cone_unit(cone_cross(pose.across, pose.along));
    const cone_vector side = cone_scaled(cone_cross(normal, s->axis), weight);
    const cone_vector point = s->geometry->beam == CONE_BEAM_CONE
                                  ? pose.source
                                  : cone_pose_point(&pose, (double)(s->detector->size[0] - 1) / 2,
                                                    (double)(s->detector->size[1] - 1) / 2);
    cone_least_squares_add(&fit, (double[]){side.x, side.y, side.z},
                           cone_dot(side, cone_minus(point, s->centre)));
  }
  for (int m = 0; m < 3; ++m) {
    double pull[3] = {0, 0, 0};
    pull[m] = PULL_OF_GRID;
    cone_least_squares_add(&fit, pull, 0);
  }
  double move[3] = {0, 0, 0};
  (void)cone_least_squares_solve(&fit, move);
  s->centre = cone_step(s->centre, 1, cone_vector_load(move));
}

static cone_vector centre_of(const cone_grid *grid) {
  cone_vector centre = cone_vector_load(grid->origin);
  for (int m = 0; m < 3; ++m) {
    centre = cone_step(centre, (double)(grid->size[m] - 1) / 2, cone_grid_step(grid, m));
  }
  return centre;
}

/* Where the sources follow no circle and no helix, the axis is the detector's side that turns
 * least. */
static scan scan_of(const cone_geometry *geometry, const cone_detector *detector,
                    const cone_grid *grid) {
  cone_vector across = {0, 0, 0};
  cone_vector along = {0, 0, 0};
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose pose = cone_pose_in_pixels(&geometry->views[k].pose, detector);
    across = cone_step(across, 1, cone_unit(pose.across));
    along = cone_step(along, 1, cone_unit(pose.along));
  }
  scan s = {.geometry = geometry, .detector = detector};
  cone_orbit_frame frame;
  if (cone_is_helix(geometry, detector, &frame) ||
      cone_orbit_frame_find(geometry, 0, &frame, NULL) == CONE_OK) {
    s.centre = frame.centre;
    s.axis = frame.axes.y;
    s.turned = fabs(cone_dot(across, s.axis)) > fabs(cone_dot(along, s.axis));
  } else {
    s.turned = cone_length(across) > cone_length(along) + AXIAL_TOLERANCE;
    const cone_vector steady = s.turned ? across : along;
    s.axis = cone_length(steady) > AXIAL_TOLERANCE ? cone_unit(steady) : cone_vector_of(0, 1, 0);
    s.centre = centre_of(grid);
    fit_centre(&s);
  }
  s.columns = detector->size[s.turned];
  s.rows = detector->size[!s.turned];
  return s;
}

/* Returns the radius of the field of view, and sets *pixel to the pitch at the axis. */
static double measure_field(const scan *s, double *pixel) {
  const double views = (double)s->geometry->view_count;
  const double row = (double)(s->rows - 1) / 2;
  const double last = (double)(s->columns - 1);
  double narrow = 0;
  double wide = 0;
  *pixel = 0;
  for (int64_t k = 0; k < s->geometry->view_count; ++k) {
    const double left = fabs(approach_of(s, k, 0, row).distance);
    const double right = fabs(approach_of(s, k, last, row).distance);
    narrow += fmin(left, right) / views;
    wide += fmax(left, right) / views;
    *pixel += fabs(approach_of(s, k, (last + 1) / 2, row).distance -
                   approach_of(s, k, (last - 1) / 2, row).distance) /
              views;
  }
  return fmax(wide > LEAST_HALF_FAN_RATIO * narrow ? wide : narrow, *pixel / 2);
}

/* The heights at which a row's rays are inside the cylinder. */
static interval heights_of(const scan *s, int64_t view, int64_t row) {
  interval heights = empty;
  for (int k = 0; k < RAYS_IN_ROW; ++k) {
    const approach ray =
        approach_of(s, view, (double)(k * (s->columns - 1)) / (RAYS_IN_ROW - 1), (double)row);
    const double rise =
        fabs(ray.slope) * sqrt(fmax(s->radius * s->radius - ray.distance * ray.distance, 0));
    heights = hull(heights, (interval){ray.height - rise, ray.height + rise});
  }
  return heights;
}

/* The last row on the way from `edge` to `other` up to which all rays miss `slab`, or `edge`. */
static int64_t last_row_outside(const scan *s, int64_t view, interval slab, int64_t edge,
                                int64_t other) {
  const interval at_edge = heights_of(s, view, edge);
  while (!meet(at_edge, slab) && (other - edge > 1 || edge - other > 1)) {
    const int64_t middle = (edge + other) / 2;
    *(meet(hull(at_edge, heights_of(s, view, middle)), slab) ? &other : &edge) = middle;
  }
  return edge;
}

/* The heights that the grid's voxels reach to in the projector, which is one voxel further. */
static interval slab_of(const scan *s, const cone_grid *grid) {
  const double middle = cone_dot(cone_minus(centre_of(grid), s->centre), s->axis);
  double half = 0;
  for (int m = 0; m < 3; ++m) {
    half += fabs(cone_dot(cone_grid_step(grid, m), s->axis)) * (double)(grid->size[m] + 1) / 2;
  }
  return (interval){middle - half, middle + half};
}

/* Keeps the views and the rows that reach `slab`. Returns the heights that their rays cross. */
static interval choose_rays(cone_extent *extent, int64_t *views, const scan *s, interval slab) {
  const int64_t last_row = s->rows - 1;
  int64_t first = last_row;
  int64_t last = 0;
  int64_t count = 0;
  for (int64_t k = 0; k < s->geometry->view_count; ++k) {
    if (meet(hull(heights_of(s, k, 0), heights_of(s, k, last_row)), slab)) {
      views[count++] = k;
      first = first ? cone_min(first, last_row_outside(s, k, slab, 0, last_row)) : 0;
      last = last < last_row ? cone_max(last, last_row_outside(s, k, slab, last_row, 0)) : last;
    }
  }
  interval crossed = empty;
  for (int64_t k = 0; k < count; ++k) {
    crossed = hull(crossed, hull(heights_of(s, views[k], first), heights_of(s, views[k], last)));
  }
  if (count) {
    const int along = !s->turned;
    cone_detector *band = &extent->detector;
    extent->view_count = count;
    extent->first_pixel[along] = first;
    band->size[along] = last - first + 1;
    band->origin[0] += band->direction[along] * band->spacing[along] * (double)first;
    band->origin[1] += band->direction[2 + along] * band->spacing[along] * (double)first;
  }
  return crossed;
}

/* The grid's indices that the part of a cylinder between `heights` spans. */
static void span_of(const scan *s, const cone_grid *grid, double radius, interval heights,
                    interval spans[3]) {
  const cone_basis dual = cone_dual(
      &(cone_basis){cone_grid_step(grid, 0), cone_grid_step(grid, 1), cone_grid_step(grid, 2)});
  const cone_vector rows[3] = {dual.x, dual.y, dual.z};
  const cone_vector middle = cone_step(s->centre, (heights.low + heights.high) / 2, s->axis);
  for (int m = 0; m < 3; ++m) {
    const double index = cone_dot(rows[m], cone_minus(middle, cone_vector_load(grid->origin)));
    const double half = fabs(cone_dot(rows[m], s->axis)) * (heights.high - heights.low) / 2 +
                        cone_length(across_axis(s, rows[m])) * radius;
    spans[m] = (interval){index - half, index + half};
  }
}

static cone_status grow_index(cone_extent *extent, int m, interval span, double tolerance,
                              cone_error *error) {
  cone_grid *grid = &extent->grid;
  const double past = span.high - (double)(grid->size[m] - 1);
  const double before = -span.low > tolerance ? ceil(-span.low - AXIAL_TOLERANCE) : 0;
  const double after = past > tolerance ? ceil(past - AXIAL_TOLERANCE) : 0;
  const double size = before + (double)grid->size[m] + after;
  if (!(size <= CONE_MAX_GRID_SIZE)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "to hold all that the rays cross, the grid would need %.0f voxels on a "
                          "side; give it larger voxels, or turn `grow` off",
                          size);
  }
  grid->size[m] = (int64_t)size;
  extent->first_voxel[m] = (int64_t)before;
  cone_vector_store(cone_step(cone_vector_load(grid->origin), -before, cone_grid_step(grid, m)),
                    grid->origin);
  return CONE_OK;
}

/* A grid that misses the cylinder stays as it is, for the projector to judge. */
static cone_status grow(cone_extent *extent, int64_t *views, const scan *s, double radius,
                        int axial, cone_error *error) {
  const cone_grid asked = extent->grid;
  const interval slab = slab_of(s, &asked);
  interval spans[3];
  span_of(s, &asked, radius, slab, spans);
  for (int m = 0; m < 3; ++m) {
    if (!meet(spans[m], (interval){-1, (double)asked.size[m]})) {
      return CONE_OK;
    }
  }
  const interval crossed = choose_rays(extent, views, s, slab);
  const double most = MOST_GROWTH_IN_RADII * s->radius;
  const interval heights = {fmax(crossed.low, slab.low - most),
                            fmin(crossed.high, slab.high + most)};
  if (!(heights.low <= heights.high)) {
    return CONE_OK;
  }
  span_of(s, &asked, radius, heights, spans);
  for (int m = 0; m < 3; ++m) {
    /* The rays of a fan beam stand for a slice of any thickness. */
    if (m != axial || s->rows > 1) {
      CONE_TRY(
          grow_index(extent, m, spans[m], m == axial ? AXIAL_TOLERANCE : LATERAL_TOLERANCE, error));
    }
  }
  return CONE_OK;
}

/* The shorter of the grid's two sides across the axis. */
static double width_of(const cone_grid *grid, const int axes[3]) {
  return fmin((double)grid->size[axes[0]] * grid->spacing[axes[0]],
              (double)grid->size[axes[1]] * grid->spacing[axes[1]]);
}

/* The views that see the height of the grid's centre, which on a helix are only some. */
static double views_of_voxel(const scan *s, const cone_grid *grid) {
  const double height = cone_dot(cone_minus(centre_of(grid), s->centre), s->axis);
  const double column = (double)(s->columns - 1) / 2;
  int64_t count = 0;
  for (int64_t k = 0; k < s->geometry->view_count; ++k) {
    count += (approach_of(s, k, column, -0.5).height < height) !=
             (approach_of(s, k, column, (double)s->rows - 0.5).height < height);
  }
  return (double)(count ? count : s->geometry->view_count);
}

cone_status cone_extent_find(cone_extent *extent, int64_t *views, const cone_geometry *geometry,
                             const cone_detector *detector, const cone_grid *grid,
                             const cone_solver_settings *settings, cone_error *error) {
  *extent = (cone_extent){.grid = *grid, .detector = *detector, .view_count = geometry->view_count};
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    views[k] = k;
  }
  scan s = scan_of(geometry, detector, grid);
  const cone_volume_shape shape = cone_volume_shape_about(grid, s.axis);
  const double radius = measure_field(&s, &extent->pixel) * (1 + 2 * settings->padding);
  s.radius = fmax(radius, width_of(grid, shape.axes) / 2);
  if (settings->grow) {
    CONE_TRY(grow(extent, views, &s, radius, shape.axes[2], error));
  }
  extent->width = fmin(width_of(&extent->grid, shape.axes), 2 * radius);
  extent->voxel = sqrt(grid->spacing[shape.axes[0]] * grid->spacing[shape.axes[1]]);
  extent->rays_in_voxel = views_of_voxel(&s, grid) * extent->voxel / extent->pixel *
                          (s.rows > 1 ? grid->spacing[shape.axes[2]] / extent->pixel : 1);
  return CONE_OK;
}
