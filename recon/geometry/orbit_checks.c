/* No check here depends on the order of the views. */
#include "recon/geometry/orbit_checks.h"

#include "recon/base/least_squares.h"
#include "recon/base/log.h"
#include "recon/geometry/redundancy.h"

#define TURN (2 * CONE_PI)
#define DEGREE (CONE_PI / 180)

/* A range of directions that no view measures is reported from this width, beyond the usual step.
 */
#define LEAST_MISSING (4 * DEGREE)
/* Views that are further apart than this are too few. The excess is for rounding. */
#define GREATEST_STEP (20.001 * DEGREE)
/* How far the source or the central ray may move along the axis: the larger of these shares of the
 * detector's height and width, at the axis. */
#define TRAVEL_PER_HEIGHT 0.25
#define TRAVEL_PER_WIDTH 0.05
/* From this share on, it is no shaking gantry but another circle. */
#define REFUSED_TRAVEL_PER_HEIGHT 0.4
/* How far the central ray may move across the axis, as a share of the detector's width. */
#define GREATEST_SWAY 0.2
/* How much the source's distance from the axis may vary, as a share of it. */
#define GREATEST_OVALITY 0.1
/* In tomosynthesis the source sweeps past a detector that does not turn with it: by this angle at
 * least, and by this share of the source's arc. */
#define LEAST_SWEEP (5 * DEGREE)
#define LEAST_SWEEP_SHARE 0.5

#define USE_A_SOLVER "; the solvers, such as tv, do better with so few directions"

/* What is constant on a circle. */
enum { SOURCE_HEIGHT, SOURCE_RADIUS, RAY_HEIGHT, RAY_OFFSET, MEASURE_COUNT };

static void measure(const cone_acquisition *acquisition, const cone_aligned_view *view,
                    double measures[MEASURE_COUNT]) {
  const cone_pose pose = cone_orbit_pose(acquisition, &view->pose);
  const double i = (acquisition->columns - 1) / 2.0;
  const double j = (acquisition->rows - 1) / 2.0;
  const cone_vector centre = cone_pose_point(&pose, i, j);
  const cone_vector ray = cone_ray(acquisition, &pose, i, j);
  const int cone = acquisition->beam == CONE_BEAM_CONE;
  measures[SOURCE_HEIGHT] = pose.source.y; /* in a parallel beam, of a unit vector */
  measures[SOURCE_RADIUS] = cone ? hypot(pose.source.x, pose.source.z) : 0;
  measures[RAY_HEIGHT] = cone_height_at_axis(centre, ray);
  measures[RAY_OFFSET] = cone_cross(centre, ray).y / hypot(ray.x, ray.z);
}

/* The range of a measure over the views, without the sinusoid that a tilted or shifted circle has.
 */
static double range_of(const cone_acquisition *acquisition, int which) {
  cone_least_squares fit = {.unknowns = 3};
  double measures[MEASURE_COUNT];
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const double angle = acquisition->views[k].source_angle;
    measure(acquisition, &acquisition->views[k], measures);
    cone_least_squares_add(&fit, (double[]){1, cos(angle), sin(angle)}, measures[which]);
  }
  double terms[3] = {0, 0, 0};
  (void)cone_least_squares_solve(&fit, terms);
  double least = INFINITY;
  double greatest = -INFINITY;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const double angle = acquisition->views[k].source_angle;
    measure(acquisition, &acquisition->views[k], measures);
    const double rest = measures[which] - terms[1] * cos(angle) - terms[2] * sin(angle);
    least = fmin(least, rest);
    greatest = fmax(greatest, rest);
  }
  return greatest - least;
}

static double width_at_axis(const cone_acquisition *acquisition) {
  const cone_aligned_view *view = acquisition->views;
  return fabs(view->x[1]) * acquisition->columns * cone_shrink(acquisition, view);
}

static double height_at_axis(const cone_acquisition *acquisition) {
  const cone_aligned_view *view = acquisition->views;
  return fabs(view->y[2]) * acquisition->rows * cone_shrink(acquisition, view);
}

static double greatest_travel(const cone_acquisition *acquisition) {
  return fmax(TRAVEL_PER_HEIGHT * height_at_axis(acquisition),
              TRAVEL_PER_WIDTH * width_at_axis(acquisition));
}

