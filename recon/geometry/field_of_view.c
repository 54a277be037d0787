/* The field of view, and whether the detector is displaced far enough to need half-fan weights. */
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/geometry/acquisition.h"

/* The two sides count as unequal when they differ by this share of their mean. */
#define LEAST_ASYMMETRY 0.1
/* With `rtk_weights`, a parallel beam gets half-fan weights only from this asymmetry. */
#define RTK_PARALLEL_ASYMMETRY (2.0 / 3)
/* From this asymmetry the shift is taken to be meant. A scan then keeps its half-fan weights unless
 * its largest gap is wider than GREATEST_HALF_FAN_HOLE, and otherwise gets a warning. */
#define DELIBERATE_ASYMMETRY 0.25
#define GREATEST_HALF_FAN_HOLE (CONE_PI / 2)
/* The axis counts as on the edge if it is nearer to it than this, in pixels. */
#define EDGE_PIXELS 0.25
/* The bound of the disc problems, in detector widths. */
#define FAR_AWAY 1e3
/* Lets the voxels that lie exactly on the field's ends count as inside, in pixels. */
#define END_TOLERANCE 1e-6

enum { LOWER, UPPER, PLANES_PER_SIDE = 3 };

/* The edge rays of all views, seen along the axis. The lower side's come first. */
typedef struct edges {
  cone_half_plane *planes;
  int64_t per_side;
  double mean_distance[2]; /* from the axis to the detector's two edges, over all views */
} edges;

/* The half-plane that the ray through `point` bounds, on the side that `inwards` points to. */
static cone_half_plane beside_ray(const cone_acquisition *acquisition,
                                  const cone_aligned_view *view, cone_vector point,
                                  cone_vector inwards) {
  const cone_vector ray =
      acquisition->beam == CONE_BEAM_CONE ? cone_minus(view->source, point) : view->source;
  cone_vector normal = cone_unit(cone_vector_of(ray.z, 0, -ray.x));
  normal = cone_scaled(normal, cone_dot(normal, inwards) > 0 ? -1 : 1);
  return (cone_half_plane){normal.x, normal.z, cone_dot(normal, point)};
}

/* The rays through the pixels of two rows on one side, and past its jaw. */
static void edge_rays(const cone_acquisition *acquisition, const cone_aligned_view *view, int side,
                      const double rows[2], double jaw, cone_half_plane planes[PLANES_PER_SIDE]) {
  const int last = (side == UPPER) == (view->x[1] > 0);
  const cone_vector inwards =
      cone_scaled(cone_into(&acquisition->frame.axes, view->pose.across), last ? -1 : 1);
  for (int corner = 0; corner < 2; ++corner) {
    const cone_vector pixel =
        cone_pose_point(&view->pose, last ? acquisition->columns - 1 : 0, rows[corner]);
    planes[corner] =
        beside_ray(acquisition, view, cone_orbit_point(&acquisition->frame, pixel), inwards);
  }
  const cone_vector sideways = cone_unit(cone_vector_of(view->source.z, 0, -view->source.x));
  const cone_vector outwards = cone_scaled(sideways, side == UPPER ? 1 : -1);
  planes[2] =
      fabs(jaw) > CONE_GREATEST_LENGTH
          ? planes[0]
          : beside_ray(acquisition, view, cone_scaled(outwards, jaw), cone_scaled(outwards, -1));
}

static void collect(const cone_acquisition *acquisition, const cone_geometry *geometry,
                    const double rows[2], edges *found) {
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const cone_collimation *jaws = &geometry->views[k].collimation;
    for (int side = LOWER; side <= UPPER; ++side) {
      cone_half_plane *planes = found->planes + side * found->per_side + k * PLANES_PER_SIDE;
      edge_rays(acquisition, &acquisition->views[k], side, rows,
                side == LOWER ? jaws->u_lower : jaws->u_upper, planes);
      found->mean_distance[side] +=
          (planes[0].distance + planes[1].distance) / (2 * (double)acquisition->view_count);
    }
  }
}

static double asymmetry(double lower, double upper) {
  return 2 * fabs(lower - upper) / (lower + upper);
}

cone_status cone_refuse_axis_off_detector(double pixels, cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "the rotation axis is at the edge of the detector or off it (%.1f pixels "
                        "inside); TIFF and PNG images have their origin at 0, so --neworigin or "
                        "the detector's origin may be missing",
                        pixels);
}

