/* Decides, in this order: each view's source and the mean orbit; the pitch of the rectified
 * detector, which is the real one's; the largest block that suits the number of views and meets the
 * conditions; and the extent of the rectified detector, which is what both the real one and the
 * volume cover.
 */
#include "recon/hierarchical/hierarchy.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/vector.h"
#include "recon/hierarchical/conditions.h"
#include "recon/hierarchical/filters.h"

enum { SMALLEST_SIDE = 16 };

/* The views in a turn from which a side is the fastest. Tuned on an H100 and on Zen 5. */
enum { VIEWS_FOR_SIDE_32 = 200, VIEWS_FOR_SIDE_64 = 1400 };

/* What a sample of a window and a rectified pixel cost, in direct updates. Each is the worse of
 * those two machines, against their kernels for upright detectors. */
#define SAMPLE_COST 4.0
#define PIXEL_COST 40.0
#define LEAST_GAIN 1.4
/* Smaller jobs leave most of a GPU idle, and mostly wait for copies. */
#define FEWEST_UPDATES 2e10

int64_t cone_hierarchy_bytes(int32_t view_count) {
  return (int64_t)sizeof(cone_hierarchy) + view_count * (int64_t)sizeof(hal_upright_view);
}

/* Row `row` of a view's matrix, at the point of the axis in slice z. */
static double on_axis(const cone_hierarchy *hierarchy, const double *row, double z) {
  return row[0] * hierarchy->hal.axis[0] + row[1] * hierarchy->hal.axis[1] + row[2] * z + row[3];
}

/* The source is the point that the matrix takes to zero; it lies at source / weight from the axis
 * in slice 0. For a parallel beam the weight is 0, and the side is that of the view before. */
static void find_source(cone_hierarchy *hierarchy, int32_t k) {
  const double *m = hierarchy->job.views[k].matrix;
  const cone_vector rows[3] = {cone_vector_load(m), cone_vector_load(m + 4),
                               cone_vector_load(m + 8)};
  cone_vector source = cone_vector_of(0, 0, 0);
  for (int64_t n = 0; n < 3; ++n) {
    source = cone_minus(source, cone_scaled(cone_cross(rows[(n + 1) % 3], rows[(n + 2) % 3]),
                                            on_axis(hierarchy, m + 4 * n, 0)));
  }
  const double weight = cone_dot(rows[0], cone_cross(rows[1], rows[2]));
  hal_upright_view *view = &hierarchy->views[k];
  const hal_upright_view *before = k ? view - 1 : NULL;
  const double side = weight != 0 || !before
                          ? weight
                          : -(source.x * before->normal[0] + source.y * before->normal[1]);
  const double factor = copysign(1 / hypot(source.x, source.y), side);
  view->normal[0] = -source.x * factor;
  view->normal[1] = -source.y * factor;
  view->curvature = fabs(weight * factor);
  view->slope = source.z * factor;
  const double angle = atan2(view->normal[1], view->normal[0]);
  view->angle = before ? before->angle + remainder(angle - before->angle, 2 * CONE_PI) : angle;
}

/* The step in a view's matrix for one voxel across the axis (axis 0) or along it. */
static double step_of(const hal_upright_view *view, const double *row, int axis) {
  return axis ? row[2] : view->normal[0] * row[1] - view->normal[1] * row[0];
}

static void widen(double range[2], double value) {
  range[0] = fmin(range[0], value);
  range[1] = fmax(range[1], value);
}

static void describe_orbit(cone_hierarchy *hierarchy) {
  hal_hierarchy *h = &hierarchy->hal;
  const int32_t count = hierarchy->job.view_count;
  hierarchy->curvatures[0] = hierarchy->slopes[0] = INFINITY;
  hierarchy->curvatures[1] = hierarchy->slopes[1] = -INFINITY;
  for (int32_t k = 0; k < count; ++k) {
    find_source(hierarchy, k);
    const hal_upright_view *view = &hierarchy->views[k];
    widen(hierarchy->curvatures, view->curvature);
    widen(hierarchy->slopes, view->slope);
    h->curvature += view->curvature / count;
    h->slope += view->slope / count;
    const double *m = hierarchy->job.views[k].matrix, z = hierarchy->job.centre[2];
    const double w = on_axis(hierarchy, m + 8, z);
    for (int axis = 0; axis < 2; ++axis) {
      const double *row = axis ? m + 4 : m;
      const double pixel = on_axis(hierarchy, row, z) / w;
      h->scale[axis] +=
          fabs((step_of(view, row, axis) - pixel * step_of(view, m + 8, axis)) / w) / count;
    }
  }
  const double arc = hierarchy->views[count - 1].angle - hierarchy->views[0].angle;
  h->direction = arc < 0 ? -1 : 1;
  hierarchy->views_per_turn = arc != 0 ? (count - 1) * 2 * CONE_PI / fabs(arc) : count;
}