/* The range of the source's angle: about the axis, or against the detector's normal. */
static double sweep_of(const cone_acquisition *acquisition, int against_detector) {
  const cone_aligned_view *first = acquisition->views;
  double least = 0, greatest = 0;
  for (const cone_aligned_view *view = first; view < first + acquisition->view_count; ++view) {
    const double turned = against_detector ? view->gantry_angle - first->gantry_angle : 0;
    const double angle = remainder(view->source_angle - first->source_angle - turned, TURN);
    least = fmin(least, angle);
    greatest = fmax(greatest, angle);
  }
  return greatest - least;
}

/* A source that nods a little while its rays keep their aim does no harm. Nor does a detector that
 * alone moves, where all views see the object, if there is such a place. */
cone_status cone_refuse_other_orbit(const cone_acquisition *acquisition, cone_error *error) {
  const int cone = acquisition->beam == CONE_BEAM_CONE;
  const cone_vector source = acquisition->views->source;
  const double travel = range_of(acquisition, SOURCE_HEIGHT), most = greatest_travel(acquisition);
  const double nod = 2 * atan2(travel / 2, hypot(source.x, source.z));
  const double drift = range_of(acquisition, RAY_HEIGHT);
  const double share = cone && travel > most ? REFUSED_TRAVEL_PER_HEIGHT : 1;
  if (drift > fmax(most, share * height_at_axis(acquisition))) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "FDK needs one circle, or a helix whose views are in order, and these "
                          "move by %.4g mm along the axis; " CONE_USE_A_SOLVER,
                          drift);
  }
  if (nod > CONE_LEAST_LEAN && (!cone || travel > most)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "FDK needs a circle or a helix, and the source strays over %.0f degrees "
                          "from the nearest circle; " CONE_USE_A_SOLVER,
                          nod / DEGREE);
  }
  const double sweep = sweep_of(acquisition, 1);
  if (sweep > fmax(LEAST_SWEEP, LEAST_SWEEP_SHARE * sweep_of(acquisition, 0))) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "FDK needs a detector that turns with the source, which here sweeps %.0f "
                          "degrees past it, as in tomosynthesis; " CONE_USE_A_SOLVER,
                          sweep / DEGREE);
  }
  return CONE_OK;
}

static void check_circle(const cone_acquisition *acquisition, const cone_logger *logger) {
  const cone_aligned_view *view = acquisition->views;
  const double width = width_at_axis(acquisition);
  const double drift = range_of(acquisition, RAY_HEIGHT);
  const double ovality = range_of(acquisition, SOURCE_RADIUS);
  const double sway = range_of(acquisition, RAY_OFFSET);
  if (drift > greatest_travel(acquisition)) {
    cone_warn(logger, "not-circular",
              "the views move by %.4g mm along the rotation axis, so the values are wrong but in "
              "the slices that every view sees; " CONE_USE_A_SOLVER,
              drift);
  } else if (ovality > GREATEST_OVALITY * hypot(view->source.x, view->source.z)) {
    cone_warn(logger, "not-circular",
              "the source's distance from the rotation axis varies by %.4g mm; FDK needs a circle, "
              "so the values are only near the truth; " CONE_USE_A_SOLVER,
              ovality);
  }
  if (sway > GREATEST_SWAY * width) {
    cone_warn(logger, "detector-moves",
              "the detector moves by %.0f pixels across the rotation axis during the scan, so an "
              "object wider than the %.4g mm that every view sees gets wrong values; join the "
              "views of each angle into one first",
              sway / width * acquisition->columns, 2 * fmax(acquisition->overlap.radius, 0));
  }
}

/* The angle between the orbit's plane and the ray through row j of the middle column. */
static double elevation(const cone_acquisition *acquisition, const cone_pose *pose, double j) {
  const cone_vector ray = cone_ray(acquisition, pose, (acquisition->columns - 1) / 2.0, j);
  return atan2(ray.y, hypot(ray.x, ray.z));
}

/* The central ray's elevation if the detector leans with it, and otherwise the least of any row. */
static double lean_of(const cone_acquisition *acquisition, const cone_aligned_view *view) {
  const cone_pose pose = cone_orbit_pose(acquisition, &view->pose);
  const double first = elevation(acquisition, &pose, 0);
  const double last = elevation(acquisition, &pose, acquisition->rows - 1);
  const double least = first * last > 0 ? fmin(fabs(first), fabs(last)) : 0;
  const double pitch = fabs(cone_unit(cone_cross(pose.across, pose.along)).y);
  return pitch >= sin(CONE_LEAST_LEAN)
             ? fabs(elevation(acquisition, &pose, (acquisition->rows - 1) / 2.0))
             : least;
}

