#include "recon/geometry/orbit.h"

#include "hal/base.h"
#include "recon/base/least_squares.h"

/* The sources count as in line if (breadth / length)^2 of their scatter is below this. */
#define LEAST_BREADTH 1e-14
/* They count as no circle if they leave its plane by this share of its radius, on average. */
#define GREATEST_WARP 0.1
/* Parameters are taken for a tilted circle only if they keep to its plane this closely, and if
 * their mean is within this share of the radius from the axis, which takes an arc of 90 degrees. */
#define GREATEST_WARP_OF_TILTED 0.01
#define GREATEST_MEAN_RADIUS 0.9
#define COSINE_3 0.99862953475457387
#define COSINE_45 0.70710678118654752

enum { POWER_ITERATIONS = 64 };

static cone_vector mean_source(const cone_geometry *geometry) {
  cone_vector mean = {0, 0, 0};
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    mean = cone_step(mean, 1 / (double)geometry->view_count, geometry->views[k].pose.source);
  }
  return mean;
}

/* The normal of the plane that fits the sources best is the least eigenvector of their scatter
 * matrix, and so the greatest of its adjugate. Returns 0 if they are in line. */
static int fit_normal(const cone_geometry *geometry, cone_vector mean, cone_vector *normal) {
  cone_basis scatter = {{0, 0, 0}, {0, 0, 0}, {0, 0, 0}};
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_vector p = cone_minus(geometry->views[k].pose.source, mean);
    scatter = (cone_basis){cone_step(scatter.x, p.x, p), cone_step(scatter.y, p.y, p),
                           cone_step(scatter.z, p.z, p)};
  }
  const cone_basis adjugate = {cone_cross(scatter.y, scatter.z), cone_cross(scatter.z, scatter.x),
                               cone_cross(scatter.x, scatter.y)};
  const double trace = scatter.x.x + scatter.y.y + scatter.z.z;
  if (!(adjugate.x.x + adjugate.y.y + adjugate.z.z > LEAST_BREADTH * trace * trace)) {
    return 0;
  }
  *normal = adjugate.x.x > adjugate.y.y ? adjugate.x : adjugate.y;
  if (adjugate.z.z > fmax(adjugate.x.x, adjugate.y.y)) {
    *normal = adjugate.z;
  }
  for (int k = 0; k < POWER_ITERATIONS; ++k) {
    *normal = cone_unit(cone_into(&adjugate, cone_unit(*normal)));
  }
  return 1;
}

/* Axes with y along `axis`, and z as near to `towards` as that allows. */
static cone_basis axes_about(cone_vector axis, cone_vector towards) {
  const cone_vector x = cone_unit(cone_cross(axis, towards));
  return (cone_basis){x, axis, cone_cross(x, axis)};
}

/* Points the axis along whichever side of the first detector lies nearer to it. */
static cone_vector oriented(cone_vector axis, const cone_pose *first) {
  const double across = cone_dot(axis, cone_unit(first->across));
  const double along = cone_dot(axis, cone_unit(first->along));
  return cone_scaled(axis, (fabs(across) > fabs(along) ? across : along) < 0 ? -1 : 1);
}

/* A cone's sources p lie on a circle about c: 2 c.p + constant = p.p. A parallel beam has only
 * directions, so there the detector is taken to keep its distance from the axis, sideways. */
static int fit_centre(const cone_geometry *geometry, cone_orbit_frame *frame) {
  cone_least_squares fit = {.unknowns = 3};
  double height = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose *pose = &geometry->views[k].pose;
    if (geometry->beam == CONE_BEAM_CONE) {
      const cone_vector p = cone_orbit_point(frame, pose->source);
      cone_least_squares_add(&fit, (double[]){2 * p.x, 2 * p.z, 1}, p.x * p.x + p.z * p.z);
    } else {
      const cone_vector ray = cone_into(&frame->axes, pose->source);
      const cone_vector side = cone_unit(cone_vector_of(ray.z, 0, -ray.x));
      const cone_vector p = cone_orbit_point(frame, pose->origin);
      cone_least_squares_add(&fit, (double[]){side.x, side.z, 1}, cone_dot(side, p));
      height += p.y / (double)geometry->view_count;
    }
  }
  double centre[3];
  if (!cone_least_squares_solve(&fit, centre)) {
    return 0;
  }
  frame->centre = cone_step(
      frame->centre, 1, cone_out_of(&frame->axes, cone_vector_of(centre[0], height, centre[1])));
  return 1;
}

static int fit_frame(const cone_geometry *geometry, cone_orbit_frame *frame) {
  const cone_pose *first = &geometry->views[0].pose;
  const int cone = geometry->beam == CONE_BEAM_CONE;
  const cone_vector mean = mean_source(geometry);
  cone_vector axis;
  if (!fit_normal(geometry, mean, &axis)) {
    return 0;
  }
  axis = oriented(axis, first);
  frame->centre = cone ? mean : first->origin;
  frame->axes = axes_about(axis, cone ? cone_cross(first->across, first->along) : first->source);
  if (!fit_centre(geometry, frame)) {
    return 0;
  }
  if (cone) {
    frame->axes = axes_about(axis, cone_minus(first->source, frame->centre));
  }
  return isfinite(frame->axes.z.z);
}

