#include "recon/geometry/orbits/virtual_detector.h"

#include <inttypes.h>

#include "hal/base.h"
#include "recon/geometry/orbits/cylinder.h"

/* The cosine of the widest ray, 70 degrees from a virtual detector's normal. Its pixels there are
 * already nine times as fine as they need be. */
#define LEAST_COSINE 0.342
/* An extent that exceeds whole pixels by less than this is not given another. */
#define ROUNDING 1e-3
/* A helix's virtual detector reaches beyond the window by this share of its height, and by some
 * rows, since weights that are interpolated or stand for several views end a little further out. */
#define MARGIN_SHARE (1.0 / 16)
#define MARGIN_ROWS 2.0
/* A source may be this share of the window's height above or below the path of its neighbours. */
#define GREATEST_WOBBLE 0.1
/* The axis must be this many pixels inside the detector. */
#define EDGE_PIXELS 0.25

/* One view's stored detector, with its pixels turned if the acquisition is. */
typedef struct stored_view {
  const cone_acquisition *acquisition;
  cone_cylinder cylinder;
  cone_pose pose; /* of the tangent plane, in those pixels */
  double last[2]; /* column and row */
} stored_view;

static stored_view stored_view_of(const cone_acquisition *acquisition,
                                  const cone_geometry *geometry, int64_t view) {
  const int64_t *size = acquisition->detector.size;
  return (stored_view){
      acquisition,
      cone_cylinder_of(geometry, view),
      cone_stored_pose(acquisition, geometry, view),
      {(double)size[acquisition->turned] - 1, (double)size[!acquisition->turned] - 1}};
}

/* Where the ray of stored pixel (i, j) crosses the plane of `pose`, in that pose's pixels. Returns
 * 0 if the ray is too oblique. */
static int carry(const stored_view *view, const cone_pose *pose, double i, double j,
                 double point[2]) {
  const int turned = view->acquisition->turned;
  const cone_vector pixel = cone_cylinder_pixel(&view->cylinder, &view->acquisition->detector,
                                                turned ? j : i, turned ? i : j);
  const cone_vector ray = cone_minus(pixel, pose->source);
  const cone_basis dual =
      cone_dual(&(cone_basis){pose->across, pose->along, cone_minus(pose->origin, pose->source)});
  const cone_vector parts = cone_into(&dual, ray);
  point[0] = parts.x / parts.z;
  point[1] = parts.y / parts.z;
  return cone_dot(cone_unit(dual.z), cone_unit(ray)) > LEAST_COSINE;
}

static cone_status too_wide(int64_t view, cone_error *error) {
  return cone_error_set(error, CONE_UNSUPPORTED,
                        "view %" PRId64 ": the detector reaches more than 70 degrees from the "
                        "central ray; check its pixel size and radius, or use `method` sart, cg "
                        "or tv",
                        view);
}

static cone_status set_size(cone_acquisition *acquisition, double columns, double rows,
                            cone_error *error) {
  if (!(columns <= CONE_MAX_DETECTOR_SIZE && rows <= CONE_MAX_DETECTOR_SIZE &&
        columns * rows <= CONE_MAX_VIEW_PIXELS)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the views would be resampled to %.0f x %.0f pixels, which is too many",
                          columns, rows);
  }
  acquisition->columns = (int32_t)columns;
  acquisition->rows = (int32_t)rows;
  return CONE_OK;
}

/* A cylinder on a circle */

/* The stored pixels' extent on the tangent plane, measured through the middle of the detector. */
typedef struct extent {
  double first[2], last[2];
  int is_sound;
} extent;