static void check_lean(const cone_acquisition *acquisition, const cone_logger *logger) {
  double lean = 0;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    lean += lean_of(acquisition, &acquisition->views[k]) / (double)acquisition->view_count;
  }
  if (lean >= CONE_LEAST_LEAN) {
    cone_notice(logger, "leaning-axis",
                "the rays are %.0f degrees from square to the rotation axis, as in laminography; a "
                "cone of frequencies is not measured, so flat features blur along the axis and a "
                "ball reads %.0f %% of its density",
                lean / DEGREE, 100 * cos(lean));
  }
}

/* The angle that two arcs share, when the second is turned by `turn`. */
static double shared_angle(cone_arc a, cone_arc b, double turn) {
  const double apart =
      fabs(remainder(a.start + a.length / 2 - b.start - b.length / 2 - turn, TURN));
  return fmin((a.length + b.length) / 2 - apart, fmin(a.length, b.length));
}

/* The widest range of a hole's directions that no opposite ray measures, in the inner half of the
 * fan. Outside the overlap of a half-fan scan there are no opposite rays. */
static double unmeasured_in(const cone_acquisition *acquisition, cone_arc hole, double half_fan) {
  if (acquisition->wide_side) {
    return hole.length;
  }
  const cone_arc covered = acquisition->covered;
  const cone_arc rest = {covered.start + covered.length, TURN - covered.length};
  double widest = 0;
  for (int side = -1; side <= 1; ++side) {
    const double turn = CONE_PI + side * half_fan;
    widest = fmax(widest, acquisition->short_scan ? shared_angle(hole, rest, turn) : 0);
    for (int32_t k = 0; k < acquisition->hole_count; ++k) {
      widest = fmax(widest, shared_angle(hole, acquisition->holes[k], turn));
    }
  }
  return widest;
}

static int check_holes(const cone_acquisition *acquisition, double half_fan,
                       const cone_logger *logger) {
  int count = 0;
  double widest = 0;
  for (int32_t k = 0; k < acquisition->hole_count; ++k) {
    const double missing =
        unmeasured_in(acquisition, acquisition->holes[k], half_fan) - acquisition->step;
    count += missing >= LEAST_MISSING;
    widest = fmax(widest, missing);
  }
  if (count) {
    cone_warn(logger, "missing-directions",
              "the views have %d %s that no opposite rays fill, of up to %.1f degrees, which will "
              "leave streaks and shading%s" USE_A_SOLVER,
              count, count == 1 ? "gap" : "gaps", widest / DEGREE,
              acquisition->wide_side ? " in a half-fan scan" : "");
  }
  return count;
}

/* Each end view covers half a step beyond the arc. */
static int check_arc(const cone_acquisition *acquisition, double half_fan,
                     const cone_logger *logger) {
  const double arc = acquisition->arc;
  const double needed = CONE_PI + 2 * half_fan;
  const double slack = fmin(acquisition->step, GREATEST_STEP) +
                       (acquisition->beam == CONE_BEAM_CONE ? DEGREE / 100 : LEAST_MISSING);
  const int is_short = (acquisition->short_scan || arc < CONE_PI) && arc + slack < needed;
  if (is_short) {
    cone_warn(logger, "short-arc",
              "the scan covers %.1f degrees but needs %.1f; the missing %.1f degrees will leave "
              "streaks and shading" USE_A_SOLVER,
              arc / DEGREE, needed / DEGREE, (needed - arc) / DEGREE);
  }
  return is_short;
}

static void check_directions(const cone_acquisition *acquisition, const cone_logger *logger) {
  const double half_fan = cone_half_fan_angle(acquisition);
  const int is_short = check_arc(acquisition, half_fan, logger);
  const int has_gaps = check_holes(acquisition, half_fan, logger);
  if (!is_short && !has_gaps && acquisition->step > GREATEST_STEP) {
    cone_warn(logger, "few-views",
              "the views are %.1f degrees apart, which will leave strong streaks" USE_A_SOLVER,
              acquisition->step / DEGREE);
  }
}

void cone_check_orbit(const cone_acquisition *acquisition, const cone_logger *logger) {
  if (logger->write) {
    check_circle(acquisition, logger);
    check_lean(acquisition, logger);
    check_directions(acquisition, logger);
  }
}
