/* The search for the arc, in this order:
 * 1. The given arc is matched with its best axis and direction, and then refined.
 * 2. Unless that fits on many pairs, every arc from a half turn to two turns is tried at every
 * axis.
 * 3. The best match refutes the given arc if it fits, and is far better.
 * 4. If nothing fits, the given arc is doubted when its opposite rays are all but unrelated.
 *
 * The thresholds were tuned on the scans of tests/calibration and on the measured ones.
 */
#include "recon/calibration/arc_search.h"

#include "hal/base.h"
#include "recon/calibration/arc_sinogram.h"

#define DEGREE (CONE_PI / 180)
#define LONGEST_ARC (760 * DEGREE)
/* From this arc on, stripes can be told from the object. */
#define LONG_ARC (320 * DEGREE)

/* The views tell the angle if their varying part is above these shares of the noise and of all. */
#define LEAST_OVER_NOISE 2.0
#define LEAST_VARYING 0.003
/* In views' worth of detail: the least that makes a match, and enough to exclude chance. */
#define LEAST_WEIGHT 0.25
#define AMPLE_WEIGHT 8.0

/* A match fits if its residual is under this share of that of unrelated views, and under what a
 * turn by this angle causes. It fails if it is over both of the next two. */
#define FITTING_SHARE 0.15
#define FITTING_ANGLE (4 * DEGREE)
#define FITTING_EXCESS 0.04  /* of all detail, stripes included */
#define SAMPLING_SHARE 0.001 /* what sampling alone leaves */
#define FAILING_SHARE 0.3
#define FAILING_ANGLE (6 * DEGREE)

/* An arc that is off by less than this does no harm, or is not told from the sampling. */
#define HARMLESS_ERROR (0.9 * DEGREE)
/* The error of an arc is this many times the turn that its residual amounts to. Where not all rays
 * have opposites, the axis can make up for a part of it, and the error is at least the second, or
 * twice that near a half turn. */
#define ERROR_FACTOR 1.5
#define SHORT_SCAN_ERROR (1.5 * DEGREE)
/* How many times better another arc must match: with ample weight, without it, and if the ends of a
 * full turn speak for that arc too. */
#define REFUTING_RATIO 1.6
#define REFUTING_RATIO_OF_FEW 3.0
#define SUPPORTED_RATIO 1.1
#define OVERWHELMING_RATIO 30.0
/* Another axis can hide all but this share of the residual of a wrong arc. */
#define IMPLIED_SHARE 0.15
/* Within this share of the given arc, another one has nearly the same pairs. */
#define NEAR_SHARE 0.06
/* A few pairs cannot lengthen an arc that has none by more than this share. */
#define FARTHEST_SHARE 0.5
/* An axis this near an edge, as a share of the width, leaves too few pairs to test a full turn. */
#define NARROW_OVERLAP 0.15
/* The ends of a full turn are too near or too far if its closure is this factor from 1. */
#define CLOSURE_TOLERANCE 1.7
/* A scan whose closure is above this does not end where it began. */
#define OPEN_CLOSURE 3.0

/* A round arc replaces the best one if it is within the error, and matches nearly as well. */
#define ROUNDING_RATIO 1.5

enum { SEARCHED_VIEWS = 64, CANDIDATES = 5, HALVINGS = 6, MOST_MOVES = 80 };

typedef struct candidate {
  cone_arc_trial trial;
  cone_arc_match match;
} candidate;

typedef struct search {
  cone_arc_sinogram sinogram;
  double given; /* the arc */
  double view_count, closure;
} search;

static double half_turn_of(const search *s, double arc) {
  return CONE_PI * s->given / (arc * s->sinogram.step);
}

static double arc_of(const search *s, const candidate *c) {
  return CONE_PI * s->given / (c->trial.half_turn * s->sinogram.step);
}

/* Few pairs can match by chance, so they must match better. */
static double cost_of(const candidate *c) {
  return c->match.weight >= LEAST_WEIGHT ? c->match.mismatch * (1 + 2 / sqrt(c->match.weight))
                                         : HUGE_VAL;
}

static candidate evaluate(search *s, cone_arc_trial trial, int64_t stride) {
  return (candidate){trial, cone_arc_sinogram_compare(&s->sinogram, trial, stride)};
}

static cone_arc_trial make_trial(const search *s, double centre, double half_turn, int reversed) {
  return (cone_arc_trial){centre, half_turn, reversed, half_turn < half_turn_of(s, LONG_ARC)};
}

static candidate better(candidate a, candidate b) {
  return cost_of(&b) < cost_of(&a) ? b : a;
}