static extent extent_of(const stored_view *view) {
  const cone_basis dual =
      cone_dual(&(cone_basis){view->pose.across, view->pose.along, view->cylinder.inward});
  const cone_vector foot = cone_into(&dual, cone_minus(view->pose.source, view->pose.origin));
  const double i = fmin(fmax(foot.x, 0), view->last[0]), j = fmin(fmax(foot.y, 0), view->last[1]);
  double left[2], right[2], low[2], high[2];
  const int sideways =
      carry(view, &view->pose, 0, j, left) & carry(view, &view->pose, view->last[0], j, right);
  const int upwards =
      carry(view, &view->pose, i, 0, low) & carry(view, &view->pose, i, view->last[1], high);
  /* No more than half of the cylinder faces the source. */
  const double radius = view->cylinder.radius;
  const cone_vector sides[2] = {cone_pose_point(&view->pose, 0, 0),
                                cone_pose_point(&view->pose, view->last[0], view->last[1])};
  int faces = 1;
  for (int k = 0; k < 2; ++k) {
    const double arc = cone_dot(cone_minus(sides[k], view->cylinder.foot), view->cylinder.across);
    faces &= fabs(arc) < radius * CONE_PI / 2;
  }
  return (extent){{left[0], low[1]}, {right[0], high[1]}, sideways && upwards && faces};
}

static cone_status choose_for_cylinder(cone_acquisition *acquisition, const cone_geometry *geometry,
                                       cone_error *error) {
  double widest[2] = {0, 0};
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const stored_view view = stored_view_of(acquisition, geometry, k);
    const extent found = extent_of(&view);
    if (!found.is_sound) {
      return too_wide(k, error);
    }
    for (int axis = 0; axis < 2; ++axis) {
      widest[axis] = fmax(widest[axis], found.last[axis] - found.first[axis]);
    }
  }
  return set_size(acquisition, ceil(widest[0] - ROUNDING) + 1, ceil(widest[1] - ROUNDING) + 1,
                  error);
}

static cone_pose tangent_pose(const cone_acquisition *acquisition, const stored_view *view) {
  const extent found = extent_of(view);
  const int32_t steps[2] = {acquisition->columns - 1, acquisition->rows - 1};
  cone_pose pose = view->pose;
  pose.origin = cone_pose_point(&pose, found.first[0], found.first[1]);
  pose.across =
      cone_scaled(pose.across, steps[0] ? (found.last[0] - found.first[0]) / steps[0] : 1);
  pose.along = cone_scaled(pose.along, steps[1] ? (found.last[1] - found.first[1]) / steps[1] : 1);
  return pose;
}

/* A helix */

/* The upright plane whose coordinates are the tangents (a, b) of hal/helix.h. */
static cone_pose upright_pose(const cone_acquisition *acquisition, cone_vector source) {
  const cone_basis *axes = &acquisition->frame.axes;
  const cone_vector place = cone_orbit_point(&acquisition->frame, source);
  const cone_vector out =
      cone_scaled(cone_unit(cone_vector_of(place.x, 0, place.z)), acquisition->helix.radius);
  return (cone_pose){source, cone_minus(source, cone_out_of(axes, out)),
                     cone_out_of(axes, cone_vector_of(out.z, 0, -out.x)),
                     cone_scaled(axes->y, acquisition->helix.radius)};
}

/* The terms of the parabola through three points. */
static void fit_parabola(double points[3][2], double terms[3]) {
  const double first = (points[1][1] - points[0][1]) / (points[1][0] - points[0][0]);
  const double second = (points[2][1] - points[1][1]) / (points[2][0] - points[1][0]);
  terms[2] = (second - first) / (points[2][0] - points[0][0]);
  terms[1] = first - terms[2] * (points[0][0] + points[1][0]);
  terms[0] = points[0][1] - points[0][0] * (terms[1] + terms[2] * points[0][0]);
}

/* The tangents of the ends and the middle of a view's two outer edges, the lower edge first. */
static int trace_edges(const stored_view *view, double edges[2][3][2]) {
  const cone_pose upright = upright_pose(view->acquisition, view->pose.source);
  const int falls = cone_dot(view->pose.along, upright.along) < 0;
  int is_sound = 1;
  for (int upper = 0; upper < 2; ++upper) {
    for (int k = 0; k < 3; ++k) {
      is_sound &= carry(view, &upright, view->last[0] * k / 2,
                        upper == falls ? -0.5 : view->last[1] + 0.5, edges[upper][k]);
    }
  }
  return is_sound;
}

