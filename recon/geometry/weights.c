#include "recon/geometry/weights.h"

#include "hal/base.h"

/* atan(l / L), where l is the column carried to the isocentre and L the source's distance. */
double cone_fan_angle(const cone_acquisition *acquisition, const cone_aligned_view *view,
                      int32_t column) {
  const double sx = view->source_x;
  const double x = view->x[0] + view->x[1] * column + view->x[2] * (acquisition->rows - 1) / 2;
  const double m = (x - sx) * view->sid / view->sdd + sx;
  return atan(m * view->sid / (view->sid * view->sid + sx * sx - m * sx));
}

/* Rises from 0 to 2 as `done` goes from 0 to `length`. */
static double rise(double done, double length) {
  const double sine = length > 0 ? sin(CONE_PI / 2 * done / length) : 0;
  return 2 * sine * sine;
}

static double parker_weight(const cone_acquisition *acquisition, const cone_aligned_view *view,
                            int32_t column) {
  const double arc = acquisition->arc;
  const double alpha = -cone_fan_angle(acquisition, view, column);
  /* Measured from the middle of the arc, so that rounding cannot carry an end view round. */
  const double from_middle =
      remainder(view->gantry_angle - acquisition->first_angle - arc / 2, 2 * CONE_PI);
  const double beta = fmin(fmax(from_middle + arc / 2, 0), arc);
  const double spare = arc - CONE_PI;
  if (beta <= spare - 2 * alpha) {
    return rise(beta, spare - 2 * alpha);
  }
  return beta <= CONE_PI - 2 * alpha ? 2 : rise(arc - beta, spare + 2 * alpha);
}

/* Where the ray passes the overlap disc: -1 at its lower rim, +1 at its upper, and more beyond. */
static double place_in_overlap(const cone_acquisition *acquisition, const cone_aligned_view *view,
                               int32_t column) {
  const cone_disc *disc = &acquisition->overlap;
  const cone_vector source = view->source;
  if (acquisition->beam == CONE_BEAM_PARALLEL) {
    const cone_vector pixel = cone_orbit_point(
        &acquisition->frame, cone_pose_point(&view->pose, column, (acquisition->rows - 1) / 2.0));
    return ((pixel.x - disc->x) * source.z - (pixel.z - disc->z) * source.x) /
           (hypot(source.x, source.z) * disc->radius);
  }
  const double distance = hypot(disc->x - source.x, disc->z - source.z);
  const double phi = atan2(disc->z - source.z, disc->x - source.x) - atan2(-source.z, -source.x);
  return distance / disc->radius * sin(cone_fan_angle(acquisition, view, column) - phi);
}

int cone_has_redundancy(const cone_acquisition *acquisition) {
  return acquisition->wide_side || (acquisition->short_scan && acquisition->beam == CONE_BEAM_CONE);
}

double cone_redundancy_weight(const cone_acquisition *acquisition, const cone_aligned_view *view,
                              int32_t column) {
  if (acquisition->wide_side) {
    const double place = fmin(fmax(place_in_overlap(acquisition, view, column), -1), 1);
    return 1 + acquisition->wide_side * sin(CONE_PI / 2 * place);
  }
  return cone_has_redundancy(acquisition) ? parker_weight(acquisition, view, column) : 1;
}

cone_cosine_weight cone_cosine_weight_of(const cone_acquisition *acquisition,
                                         const cone_aligned_view *view) {
  const double factor = view->gap / (2 * fabs(view->x[1]));
  if (acquisition->beam == CONE_BEAM_PARALLEL) {
    return (cone_cosine_weight){.scale = factor};
  }
  const double sid = view->sid;
  const double sdd = view->sdd;
  const double tau = -view->gantry_angle - view->source_angle;
  const double size = factor * sdd * cone_length(view->source) / (sid * sid);
  return (cone_cosine_weight){
      .scale = size * cos(tau),
      .slope = size * sin(tau),
      .across = {(view->x[0] - sid * tan(tau)) / sdd, view->x[1] / sdd, view->x[2] / sdd},
      .along = {(view->y[0] - view->source_y) / sdd, view->y[1] / sdd, view->y[2] / sdd}};
}
