/* One rule: the weights of a ray and its opposite add up to 2, and are smooth along a row.
 *
 * A ray first gets a share that depends on what ends the scan: Parker's weight near the ends of a
 * short scan, the half-fan weight near the detector's edge, or else 1. Then weight moves from the
 * one of the two rays that is nearer to a hole to the other, as far as that one can take it. What
 * stays in a hole is carried by the views beside it. docs/geometry.md has the formulas.
 */
#include "recon/geometry/redundancy.h"

#include "hal/base.h"

#define TURN (2 * CONE_PI)
/* The trust in a view rises over a hole's own width beside it, within these bounds. */
#define LEAST_TAPER_STEPS 4
#define GREATEST_TAPER (20 * CONE_PI / 180)
/* Near the ends of a short scan, a ray can take over up to this many times its Parker weight. */
#define TAKE_OVER_FACTOR 4
/* Columns that drift by less than this many pixels count as parallel to the axis. */
#define LEAST_DRIFT 1e-3

/* The angles at which the weight of a view that stands for a wide range is sampled. */
enum { SAMPLES = 64 };

static double middle_row(const cone_acquisition *acquisition) {
  return (acquisition->rows - 1) / 2.0;
}

static cone_pose pose_of(const cone_acquisition *acquisition, const cone_aligned_view *view) {
  const cone_pose levelled = cone_levelled_pose(view);
  return cone_orbit_pose(acquisition, &levelled);
}

/* atan(l / L), where l is the column carried to the isocentre and L the source's distance. It takes
 * the detector to be upright. */
static double rtk_fan_angle(const cone_acquisition *acquisition, const cone_aligned_view *view,
                            double column) {
  const double sx = view->source_x;
  const double x = view->x[0] + view->x[1] * column + view->x[2] * middle_row(acquisition);
  const double m = (x - sx) * view->sid / view->sdd + sx;
  return atan(m * view->sid / (view->sid * view->sid + sx * sx - m * sx));
}

double cone_fan_angle(const cone_acquisition *acquisition, const cone_aligned_view *view,
                      double column) {
  if (acquisition->beam == CONE_BEAM_PARALLEL) {
    return 0;
  }
  if (acquisition->rtk_weights) {
    return rtk_fan_angle(acquisition, view, column);
  }
  const cone_pose pose = pose_of(acquisition, view);
  const cone_vector s = pose.source;
  const cone_vector ray = cone_ray(acquisition, &pose, column, middle_row(acquisition));
  return atan2(ray.x * s.z - ray.z * s.x, -ray.x * s.x - ray.z * s.z);
}

double cone_half_fan_angle(const cone_acquisition *acquisition) {
  double widest = 0;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const cone_aligned_view *view = &acquisition->views[k];
    widest = fmax(widest, fmin(fabs(cone_fan_angle(acquisition, view, 0)),
                               fabs(cone_fan_angle(acquisition, view, acquisition->columns - 1))));
  }
  return widest;
}

cone_column_map cone_column_map_of(const cone_acquisition *acquisition,
                                   const cone_aligned_view *view) {
  /* The rays that share a weight lie in a plane that holds the axis's direction. */
  const cone_pose pose = pose_of(acquisition, view);
  const double middle = middle_row(acquisition);
  const cone_basis dual =
      cone_dual(&(cone_basis){pose.across, pose.along, cone_ray(acquisition, &pose, 0, middle)});
  const cone_column_map map = {dual.x.y / dual.y.y,
                               acquisition->beam == CONE_BEAM_CONE ? dual.z.y / dual.y.y : 0};
  const double drift = (fabs(map.shear) + fabs(map.convergence) * acquisition->columns) * middle;
  const int drifts = drift >= LEAST_DRIFT && drift < CONE_MAX_VIEW_PIXELS;
  return drifts && !acquisition->rtk_weights ? map : (cone_column_map){0, 0};
}

/* Rises from 0 to 2 as `done` goes from 0 to `length`, and is flat on both sides. */
static double rise(double done, double length) {
  const double sine = length > 0 && done > 0 ? sin(CONE_PI / 2 * fmin(done / length, 1)) : 0;
  return 2 * sine * sine;
}

/* `angle` may lie outside the arc by rounding only. */
static double parker_weight(cone_arc arc, double angle, double fan_angle) {
  /* Measured from the middle of the arc, so that rounding cannot carry an end view round. */
  const double from_middle = remainder(angle - arc.start - arc.length / 2, TURN);
  const double beta = fmin(fmax(from_middle + arc.length / 2, 0), arc.length);
  const double spare = arc.length - CONE_PI;
  if (beta <= spare + 2 * fan_angle) {
    return rise(beta, spare + 2 * fan_angle);
  }
  return beta <= CONE_PI + 2 * fan_angle ? 2 : rise(arc.length - beta, spare - 2 * fan_angle);
}

static double half_fan_weight(double place) {
  return 1 + sin(CONE_PI / 2 * fmin(fmax(place, -1), 1));
}