/* The range of a that every view sees in every row. */
static cone_status find_sides(const cone_acquisition *acquisition, const cone_geometry *geometry,
                              double sides[2], cone_error *error) {
  sides[0] = -INFINITY;
  sides[1] = INFINITY;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const stored_view view = stored_view_of(acquisition, geometry, k);
    double edges[2][3][2];
    if (!trace_edges(&view, edges)) {
      return too_wide(k, error);
    }
    for (int upper = 0; upper < 2; ++upper) {
      sides[0] = fmax(sides[0], fmin(edges[upper][0][0], edges[upper][2][0]));
      sides[1] = fmin(sides[1], fmax(edges[upper][0][0], edges[upper][2][0]));
    }
  }
  return CONE_OK;
}

/* The lower or the upper edge of what every view sees, less the wobble of the sources. */
static void find_edge(cone_acquisition *acquisition, const cone_geometry *geometry, int upper) {
  hal_helix *model = &acquisition->helix.model;
  const double inwards = upper ? -1 : 1;
  double inner[3][2], terms[3];
  for (int point = 0; point < 3; ++point) {
    inner[point][0] = model->sides[0] + (model->sides[1] - model->sides[0]) * point / 2.0;
    inner[point][1] = -inwards * INFINITY;
  }
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const stored_view view = stored_view_of(acquisition, geometry, k);
    double edges[2][3][2];
    (void)trace_edges(&view, edges);
    fit_parabola(edges[upper], terms);
    for (int point = 0; point < 3; ++point) {
      const double a = inner[point][0], b = terms[0] + a * (terms[1] + a * terms[2]);
      inner[point][1] = inwards * fmax(inwards * inner[point][1], inwards * b);
    }
  }
  fit_parabola(inner, terms);
  terms[0] += inwards * acquisition->helix.wobble;
  for (int k = 0; k < 3; ++k) {
    (upper ? model->upper : model->lower)[k] = (float)terms[k];
  }
}

/* Sets the steps to those of the first view at the axis, and returns in `anchor` the tangents of a
 * stored pixel there. Virtual pixels line up with it, so an upright flat detector keeps its
 * columns. The rows run the way that the stored ones do. */
static void find_steps(cone_acquisition *acquisition, const cone_geometry *geometry,
                       double anchor[2]) {
  const stored_view view = stored_view_of(acquisition, geometry, 0);
  const cone_pose upright = upright_pose(acquisition, view.pose.source);
  const hal_resampling_map map = cone_resampling_map(acquisition, geometry, 0, &upright);
  double pixel[2], from[2], to[2];
  cone_hal_meet_detector(&map, 0, 0, 1, pixel);
  const double i = fmin(fmax(round(pixel[0]), 0), view.last[0]), j = floor(view.last[1] / 2);
  (void)carry(&view, &upright, i, j, anchor);
  for (int axis = 0; axis < 2; ++axis) {
    (void)carry(&view, &upright, i - 0.5 * !axis, j - 0.5 * axis, from);
    (void)carry(&view, &upright, i + 0.5 * !axis, j + 0.5 * axis, to);
    acquisition->helix.step[axis] =
        copysign(hypot(to[0] - from[0], to[1] - from[1]), axis ? to[1] - from[1] : 1);
  }
}

/* The range of b - shear a within the window. Returns the window's least height. */
static double span_window(const cone_helix *helix, double range[2]) {
  enum { PARTS = 8 };

  const float *sides = helix->model.sides;
  double height = INFINITY;
  range[0] = INFINITY;
  range[1] = -INFINITY;
  for (int part = 0; part <= PARTS; ++part) {
    const double a = sides[0] + ((double)sides[1] - sides[0]) * part / PARTS;
    const double lower = cone_helix_edge(helix, 0, a), upper = cone_helix_edge(helix, 1, a);
    range[0] = fmin(range[0], lower - helix->shear * a);
    range[1] = fmax(range[1], upper - helix->shear * a);
    height = fmin(height, upper - lower);
  }
  return height;
}