static void set_side(cone_hierarchy *hierarchy, int32_t side) {
  hal_hierarchy *h = &hierarchy->hal;
  h->side = side;
  /* Nyquist's rate in angle at the block's corner */
  h->coarse_views =
      (int32_t)cone_round_up((int64_t)ceil(2 * CONE_PI * cone_hal_block_radius(side)), 8);
  double reach[2];
  for (int axis = 0; axis < 2; ++axis) {
    h->blocks[axis] = (int32_t)cone_divide_up(hierarchy->job.size[axis], side);
    const double first = (side - 1) / 2.0 - h->axis[axis];
    reach[axis] = fmax(fabs(first), fabs(first + (h->blocks[axis] - 1.0) * side));
  }
  hierarchy->farthest = hypot(reach[0], reach[1]);
  h->nearest = 1 - hierarchy->curvatures[1] * hierarchy->farthest;
}

static cone_status choose_side(cone_hierarchy *hierarchy, cone_error *error) {
  const double views = hierarchy->views_per_turn;
  int32_t side = views >= VIEWS_FOR_SIDE_64 ? 64 : views >= VIEWS_FOR_SIDE_32 ? 32 : SMALLEST_SIDE;
  for (;; side /= 2) {
    set_side(hierarchy, side);
    const cone_status status =
        cone_hierarchy_check_blocks(hierarchy, side == SMALLEST_SIDE ? error : NULL);
    if (status == CONE_OK || side == SMALLEST_SIDE) {
      return status;
    }
  }
}

static void set_homography(cone_hierarchy *hierarchy, int32_t k) {
  const hal_hierarchy *h = &hierarchy->hal;
  hal_upright_view *view = &hierarchy->views[k];
  for (int64_t n = 0; n < 3; ++n) {
    const double *row = hierarchy->job.views[k].matrix + 4 * n;
    double *to = view->to_pixel + 3 * n;
    to[0] = step_of(view, row, 0) / h->scale[0];
    to[1] = step_of(view, row, 1) / h->scale[1];
    to[2] = on_axis(hierarchy, row, 0) - to[0] * h->origin[0] - to[1] * h->origin[1];
  }
}

/* Widens `extent` to hold all that a view's detector contributes to. */
static cone_status cover_detector(const cone_hierarchy *hierarchy, int32_t k, double extent[2][2],
                                  cone_error *error) {
  const double *m = hierarchy->views[k].to_pixel, reach = 0.5 * HAL_RECTIFY_TAPS;
  for (int corner = 0; corner < 4; ++corner) {
    const double i = corner % 2 ? hierarchy->job.columns - 1 + reach : -reach;
    const double j = corner / 2 ? hierarchy->job.rows - 1 + reach : -reach;
    const cone_vector last = cone_vector_load(m + 6);
    const cone_vector point = cone_cross(cone_minus(cone_vector_load(m), cone_scaled(last, i)),
                                         cone_minus(cone_vector_load(m + 3), cone_scaled(last, j)));
    CONE_TRY(cone_hierarchy_check_tilt(hierarchy, k, point.x / point.z, point.y / point.z, error));
    widen(extent[0], point.x / point.z);
    widen(extent[1], point.y / point.z);
  }
  return CONE_OK;
}

/* The least and the greatest rectified row that the windows of these slices read. */
static void find_shadow(const cone_hierarchy *hierarchy, hal_range slices, double rows[2]) {
  const hal_hierarchy *h = &hierarchy->hal;
  const int32_t apron = cone_hal_apron(h, slices);
  rows[0] = INFINITY;
  rows[1] = -INFINITY;
  for (int corner = 0; corner < 16; ++corner) {
    const double z = corner & 1 ? slices.first + slices.count + apron : slices.first - apron - 1;
    const double p = corner & 2 ? hierarchy->farthest : -hierarchy->farthest;
    const double v = h->origin[1] + h->scale[1] * (z + hierarchy->slopes[corner >> 2 & 1] * p) /
                                        (1 + hierarchy->curvatures[corner >> 3] * p);
    widen(rows, v - 0.5 * HAL_SPACE_TAPS);
    widen(rows, v + 0.5 * HAL_SPACE_TAPS);
  }
}