static double place_in_overlap(const cone_acquisition *acquisition, const cone_aligned_view *view,
                               int32_t column, double fan_angle) {
  const cone_disc *disc = &acquisition->overlap;
  const cone_vector source = view->source;
  if (acquisition->beam == CONE_BEAM_PARALLEL) {
    const cone_pose pose = pose_of(acquisition, view);
    const cone_vector pixel = cone_pose_point(&pose, column, middle_row(acquisition));
    return acquisition->wide_side *
           ((pixel.x - disc->x) * source.z - (pixel.z - disc->z) * source.x) /
           (hypot(source.x, source.z) * disc->radius);
  }
  const double distance = hypot(disc->x - source.x, disc->z - source.z);
  const double phi = atan2(disc->z - source.z, disc->x - source.x) - atan2(-source.z, -source.x);
  return acquisition->wide_side * distance / disc->radius * sin(fan_angle - phi);
}

typedef struct nearness {
  double trust; /* 0 in a hole, and 1 far from any */
  double cost;  /* of leaving weight here: a hole's width squared in it, and 0 far from any */
} nearness;

static nearness near_holes(const cone_acquisition *acquisition, double angle) {
  nearness found = {1, 0};
  for (int32_t k = 0; k < acquisition->hole_count; ++k) {
    const cone_arc hole = acquisition->holes[k];
    const double distance =
        fabs(remainder(angle - hole.start - hole.length / 2, TURN)) - hole.length / 2;
    const double taper =
        fmin(fmax(hole.length, LEAST_TAPER_STEPS * acquisition->step), GREATEST_TAPER);
    const double trust = distance < taper ? rise(distance, taper) / 2 : 1;
    found.trust *= trust;
    found.cost += (1 - trust) * hole.length * hole.length;
  }
  return found;
}

/* From -1, if a ray should give all that it can to its opposite, to +1, if it should take all. */
static double advantage_of(const cone_acquisition *acquisition, double angle,
                           double opposite_angle) {
  const nearness own = near_holes(acquisition, angle);
  const nearness other = near_holes(acquisition, opposite_angle);
  const double costs = own.cost + other.cost;
  return costs > 0 ? (1 - own.trust * other.trust) * (other.cost - own.cost) / costs : 0;
}

/* The weight that a ray must keep even in a hole, because its opposite is off the detector or near
 * an end of the scan. `share` is its weight without holes. */
static double least_weight(const cone_acquisition *acquisition, double share, double place) {
  if (!acquisition->wide_side) {
    return fmax(2 - TAKE_OVER_FACTOR * (2 - share), 0);
  }
  /* The more of the object lies outside the overlap, the more gently this must rise. */
  const double width = fmin(acquisition->field.radius / acquisition->overlap.radius - 1, 2);
  return place >= 1 ? 2 : rise(place - 1 + width, width);
}

static int fills_holes(const cone_acquisition *acquisition) {
  /* Without half-fan weights, a parallel beam's gaps count modulo half a turn, which fills them. */
  return acquisition->fills_holes && acquisition->hole_count &&
         (acquisition->beam == CONE_BEAM_CONE || acquisition->wide_side);
}

static int has_parker_weights(const cone_acquisition *acquisition) {
  return acquisition->short_scan && acquisition->beam == CONE_BEAM_CONE;
}

int cone_has_redundancy(const cone_acquisition *acquisition) {
  return acquisition->wide_side || has_parker_weights(acquisition) || fills_holes(acquisition);
}

double cone_ray_weight(const cone_acquisition *acquisition, double source_angle, double fan_angle,
                       double place) {
  const double share = acquisition->wide_side ? half_fan_weight(place)
                       : has_parker_weights(acquisition)
                           ? parker_weight(acquisition->tapered, source_angle, fan_angle)
                           : 1;
  if (!fills_holes(acquisition)) {
    return share;
  }
  const double advantage =
      advantage_of(acquisition, source_angle, source_angle + CONE_PI - 2 * fan_angle);
  const double room = advantage < 0 ? share - least_weight(acquisition, share, place)
                                    : 2 - share - least_weight(acquisition, 2 - share, -place);
  return share + advantage * room;
}

/* Whether the view is beside a hole, or at an end of an extended arc. */
static int stands_for_others(const cone_acquisition *acquisition, const cone_aligned_view *view) {
  if (fills_holes(acquisition) &&
      2 * fmax(view->before, view->after) > fmax(CONE_LEAST_HOLE, 2 * acquisition->step)) {
    return 1;
  }
  const cone_arc arc = acquisition->covered;
  const double to_end =
      arc.length / 2 - fabs(remainder(view->source_angle - arc.start - arc.length / 2, TURN));
  return has_parker_weights(acquisition) && acquisition->tapered.length > arc.length &&
         to_end < acquisition->step / SAMPLES;
}

double cone_redundancy_weight(const cone_acquisition *acquisition, const cone_aligned_view *view,
                              int32_t column) {
  const double fan_angle = cone_fan_angle(acquisition, view, column);
  if (acquisition->rtk_weights && has_parker_weights(acquisition)) {
    return parker_weight((cone_arc){acquisition->first_angle, acquisition->arc}, view->gantry_angle,
                         fan_angle);
  }
  const double place =
      acquisition->wide_side ? place_in_overlap(acquisition, view, column, fan_angle) : 0;
  if (!stands_for_others(acquisition, view)) {
    return cone_ray_weight(acquisition, view->source_angle, fan_angle, place);
  }
  double sum = 0;
  for (int k = 0; k < SAMPLES; ++k) {
    const double offset = (view->before + view->after) * (k + 0.5) / SAMPLES - view->before;
    sum += cone_ray_weight(acquisition, view->source_angle + offset, fan_angle, place);
  }
  return sum / SAMPLES;
}