static cone_status choose_for_helix(cone_acquisition *acquisition, const cone_geometry *geometry,
                                    const cone_fdk_settings *settings, cone_error *error) {
  cone_helix *helix = &acquisition->helix;
  double sides[2], anchor[2], range[2];
  CONE_TRY(find_sides(acquisition, geometry, sides, error));
  find_steps(acquisition, geometry, anchor);
  const double *step = helix->step;
  const double left = ceil((sides[0] - anchor[0]) / step[0] - ROUNDING);
  const double right = floor((sides[1] - anchor[0]) / step[0] + ROUNDING);
  helix->first[0] = anchor[0] + left * step[0];
  helix->model.sides[0] = (float)helix->first[0];
  helix->model.sides[1] = (float)(anchor[0] + right * step[0]);
  const double inside = fminf(-helix->model.sides[0], helix->model.sides[1]) / step[0];
  if (!(inside >= EDGE_PIXELS)) {
    return cone_refuse_axis_off_detector(inside, error);
  }
  find_edge(acquisition, geometry, 0);
  find_edge(acquisition, geometry, 1);
  cone_helix_choose_fan(acquisition, settings);
  const double height = span_window(helix, range);
  if (!(helix->wobble < GREATEST_WOBBLE * height)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the orbit is no helix: the source or the detector jumps along the "
                          "rotation axis, as between several circles; use `method` sart, cg or tv");
  }
  const double margin = MARGIN_SHARE * height + MARGIN_ROWS * fabs(step[1]);
  const double level = anchor[1] - helix->shear * anchor[0];
  const double ends[2] = {(range[0] - margin - level) / step[1],
                          (range[1] + margin - level) / step[1]};
  const double first = floor(fmin(ends[0], ends[1]));
  helix->first[1] = level + first * step[1];
  return set_size(acquisition, right - left + 1, ceil(fmax(ends[0], ends[1])) - first + 1, error);
}

static cone_pose helical_pose(const cone_acquisition *acquisition, cone_vector source) {
  const cone_helix *helix = &acquisition->helix;
  cone_pose pose = upright_pose(acquisition, source);
  pose.across = cone_step(pose.across, helix->shear, pose.along);
  pose.origin = cone_pose_point(&pose, helix->first[0], helix->first[1]);
  pose.across = cone_scaled(pose.across, helix->step[0]);
  pose.along = cone_scaled(pose.along, helix->step[1]);
  return pose;
}

/* Both */

cone_status cone_virtual_detector_choose(cone_acquisition *acquisition,
                                         const cone_geometry *geometry,
                                         const cone_fdk_settings *settings, cone_error *error) {
  return cone_is_helical(acquisition) ? choose_for_helix(acquisition, geometry, settings, error)
                                      : choose_for_cylinder(acquisition, geometry, error);
}

cone_pose cone_virtual_pose(const cone_acquisition *acquisition, const cone_geometry *geometry,
                            int64_t view) {
  if (acquisition->leaning.is_resampled) {
    return cone_laminography_pose(acquisition, geometry->views[view].pose.source);
  }
  const stored_view stored = stored_view_of(acquisition, geometry, view);
  return cone_is_helical(acquisition) ? helical_pose(acquisition, stored.pose.source)
                                      : tangent_pose(acquisition, &stored);
}

hal_resampling_map cone_resampling_map(const cone_acquisition *acquisition,
                                       const cone_geometry *geometry, int64_t view,
                                       const cone_pose *pose) {
  const stored_view stored = stored_view_of(acquisition, geometry, view);
  const cone_cylinder *cylinder = &stored.cylinder;
  const cone_basis frame =
      cone_dual(&(cone_basis){cylinder->across, cylinder->along, cylinder->inward});
  const cone_basis pixels =
      cone_dual(&(cone_basis){stored.pose.across, stored.pose.along, cylinder->inward});
  const cone_basis rays = {pose->across, pose->along, cone_minus(pose->origin, pose->source)};
  const cone_basis surface = {cylinder->across, cylinder->along,
                              cone_minus(cylinder->foot, stored.pose.origin)};
  hal_resampling_map map = {.curvature = cylinder->radius > 0 ? 1 / cylinder->radius : 0};
  cone_vector_store(cone_into(&rays, frame.x), map.rays);
  cone_vector_store(cone_into(&rays, frame.y), map.rays + 3);
  cone_vector_store(cone_into(&rays, frame.z), map.rays + 6);
  cone_vector_store(cone_into(&frame, cone_minus(pose->source, cylinder->foot)), map.source);
  cone_vector_store(cone_into(&surface, pixels.x), map.to_pixel);
  cone_vector_store(cone_into(&surface, pixels.y), map.to_pixel + 3);
  return map;
}
