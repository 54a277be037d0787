#include "recon/geometry/weights.h"

/* RTK's formula, which takes the rows to be square to the axis and the detector to face it. */
static cone_cosine_weight rtk_weight(const cone_acquisition *acquisition,
                                     const cone_aligned_view *view) {
  const double factor = view->gap / (2 * fabs(view->x[1]));
  if (acquisition->beam == CONE_BEAM_PARALLEL) {
    return (cone_cosine_weight){.scale = factor};
  }
  const double sid = view->sid;
  const double sdd = view->sdd;
  const double tau = view->source_angle - view->gantry_angle;
  const double size = factor * sdd * cone_length(view->source) / (sid * sid);
  return (cone_cosine_weight){
      .scale = size * cos(tau),
      .slope = size * sin(tau),
      .across = {(view->x[0] - sid * tan(tau)) / sdd, view->x[1] / sdd, view->x[2] / sdd},
      .along = {(view->y[0] - view->source_y) / sdd, view->y[1] / sdd, view->y[2] / sdd}};
}

/* The same for all views: the gap is part of the backprojection's weight, which is also what shares
 * a line among its views. Half-fan weights add up to 2. */
static cone_cosine_weight helical_weight(const cone_acquisition *acquisition) {
  const cone_helix *helix = &acquisition->helix;
  const double *first = helix->first, *step = helix->step;
  return (cone_cosine_weight){
      .scale = (acquisition->wide_side ? 0.5 : 1) / (step[0] * helix->radius),
      .across = {first[0], step[0], 0},
      .along = {first[1] + helix->shear * first[0], helix->shear * step[0], step[1]}};
}

static double horizontal_dot(cone_vector a, cone_vector b) {
  return a.x * b.x + a.z * b.z;
}

/* Seen along the axis, each row is a fan beam. Its formula, for the ray d from the source S to a
 * pixel and the column step e, gives the weight
 *
 *   gap / 2 * (sdd / sid)^2 * (-S . d) / (|d| * |(e x d) . y|),   with S . d taken in the plane,
 *
 * which is exact for an object that does not change along the axis. In a parallel beam d is a unit
 * vector and S is -d. The quotient of the two products is taken on the middle row. */
cone_cosine_weight cone_cosine_weight_of(const cone_acquisition *acquisition,
                                         const cone_aligned_view *view) {
  if (cone_is_helical(acquisition)) {
    return helical_weight(acquisition);
  }
  if (acquisition->rtk_weights) {
    return rtk_weight(acquisition, view);
  }
  const cone_pose levelled = cone_levelled_pose(view);
  const cone_pose pose = cone_orbit_pose(acquisition, &levelled);
  const double middle = (acquisition->rows - 1) / 2.0;
  const cone_vector ray = cone_ray(acquisition, &pose, 0, middle);
  const double area = fabs(cone_cross(pose.across, ray).y);
  /* Rows that are not levelled keep their own pitch, which is right for a round object. */
  const double cosine = sqrt(horizontal_dot(pose.across, pose.across)) / cone_length(pose.across);
  const double factor = area > 0 ? view->gap / 2 * cosine / area : 0;
  if (acquisition->beam == CONE_BEAM_PARALLEL) {
    return (cone_cosine_weight){.scale = factor * horizontal_dot(ray, ray)};
  }
  const double sdd = view->sdd;
  const double slope = view->level_slope;
  const double first_row = -slope * view->level_column;
  const double *x = view->x;
  const double *y = view->y;
  cone_cosine_weight weight = {.across = {(x[0] + first_row * x[2] - view->source_x) / sdd,
                                          (x[1] + slope * x[2]) / sdd, x[2] / sdd},
                               .along = {(y[0] + first_row * y[2] - view->source_y) / sdd,
                                         (y[1] + slope * y[2]) / sdd, y[2] / sdd}};
  const double size = factor * sdd / (view->sid * view->sid);
  weight.slope = size * horizontal_dot(pose.source, pose.across) / weight.across[1];
  weight.scale = weight.slope * (weight.across[0] + weight.across[2] * middle) -
                 size * horizontal_dot(pose.source, ray);
  return weight;
}