/* A pattern search for the least mismatch. `arc_step` is in steps of a half turn, and 0 keeps the
 * arc. It leaves out arcs under a half turn, whose few pairs at the rim match anything round, and
 * keeps a trial that ignores stripes on a long arc. */
static candidate refine(search *s, cone_arc_trial start, double arc_step) {
  candidate best = evaluate(s, start, 1);
  const double longest =
      fmax(start.ignores_stripes ? half_turn_of(s, LONG_ARC) : (double)s->sinogram.views + 1,
           start.half_turn);
  double scale = 1;
  for (int halvings = 0, moves = 0; halvings < HALVINGS && moves < MOST_MOVES; ++moves) {
    const cone_arc_trial from = best.trial;
    int has_moved = 0;
    for (int i = -1; i <= 1; ++i) {
      for (int j = arc_step > 0 ? -1 : 0; j <= (arc_step > 0); ++j) {
        const cone_arc_trial trial = {from.centre + i * scale / 2,
                                      from.half_turn + j * scale * arc_step, from.reversed,
                                      from.ignores_stripes};
        if ((i || j) && trial.half_turn >= 1 && trial.half_turn <= longest) {
          const candidate next = evaluate(s, trial, 1);
          if (next.match.weight >= LEAST_WEIGHT && next.match.excess < best.match.excess) {
            best = next;
            has_moved = 1;
          }
        }
      }
    }
    halvings += !has_moved;
    scale /= has_moved ? 1 : 2;
  }
  return best;
}

/* The residual that a turn by `angle` causes, if the arc is that of `c`. */
static double residual_of_turn(const search *s, const candidate *c, double angle) {
  const double steps = angle * c->trial.half_turn / CONE_PI;
  return s->sinogram.change * steps * steps;
}

/* How far the arc of a match may be off: by the turn that its residual amounts to, if it has few
 * pairs, and by less if it has many. */
static double error_of(const search *s, const candidate *c) {
  const double residual = fabs(c->match.residual) + c->match.chance;
  const double angle = sqrt(residual / fmax(residual_of_turn(s, c, 1), residual));
  const double least = c->trial.ignores_stripes              ? 0
                       : c->match.weight >= 2 * AMPLE_WEIGHT ? SHORT_SCAN_ERROR
                                                             : 2 * SHORT_SCAN_ERROR;
  return fmax(ERROR_FACTOR * angle / sqrt(fmax(c->match.weight / AMPLE_WEIGHT, 1)), least);
}

static int fits(const search *s, const candidate *c) {
  const double residual = c->match.residual;
  return c->match.weight >= LEAST_WEIGHT && c->match.excess < FITTING_EXCESS &&
         residual + c->match.chance < FITTING_SHARE * 2 * s->sinogram.varying &&
         residual < residual_of_turn(s, c, FITTING_ANGLE);
}

static int fails(const search *s, const candidate *c) {
  const double residual = c->match.residual - 2 * c->match.chance;
  return c->match.weight >= LEAST_WEIGHT && residual > FAILING_SHARE * 2 * s->sinogram.varying &&
         residual > residual_of_turn(s, c, FAILING_ANGLE);
}

static int directions_of(const search *s) {
  return s->sinogram.fan != 0 ? 2 : 1;
}

static int64_t stride_of(const search *s) {
  return cone_divide_up(s->sinogram.views, SEARCHED_VIEWS);
}

/* The best match of the given arc in one direction, with the axis near the known one or anywhere.
 */
static candidate match_given(search *s, int reversed, int axis_is_known) {
  cone_arc_trial trial = make_trial(s, s->sinogram.centre, half_turn_of(s, s->given), reversed);
  const candidate near = refine(s, trial, 0);
  if (axis_is_known && fits(s, &near)) {
    return near;
  }
  /* A steady residual speaks against an axis, so stripes count until the axis is chosen. */
  trial.ignores_stripes = 0;
  candidate start = {0};
  for (int64_t k = 0; k < 2 * s->sinogram.columns; ++k) {
    trial.centre = (double)k / 2;
    start = better(start, evaluate(s, trial, 1));
  }
  trial = make_trial(s, start.trial.centre, trial.half_turn, reversed);
  return isfinite(cost_of(&start)) ? better(near, refine(s, trial, 0)) : near;
}

/* Keeps the best trial in each of a few ranges of arcs, and refines them all, because a match on
 * few pairs is sharp and the grid may miss its best. */