static cone_status choose_field(cone_acquisition *acquisition, const edges *found,
                                const cone_fdk_settings *settings, cone_error *error) {
  const int cone = acquisition->beam == CONE_BEAM_CONE;
  const double pixel =
      fabs(acquisition->views->x[1]) * cone_shrink(acquisition, acquisition->views);
  const double *mean = found->mean_distance;
  const double narrow = fmin(mean[LOWER], mean[UPPER]);
  if (!(narrow >= EDGE_PIXELS * pixel)) {
    return cone_refuse_axis_off_detector(narrow / pixel, error);
  }
  /* Under half a turn, the rays enclose no disc about the axis. */
  const double bound = FAR_AWAY * pixel * acquisition->columns;
  const int encloses = acquisition->arc > CONE_PI;
  acquisition->overlap = encloses ? cone_largest_disc(found->planes, 2 * found->per_side, bound)
                                  : (cone_disc){0, 0, narrow};
  acquisition->field = acquisition->overlap;
  if (!settings->displaced_detector) {
    return CONE_OK;
  }
  const int rtk = acquisition->rtk_weights;
  const double least = rtk && !cone ? RTK_PARALLEL_ASYMMETRY : LEAST_ASYMMETRY;
  const int is_deliberate =
      asymmetry(mean[LOWER], mean[UPPER]) >= (rtk ? least : DELIBERATE_ASYMMETRY);
  if (!rtk && is_deliberate && 2 * CONE_PI - acquisition->arc <= GREATEST_HALF_FAN_HOLE) {
    acquisition->short_scan = 0;
  }
  /* Under a leaning axis, opposite rays are other rays, and half-fan weights would cost half of
   * them for no need. */
  const int is_needless = acquisition->leaning.leans && !is_deliberate && !rtk;
  if (!encloses || acquisition->short_scan || is_needless) {
    if (is_deliberate) {
      cone_warn(&settings->logger, "shifted-short-scan",
                "the detector is shifted but the scan is not a full turn, so the field of view is "
                "that of the narrow side, %.4g mm in radius; an object that is wider gets wrong "
                "values everywhere",
                acquisition->field.radius);
    }
    return CONE_OK;
  }
  if (!(acquisition->overlap.radius > 0)) {
    return cone_refuse_axis_off_detector(acquisition->overlap.radius / pixel, error);
  }
  const cone_disc lower = cone_largest_disc(found->planes, found->per_side, bound);
  const cone_disc upper =
      cone_largest_disc(found->planes + found->per_side, found->per_side, bound);
  if (asymmetry(lower.radius, upper.radius) >= least) {
    acquisition->wide_side = upper.radius > lower.radius ? 1 : -1;
    acquisition->field = upper.radius > lower.radius ? upper : lower;
  }
  return CONE_OK;
}

/* The first and last rows, carried to the isocentre, in the views where they reach least far. */
static void find_ends(cone_acquisition *acquisition) {
  acquisition->bottom = -INFINITY;
  acquisition->top = INFINITY;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const cone_aligned_view *view = &acquisition->views[k];
    const double shrink = cone_shrink(acquisition, view);
    const double first = view->source_y + shrink * (view->y[0] - view->source_y);
    const double last = first + shrink * view->y[2] * (acquisition->rows - 1);
    const double tolerance = END_TOLERANCE * shrink * fabs(view->y[2]);
    const double per_radius = acquisition->beam == CONE_BEAM_CONE ? 1 / view->sid : 0;
    if (fmin(first, last) - tolerance > acquisition->bottom) {
      acquisition->bottom = fmin(first, last) - tolerance;
      acquisition->bottom_slope = acquisition->bottom * per_radius;
    }
    if (fmax(first, last) + tolerance < acquisition->top) {
      acquisition->top = fmax(first, last) + tolerance;
      acquisition->top_slope = acquisition->top * per_radius;
    }
  }
}

/* Seen along a leaning axis, the rays to two of the corners cut far into what the middle of the
 * object's plane shows. The field is as wide as the middle row. */
static void widen_leaning_field(cone_acquisition *acquisition, const cone_geometry *geometry,
                                edges *found) {
  const double middle = (acquisition->rows - 1) / 2.0;
  collect(acquisition, geometry, (double[]){middle, middle}, found);
  if (acquisition->arc > CONE_PI) {
    const double bound = FAR_AWAY * fabs(acquisition->views->x[1]) * acquisition->columns;
    acquisition->field =
        cone_largest_disc(found->planes + (acquisition->wide_side > 0 ? found->per_side : 0),
                          found->per_side * (acquisition->wide_side ? 1 : 2), bound);
  }
}

cone_status cone_acquisition_find_field(cone_acquisition *acquisition,
                                        const cone_geometry *geometry,
                                        const cone_fdk_settings *settings, cone_error *error) {
  edges found = {.per_side = PLANES_PER_SIDE * acquisition->view_count};
  found.planes = cone_hal_allocate(&acquisition->allocator,
                                   2 * (size_t)found.per_side * sizeof *found.planes, error);
  if (!found.planes) {
    return CONE_OUT_OF_MEMORY;
  }
  collect(acquisition, geometry, (double[]){0, acquisition->rows - 1}, &found);
  find_ends(acquisition);
  const cone_status status = choose_field(acquisition, &found, settings, error);
  if (status == CONE_OK && acquisition->leaning.leans) {
    widen_leaning_field(acquisition, geometry, &found);
    cone_laminography_find_ends(acquisition);
  }
  cone_hal_release(&acquisition->allocator, found.planes);
  return status;
}

hal_field cone_field_in_voxels(const cone_acquisition *acquisition, const cone_grid *grid,
                               const int axes[3]) {
  const cone_basis *frame = &acquisition->frame.axes;
  const cone_vector zero = cone_orbit_point(&acquisition->frame, cone_vector_of(0, 0, 0));
  hal_field field = {.radius = acquisition->field.radius,
                     .bottom = acquisition->bottom,
                     .bottom_slope = acquisition->bottom_slope,
                     .top = acquisition->top,
                     .top_slope = acquisition->top_slope};
  cone_grid_affine(grid, axes, frame->x, zero.x - acquisition->field.x, field.to_axis);
  cone_grid_affine(grid, axes, frame->y, zero.y, field.to_axis + 4);
  cone_grid_affine(grid, axes, frame->z, zero.z - acquisition->field.z, field.to_axis + 8);
  return field;
}