static cone_status place_detector(cone_hierarchy *hierarchy, cone_error *error) {
  hal_hierarchy *h = &hierarchy->hal;
  /* Whole pixels are added to these below. So the pixels lie alike about the isocentre, whichever
   * part of the volume is asked for. */
  h->origin[0] = HAL_CENTRE_PHASE;
  h->origin[1] = HAL_CENTRE_PHASE - h->scale[1] * hierarchy->job.centre[2];
  double extent[2][2] = {{INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
  for (int32_t k = 0; k < hierarchy->job.view_count; ++k) {
    set_homography(hierarchy, k);
    CONE_TRY(cover_detector(hierarchy, k, extent, error));
  }
  const double sine = hierarchy->curvatures[1] * hierarchy->farthest;
  const double half_width = h->scale[0] * hierarchy->farthest / sqrt(1 - sine * sine) +
                            0.5 * (HAL_MOST_STEP * cone_hal_window_width(h->side)) + HAL_SPACE_TAPS;
  double shadow[2][2] = {{-half_width, half_width}, {0, 0}};
  find_shadow(hierarchy, (hal_range){0, hierarchy->job.size[2]}, shadow[1]);
  for (int axis = 0; axis < 2; ++axis) {
    const double first = floor(fmin(fmax(extent[axis][0], shadow[axis][0]), shadow[axis][1]));
    const double last = ceil(fmax(fmin(extent[axis][1], shadow[axis][1]), first));
    h->origin[axis] -= first;
    h->size[axis] = (int32_t)cone_round_up((int64_t)(last - first) + 1, 8);
  }
  for (int32_t k = 0; k < hierarchy->job.view_count; ++k) {
    set_homography(hierarchy, k);
  }
  return CONE_OK;
}

static cone_status fill(cone_hierarchy *hierarchy, cone_error *error) {
  hierarchy->hal.axis[0] = hierarchy->job.centre[0];
  hierarchy->hal.axis[1] = hierarchy->job.centre[1];
  describe_orbit(hierarchy);
  CONE_TRY(choose_side(hierarchy, error));
  CONE_TRY(place_detector(hierarchy, error));
  cone_hierarchy_fit_filters(hierarchy->hal.scale, &hierarchy->filters);
  return CONE_OK;
}

cone_status cone_hierarchy_create(const cone_direct_job *job, const cone_allocator *allocator,
                                  cone_hierarchy **hierarchy, cone_error *error) {
  *hierarchy = NULL;
  cone_hierarchy *made =
      cone_hal_allocate_zeros(allocator, (size_t)cone_hierarchy_bytes(job->view_count), error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->job = *job;
  const cone_status status = fill(made, error);
  if (status != CONE_OK) {
    cone_hal_release(allocator, made);
    return status;
  }
  *hierarchy = made;
  return CONE_OK;
}

int cone_hierarchy_pays(const cone_hierarchy *hierarchy) {
  enum { LAYER = 128 }; /* a GPU backprojects no fewer slices at once */

  const hal_hierarchy *h = &hierarchy->hal;
  const int32_t *size = hierarchy->job.size;
  const double views = hierarchy->job.view_count, blocks = (double)h->blocks[0] * h->blocks[1];
  const double rows = size[2] + 2.0 * cone_hal_apron(h, (hal_range){0, size[2]}) *
                                    (double)cone_divide_up(size[2], LAYER);
  const double coarse_views = h->coarse_views * views / hierarchy->views_per_turn + HAL_ANGLE_TAPS;
  const double cost =
      views * (PIXEL_COST * h->size[0] * h->size[1] +
               SAMPLE_COST * blocks * cone_hal_window_width(h->side) * rows) +
      coarse_views * blocks * h->side * h->side * (double)cone_round_up(size[2], LAYER);
  const double direct = views * size[0] * size[1] * size[2];
  return direct >= FEWEST_UPDATES && direct >= LEAST_GAIN * cost;
}

/* The whole numbers that cover `range`, within [0, size). */
static hal_range clipped(const double range[2], int32_t size) {
  const double first = fmax(floor(range[0]), 0), last = fmin(ceil(range[1]), size - 1);
  return first <= last ? (hal_range){(int32_t)first, (int32_t)(last - first) + 1}
                       : (hal_range){0, 0};
}

hal_range cone_hierarchy_rectified_rows(const cone_hierarchy *hierarchy, hal_range slices) {
  double rows[2];
  find_shadow(hierarchy, slices, rows);
  return clipped(rows, hierarchy->hal.size[1]);
}

hal_range cone_hierarchy_band(const cone_hierarchy *hierarchy, hal_range slices) {
  const hal_range rectified = cone_hierarchy_rectified_rows(hierarchy, slices);
  if (!rectified.count) {
    return rectified;
  }
  double rows[2] = {INFINITY, -INFINITY};
  for (int32_t k = 0; k < hierarchy->job.view_count; ++k) {
    const double *m = hierarchy->views[k].to_pixel;
    for (int corner = 0; corner < 4; ++corner) {
      const double u = corner % 2 ? hierarchy->hal.size[0] - 1 : 0;
      const double v = rectified.first + (corner / 2 ? rectified.count - 1 : 0);
      const double j = (m[3] * u + m[4] * v + m[5]) / (m[6] * u + m[7] * v + m[8]);
      widen(rows, j - 0.5 * HAL_RECTIFY_TAPS);
      widen(rows, j + 0.5 * HAL_RECTIFY_TAPS);
    }
  }
  return clipped(rows, hierarchy->job.rows);
}