static candidate match_any(search *s) {
  static const double range_ends[CANDIDATES] = {190 * DEGREE, 230 * DEGREE, LONG_ARC, 420 * DEGREE,
                                                HUGE_VAL};
  const int64_t stride = stride_of(s);
  const double shortest = half_turn_of(s, LONGEST_ARC), longest = (double)s->sinogram.views;
  const double step = (double)stride / 2;
  candidate starts[CANDIDATES] = {0}, best = {0};
  for (int64_t k = 0; k < 2 * s->sinogram.columns; ++k) {
    for (int64_t j = 0; longest - (double)j * step >= shortest; ++j) {
      for (int reversed = 0; reversed < directions_of(s); ++reversed) {
        const double half_turn = longest - (double)j * step;
        const cone_arc_trial trial = make_trial(s, (double)k / 2, half_turn, reversed);
        const candidate next = evaluate(s, trial, half_turn < 0.8 * longest ? 2 * stride : 1);
        int range = 0;
        while (arc_of(s, &next) > range_ends[range]) {
          ++range;
        }
        starts[range] = better(starts[range], next);
      }
    }
  }
  for (int range = 0; range < CANDIDATES; ++range) {
    if (isfinite(cost_of(&starts[range]))) {
      best = better(best, refine(s, starts[range].trial, step));
    }
  }
  return best;
}

/* Scanners are set to round arcs, which either end a step after the last view or on it. */
static double round_arc(search *s, const candidate *best) {
  static const double units[] = {180 * DEGREE, 10 * DEGREE};
  const double arc = arc_of(s, best), error = error_of(s, best);
  for (size_t k = 0; k < sizeof units / sizeof *units; ++k) {
    double least = ROUNDING_RATIO * best->match.mismatch, rounded = 0;
    for (int is_inclusive = 0; is_inclusive < 2; ++is_inclusive) {
      const double unit = units[k] * s->view_count / (s->view_count - is_inclusive);
      const double near = unit * round(arc / unit);
      if (near > 0 && fabs(near - arc) <= (k ? error / 2 : 2 * error)) {
        cone_arc_trial trial = best->trial;
        trial.half_turn = half_turn_of(s, near);
        const double mismatch = refine(s, trial, 0).match.mismatch;
        rounded = mismatch < least ? near : rounded;
        least =
            rounded > 0 ? mismatch / ROUNDING_RATIO : least; /* the first form is the usual one */
      }
    }
    if (rounded > 0) {
      return rounded;
    }
  }
  return arc;
}

static int is_full_turn(const search *s) {
  return fabs(s->given - 2 * CONE_PI) <= CONE_WIDEST_STEP * s->given / s->view_count;
}

/* How many steps an arc leaves between the last view and the first. */
static double end_gap(const search *s, double arc) {
  return fabs(1 + (2 * CONE_PI - arc) * s->view_count / arc);
}

static int closes(const search *s) {
  return is_full_turn(s) && s->closure < OPEN_CLOSURE;
}

/* Whether the distance between the ends of a full turn speaks for `arc`. An object that moved puts
 * them further apart than any arc near the given one would. */
static int ends_agree(const search *s, double arc) {
  const int is_even = fabs(s->given - 2 * CONE_PI) < 0.5 * s->given / s->view_count;
  return sqrt(s->closure) <= CLOSURE_TOLERANCE * end_gap(s, arc) + 1 &&
         (!is_even || s->closure > CLOSURE_TOLERANCE ||
          (arc > s->given && s->closure < 1 / CLOSURE_TOLERANCE));
}

static int is_near_given(const search *s, const candidate *c) {
  return fabs(arc_of(s, c) - s->given) < NEAR_SHARE * s->given;
}

/* Whether `best`, which fits and has another arc, is so much better that the given arc is wrong. */
static int refutes(const search *s, const candidate *best, const candidate *given) {
  const double arc = arc_of(s, best), difference = arc - s->given;
  const double error = error_of(s, best);
  const int is_ample = best->match.weight >= AMPLE_WEIGHT;
  const int is_near = is_near_given(s, best);
  if (fabs(difference) <= error ||
      (fits(s, given) && given->match.residual < 2 * given->match.chance)) {
    return 0;
  }
  /* A symmetric object matches at several arcs. The given one must miss as far as its error
   * implies. */
  const double implied =
      fmin(residual_of_turn(s, best, CONE_PI * difference / arc), 2 * s->sinogram.varying);
  if (fits(s, given) && given->match.residual - best->match.residual < IMPLIED_SHARE * implied) {
    return 0;
  }
  if (is_ample && is_near && fabs(arc / (2 * CONE_PI) - 1) < NEAR_SHARE) {
    return ends_agree(s, arc) && given->match.mismatch > SUPPORTED_RATIO * best->match.mismatch;
  }
  /* A scan that ends where it began has made whole turns, or a half one about a mirror plane. */
  if (closes(s) && fabs(remainder(arc, CONE_PI)) > 2 * (error + arc / s->view_count)) {
    return 0;
  }
  /* A few pairs outweigh many only if those fail or match far worse, and an arc that has none only
   * if they fit tightly. */
  if (!is_ample && !is_near &&
      (given->match.weight >= AMPLE_WEIGHT
           ? !fails(s, given) && given->match.excess < OVERWHELMING_RATIO * best->match.mismatch
           : given->match.weight < LEAST_WEIGHT &&
                 (error > FAILING_ANGLE || arc > s->given * (1 + FARTHEST_SHARE)))) {
    return 0;
  }
  return given->match.excess >
         (is_ample ? REFUTING_RATIO : REFUTING_RATIO_OF_FEW) * best->match.mismatch;
}