static int is_warped(const cone_geometry *geometry, const cone_orbit_frame *frame, double share) {
  const cone_vector zero =
      geometry->beam == CONE_BEAM_CONE ? frame->centre : cone_vector_of(0, 0, 0);
  const double mean = cone_dot(frame->axes.y, cone_minus(mean_source(geometry), zero));
  double heights = 0;
  double radii = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_vector source =
        cone_into(&frame->axes, cone_minus(geometry->views[k].pose.source, zero));
    heights += fabs(source.y - mean);
    radii += hypot(source.x, source.z);
  }
  return heights > share * radii;
}

static int is_tilted_circle(const cone_geometry *geometry, const cone_orbit_frame *frame) {
  const cone_vector zero =
      geometry->beam == CONE_BEAM_CONE ? frame->centre : cone_vector_of(0, 0, 0);
  const cone_vector mean = cone_into(&frame->axes, cone_minus(mean_source(geometry), zero));
  const cone_vector first =
      cone_into(&frame->axes, cone_minus(geometry->views[0].pose.source, zero));
  return fabs(frame->axes.y.y) < COSINE_3 &&
         hypot(mean.x, mean.z) < GREATEST_MEAN_RADIUS * hypot(first.x, first.z) &&
         !is_warped(geometry, frame, GREATEST_WARP_OF_TILTED);
}

/* Parameters can also spell an orbit about another axis, as those made from vectors do. */
static int looks_along_y(const cone_geometry *geometry) {
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    if (fabs(sin(geometry->views[k].parameters.out_of_plane_angle)) > COSINE_45) {
      return 1;
    }
  }
  return 0;
}

cone_status cone_orbit_frame_find(const cone_geometry *geometry, int rtk_weights,
                                  cone_orbit_frame *frame, cone_error *error) {
  const int fitted = fit_frame(geometry, frame);
  const int has_other_axis = geometry->has_parameters && fitted &&
                             ((fabs(frame->axes.y.y) < COSINE_45 && looks_along_y(geometry)) ||
                              (!rtk_weights && is_tilted_circle(geometry, frame)));
  frame->fitted = 1;
  if (geometry->has_parameters && !has_other_axis) {
    *frame = (cone_orbit_frame){.axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    return CONE_OK;
  }
  if (!fitted) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "no rotation axis fits these views: that takes three sources that are "
                          "not in line; " CONE_USE_A_SOLVER);
  }
  if (geometry->beam == CONE_BEAM_CONE && is_warped(geometry, frame, GREATEST_WARP)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the sources lie neither in a plane nor on a helix; for any other orbit "
                          "use `method` sart, cg or tv");
  }
  return CONE_OK;
}

/* The axes of a view's detector, made orthonormal. */
static cone_basis detector_axes(const cone_pose *pose) {
  return axes_about(cone_unit(pose->along), cone_cross(pose->across, pose->along));
}

int cone_orbit_frame_of_screw(const cone_geometry *geometry, cone_orbit_frame *frame) {
  /* For two bases that differ by a turn, these products add up to 2 sin(angle) times its axis. */
  const cone_pose *first = &geometry->views[0].pose;
  cone_basis before = detector_axes(first);
  cone_vector sum = {0, 0, 0};
  for (int64_t k = 1; k < geometry->view_count; ++k) {
    const cone_basis after = detector_axes(&geometry->views[k].pose);
    cone_vector turn = cone_step(cone_cross(before.x, after.x), 1, cone_cross(before.y, after.y));
    turn = cone_step(turn, 1, cone_cross(before.z, after.z));
    sum = cone_step(sum, cone_dot(turn, sum) < 0 ? -1 : 1, turn);
    before = after;
  }
  if (!(cone_length(sum) > 1)) {
    return 0;
  }
  const cone_vector axis = oriented(cone_unit(sum), first);
  if (geometry->has_parameters && fabs(axis.y) > COSINE_3) {
    *frame = (cone_orbit_frame){.axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    return 1;
  }
  /* The centre is the point of the axis that is nearest to the world's origin. */
  const cone_vector mean = mean_source(geometry);
  *frame = (cone_orbit_frame){cone_step(mean, -cone_dot(mean, axis), axis),
                              axes_about(axis, cone_cross(first->across, first->along)), 1};
  if (!fit_centre(geometry, frame)) {
    return 0;
  }
  frame->axes = axes_about(axis, cone_minus(first->source, frame->centre));
  return isfinite(frame->axes.z.z);
}

double cone_orbit_travel(const cone_geometry *geometry, const cone_orbit_frame *frame) {
  cone_least_squares fit = {.unknowns = 4};
  double turned = 0;
  double least = INFINITY;
  double greatest = -INFINITY;
  for (int64_t k = 0; geometry->beam == CONE_BEAM_CONE && k < geometry->view_count; ++k) {
    const cone_vector source = cone_orbit_point(frame, geometry->views[k].pose.source);
    const double angle = atan2(source.x, source.z);
    turned += remainder(angle - turned, 2 * CONE_PI);
    least = fmin(least, turned);
    greatest = fmax(greatest, turned);
    cone_least_squares_add(&fit, (double[]){1, cos(angle), sin(angle), turned}, source.y);
  }
  /* Over less than half a turn, a helix cannot be told from a tilted circle. */
  double terms[4];
  return greatest - least >= CONE_PI && cone_least_squares_solve(&fit, terms)
             ? fabs(terms[3]) * (greatest - least)
             : 0;
}
