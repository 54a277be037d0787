/* Tells degrees from radians by their size, and by whether they are round figures.
 *
 * A typed angle such as 22.5 has two decimals at most, which one that was converted to radians
 * almost never has. An arc is doubted if it has more turns than scans do, unless its step or its
 * length is one that only radians would give.
 */
#include "recon/geometry/radians.h"

#include <math.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/geometry/geometry.h"

#define TURN (2 * CONE_PI)
#define CODE "degrees-as-radians"
#define DOUBT ", which looks like degrees, but angles are in radians"

/* Scans of up to this many turns are common. In degrees, even a limited arc is longer. */
#define MOST_TURNS 3
/* In degrees, a finer step than this means more than 7,200 views in a turn. */
#define FINE_STEP 0.05
/* A detector or an orbit is seldom tilted further than this from a right angle: 20 degrees. */
#define LARGE_TILT 0.35
/* The error of a figure that was computed from angles in float32. */
#define ROUNDING 1e-3

static int is_whole(double value) {
  return fabs(value - round(value)) < ROUNDING;
}

static int is_typed(double angle) {
  return (float)angle == (float)(round(100 * angle) / 100);
}

static int is_golden(double step) {
  const double golden = CONE_PI * (sqrt(5) - 1) / 2; /* 111.246 degrees */
  return fabs(step - golden) < ROUNDING || fabs(step - 2 * golden) < ROUNDING ||
         fabs(step - (TURN - 2 * golden)) < ROUNDING;
}

/* `span` is from the least angle to the greatest. */
static int is_arc_in_degrees(double span, double step) {
  if (span <= MOST_TURNS * TURN) {
    return 0;
  }
  if (step < FINE_STEP) {
    return fabs(span - 180) < 1 || fabs(span - 360) < 1;
  }
  const int divides_a_turn = step < TURN && is_whole(TURN / step);
  /* The span of 72 views in degrees is 355, which is also 113 pi. */
  const int is_half_turns =
      (is_whole(span / CONE_PI) || is_whole((span + step) / CONE_PI)) && !is_whole(span);
  return !divides_a_turn && !is_half_turns && !is_golden(step);
}

static void check_gantry(const cone_geometry *geometry, const cone_logger *logger) {
  const double first = geometry->views[0].parameters.gantry_angle;
  double least = first;
  double greatest = first;
  for (int64_t k = 1; k < geometry->view_count; ++k) {
    least = fmin(least, geometry->views[k].parameters.gantry_angle);
    greatest = fmax(greatest, geometry->views[k].parameters.gantry_angle);
  }
  const double span = greatest - least;
  const double step = span / (double)cone_max(geometry->view_count - 1, 1);
  if (fabs(first) > TURN && is_typed(first)) {
    cone_warn(logger, CODE, "the first gantry angle is %g" DOUBT, first);
  } else if (is_arc_in_degrees(span, step)) {
    cone_warn(logger, CODE,
              "the gantry angles cover an arc of %g" DOUBT
              ". If the scan does have %.1f turns, give its angles within one turn",
              span + step, (span + step) / TURN);
  }
}

static void check_tilt(double angle, const char *name, const cone_logger *logger) {
  const int is_large = fabs(remainder(angle, CONE_PI / 2)) >= LARGE_TILT;
  if (angle != 0 && is_typed(angle) &&
      (is_large || angle == round(angle) || fabs(angle) > TURN + LARGE_TILT)) {
    cone_warn(logger, CODE, "the %s angle is %g" DOUBT, name, angle);
  }
}

void cone_check_radians(const cone_geometry *geometry, const cone_logger *logger) {
  if (geometry && geometry->has_parameters) {
    check_gantry(geometry, logger);
    check_tilt(geometry->views[0].parameters.out_of_plane_angle, "out-of-plane", logger);
    check_tilt(geometry->views[0].parameters.in_plane_angle, "in-plane", logger);
  }
}

/* Any gap over a turn means "never". Those who mean that write 7, or a huge number. */
void cone_check_short_scan_gap(double gap, const cone_logger *logger) {
  if (gap >= 10 && gap <= 360 && is_typed(gap)) {
    cone_warn(logger, CODE, "`short_scan_gap` is %g" DOUBT, gap);
  }
}