static void judge(search *s, candidate given, cone_arc_fit *fit) {
  candidate best = given.match.weight >= LEAST_WEIGHT ? refine(s, given.trial, 0.5) : given;
  const int is_open =
      is_full_turn(s) && sqrt(s->closure) > OPEN_CLOSURE * fmax(end_gap(s, s->given), 1);
  if (!fits(s, &best) || !is_full_turn(s) || is_open) {
    best = better(best, match_any(s));
  }
  if (!fits(s, &best)) {
    fit->has_misfit =
        given.match.weight >= LEAST_WEIGHT && given.match.residual > 2 * given.match.chance;
    fit->verdict = is_open || fails(s, &given) ? CONE_DOUBTED : CONE_UNTOLD;
  } else if (fabs(arc_of(s, &best) - s->given) <= HARMLESS_ERROR) {
    fit->verdict = CONE_CONFIRMED;
  } else if (!refutes(s, &best, &given)) {
    const int is_beaten = best.match.weight >= AMPLE_WEIGHT && given.match.weight >= AMPLE_WEIGHT &&
                          given.match.excess > REFUTING_RATIO_OF_FEW * best.match.mismatch;
    fit->verdict = fails(s, &given) || (is_beaten && is_near_given(s, &best)) ||
                           ((is_open || is_beaten) && !fits(s, &given))
                       ? CONE_DOUBTED
                       : CONE_UNTOLD;
  } else {
    const double arc = round_arc(s, &best);
    fit->verdict = fabs(arc - s->given) <= HARMLESS_ERROR ? CONE_CONFIRMED : CONE_REFUTED;
    fit->arc = arc;
    fit->error = error_of(s, &best);
  }
}

static int is_half_fan(const cone_view_pass *pass, const cone_calibration *axis) {
  const double place = axis->axis_pixel[axis->across] / (double)pass->columns;
  return fmin(place, 1 - place) < NARROW_OVERLAP;
}

/* The residual that neither noise nor sampling explains. */
static double unexplained(const search *s, const candidate *c) {
  return fmax(c->match.residual, 0) + c->match.chance + SAMPLING_SHARE * 2 * s->sinogram.varying;
}

cone_status cone_search_arc(cone_view_pass *pass, const cone_view_sequence *sequence,
                            const cone_calibration *axis, double closure, int with_arc,
                            cone_arc_fit *fit, cone_error *error) {
  search s = {.view_count = (double)cone_geometry_view_count(pass->setup.geometry),
              .closure = closure};
  s.given = sequence->step * s.view_count;
  *fit = (cone_arc_fit){.reversal_gain = 1};
  const cone_arc_sinogram *sinogram = &s.sinogram;
  CONE_TRY(cone_arc_sinogram_make(&s.sinogram, pass, sequence,
                                  (cone_pose_change){axis->offset, axis->tilt, 0}, error));
  if (!sinogram->views) {
    return CONE_OK;
  }
  const candidate forwards = match_given(&s, 0, axis->offset_found);
  const candidate backwards =
      directions_of(&s) > 1 ? match_given(&s, 1, axis->offset_found) : forwards;
  const candidate given = better(forwards, backwards);
  fit->rays_repeat = given.match.weight >= LEAST_WEIGHT &&
                     given.match.residual + 2 * sinogram->noise <
                         2 * FAILING_SHARE * (sinogram->varying + sinogram->noise);
  if (sinogram->varying > LEAST_OVER_NOISE * sinogram->noise &&
      sinogram->varying > LEAST_VARYING * sinogram->energy) {
    fit->reversal_gain =
        fits(&s, &given) ? unexplained(&s, &forwards) / unexplained(&s, &backwards) : 1;
    if (with_arc && !(closes(&s) && is_half_fan(pass, axis))) {
      judge(&s, given, fit);
    }
  }
  return CONE_OK;
}
