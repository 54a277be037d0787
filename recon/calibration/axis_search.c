/* The search for the axis, in this order:
 * 1. For each direction, every offset is tried on the coarse level, and then some tilts.
 * 2. Newton's method refines the best on the coarse and the medium level.
 * 3. The given direction stays, unless the other one matches far better.
 * 4. The fine level settles the offset, and the tilt if the object shows it.
 * 5. The result is dropped if a second offset matches about as well.
 *
 * The thresholds were tuned on the scans of tests/calibration and on the measured ones.
 */
#include "recon/calibration/axis_search.h"

#include "hal/base.h"
#include "recon/calibration/uncertainty.h"

/* This near an edge, as a share of the width, the coarse level has too few opposite rays. */
#define EDGE_ZONE 0.12
/* Tilts are tried at this step, this many to each side. */
#define TILT_STEP (2 * CONE_PI / 180)
#define TILT_STEPS 4
/* What shading and a drifting beam may add to the imbalance. */
#define USUAL_IMBALANCE 0.005

/* In samples of a level: the longest step, and one that is short enough to be the last. */
#define LONGEST_STEP 1.0
#define LAST_STEP 0.02

/* What a result needs to replace a given value. */
#define LEAST_AGREEMENT 0.3
#define SURE_AGREEMENT 0.9 /* below this, the line integrals must also balance */
#define LARGEST_IMBALANCE 0.05
#define LARGEST_OFFSET_ERROR 0.5 /* in samples of the fine level */
#define LARGEST_TILT_ERROR (0.25 * CONE_PI / 180)
#define CLEAR_TILT_ERRORS 8.0 /* a less sure tilt must be this many errors from the given one */
#define LARGEST_TILT (15 * CONE_PI / 180)

/* A tilt of this size must cost this much agreement, or the object does not show the tilt. On the
 * coarse level, where sampling matters least, the second is enough if it triples the mismatch and
 * the tilt is large. */
#define PROBING_TILT (5 * CONE_PI / 180)
#define PROBING_LOSS 0.003
#define LEAST_PROBING_LOSS 0.0012

/* A finer level has smaller biases, so it is preferred unless noise makes it this much less sure.
 */
#define FINER_ALLOWANCE 2.0

/* A stated error is this many standard errors, together with a share of the shift that the
 * remaining mismatch amounts to. Over a full turn most causes of that mismatch cancel. */
#define STATED_ERRORS 3.0
#define FULL_TURN_BIAS 0.1
#define SHORT_SCAN_BIAS 0.6

/* A match this good ends the search for a better one. */
#define CONVINCING_AGREEMENT 0.93

/* A second minimum lies at least this many coarse samples from the best, and scores at least this
 * share of it before it is refined. Its mismatch is then at most this many times the best one's. */
#define RIVAL_DISTANCE 2.5
#define RIVAL_SCORE 0.3
#define RIVAL_MISMATCH 1.5
#define MISMATCH_FLOOR 0.004

enum { MOST_STEPS = 12, LEAST_COLUMNS = 16, LEAST_ROWS_FOR_TILT = 8, LEAST_VIEWS = 4 };

typedef cone_axis_search search;

typedef struct candidate {
  cone_pose_change change;
  cone_uncertainty fit; /* from just before the last step */
  int settled;
} candidate;

static cone_status try_change(search *s, int level, cone_pose_change change, cone_error *error) {
  /* The number of trials is not known, so each advances the progress by a share of what is left. */
  s->progress += (1 - s->progress) * (level == CONE_FINE ? 0.25 : 0.005);
  CONE_TRY(cone_view_pass_report(s->pass, s->progress, error));
  cone_opposite_rays_compare(&s->rays, &s->levels[level], change);
  return CONE_OK;
}

typedef struct trial {
  cone_pose_change change;
  double score;
} trial;

/* Higher is better. Besides the agreement it counts the amount of detail, because a narrow overlap
 * can agree by chance, and the imbalance, because one wall of a tube mirrors itself. */
static double score_of(const cone_uncertainty *fit) {
  return fit->agreement * pow(fit->energy, 0.25) / (fit->imbalance + USUAL_IMBALANCE);
}

static cone_status score_trial(search *s, int level, trial *t, cone_error *error) {
  CONE_TRY(try_change(s, level, t->change, error));
  const cone_uncertainty fit = cone_estimate_uncertainty(&s->rays, 0);
  t->score = score_of(&fit);
  return CONE_OK;
}

/* Tries the axis at each sample of a level that is within `zone` of an edge, as a share of the
 * width. `peaks` gets the two highest local maxima of the score. */
static cone_status scan_offsets(search *s, int level, double zone, int reversed, trial peaks[2],
                                cone_error *error) {
  const cone_detector_pose *setup = &s->pass->setup;
  const cone_level_axis *samples = &s->levels[level].across;
  const double width = (double)s->pass->columns;
  double given[2];
  cone_detector_pose_axis_pixel(setup, 0, (cone_pose_change){0}, given);
  trial before = {.change.reversed = reversed}, here = before;
  peaks[0] = peaks[1] = before;
  for (int64_t k = 0; k <= samples->size; ++k) {
    const double place = samples->first + (double)k * samples->bin;
    trial next = {{place - given[setup->across], 0, reversed}, 0};
    if (k < samples->size && fmin(place, width - 1 - place) <= zone * width) {
      CONE_TRY(score_trial(s, level, &next, error));
    }
    if (here.score > before.score && here.score >= next.score && here.score > peaks[1].score) {
      peaks[1] = here.score > peaks[0].score ? peaks[0] : here;
      peaks[0] = here.score > peaks[0].score ? here : peaks[0];
    }
    before = here;
    here = next;
  }
  return CONE_OK;
}

static cone_status scan_tilts(search *s, trial *best, cone_error *error) {
  trial next = *best;
  for (int k = -TILT_STEPS; k <= TILT_STEPS; ++k) {
    next.change.tilt = k * TILT_STEP;
    if (k) {
      CONE_TRY(score_trial(s, CONE_COARSE, &next, error));
      *best = next.score > best->score ? next : *best;
    }
  }
  return CONE_OK;
}

/* Newton's method on one level, from c->change. It stops when the steps are small, or no minimum is
 * in sight. */
static cone_status refine(search *s, int level, int with_tilt, candidate *c, cone_error *error) {
  const cone_detector_pose *setup = &s->pass->setup;
  const double bin = s->levels[level].across.bin;
  const double lever = cone_detector_pose_lever(setup);
  double caution = 1, last[CONE_UNKNOWNS] = {0};
  c->settled = 0;
  for (int k = 0; k < MOST_STEPS && !c->settled; ++k) {
    CONE_TRY(try_change(s, level, c->change, error));
    c->fit = cone_estimate_uncertainty(&s->rays, with_tilt);
    if (with_tilt && c->fit.error[CONE_TILT] > PROBING_TILT) {
      c->fit = cone_estimate_uncertainty(&s->rays, 0);
    }
    const double *step = c->fit.step, *errors = c->fit.error;
    if (isinf(errors[CONE_OFFSET])) {
      break;
    }
    /* A step against the last one means that the last overshot, so later steps are halved. */
    caution /= step[0] * last[0] + lever * lever * step[1] * last[1] < 0 ? 2 : 1;
    const double samples =
        caution * (fabs(step[CONE_OFFSET]) + lever * fabs(step[CONE_TILT])) / bin;
    const double share = caution * LONGEST_STEP / fmax(samples, LONGEST_STEP);
    last[CONE_OFFSET] = share * step[CONE_OFFSET];
    last[CONE_TILT] = share * step[CONE_TILT];
    c->change.offset += last[CONE_OFFSET];
    c->change.tilt += last[CONE_TILT];
    c->settled = samples <= LAST_STEP || (fabs(step[CONE_OFFSET]) <= errors[CONE_OFFSET] / 4 &&
                                          fabs(step[CONE_TILT]) <= errors[CONE_TILT] / 4);
  }
  return CONE_OK;
}

/* The best matches of one direction on each level. */
typedef struct matches {
  candidate at[CONE_LEVELS];
  int has_rival; /* a second offset matches about as well */
  double rival_offset;
} matches;

static int is_convincing(const candidate *c) {
  return c->settled && c->fit.agreement >= CONVINCING_AGREEMENT &&
         c->fit.imbalance <= USUAL_IMBALANCE;
}

/* Refines on the coarse and the medium level. The coarse one may have no opposite rays. */
static cone_status descend(search *s, cone_pose_change start, matches *m, cone_error *error) {
  m->at[CONE_COARSE] = (candidate){.change = start};
  CONE_TRY(refine(s, CONE_COARSE, s->with_tilt, &m->at[CONE_COARSE], error));
  m->at[CONE_MEDIUM] = m->at[CONE_COARSE];
  return refine(s, CONE_MEDIUM, s->with_tilt, &m->at[CONE_MEDIUM], error);
}

/* Refines a second minimum. It replaces the first if it turns out far better. */
static cone_status weigh_rival(search *s, cone_pose_change start, matches *m, cone_error *error) {
  matches second = {0};
  CONE_TRY(descend(s, start, &second, error));
  const candidate *a = &m->at[CONE_MEDIUM], *b = &second.at[CONE_MEDIUM];
  const double distance = fabs(a->change.offset - b->change.offset);
  if (!b->settled || distance < RIVAL_DISTANCE * s->levels[CONE_COARSE].across.bin ||
      score_of(&b->fit) < RIVAL_SCORE * score_of(&a->fit)) {
    return CONE_OK;
  }
  const double ratio = (1 - b->fit.agreement + b->fit.imbalance + MISMATCH_FLOOR) /
                       (1 - a->fit.agreement + a->fit.imbalance + MISMATCH_FLOOR);
  if (ratio < 1 / RIVAL_MISMATCH) {
    *m = second;
  } else if (ratio <= RIVAL_MISMATCH) {
    m->has_rival = 1;
    m->rival_offset = b->change.offset;
  }
  return CONE_OK;
}

static cone_status search_width(search *s, int reversed, matches *m, cone_error *error) {
  trial peaks[2];
  CONE_TRY(scan_offsets(s, CONE_COARSE, 1, reversed, peaks, error));
  const int has_second = peaks[1].score > RIVAL_SCORE * peaks[0].score;
  if (s->with_tilt) {
    CONE_TRY(scan_tilts(s, &peaks[0], error));
  }
  CONE_TRY(descend(s, peaks[0].change, m, error));
  peaks[1].change.tilt = m->at[CONE_COARSE].change.tilt;
  return has_second ? weigh_rival(s, peaks[1].change, m, error) : CONE_OK;
}

/* Replaces `m` by a match near an edge of the detector, if there is a better one there. Only a full
 * turn can be reconstructed with its axis there. */
static cone_status search_edges(search *s, matches *m, int *replaced, cone_error *error) {
  *replaced = 0;
  if (!s->levels[CONE_MEDIUM].full_turn || is_convincing(&m->at[CONE_COARSE]) ||
      s->levels[CONE_MEDIUM].across.size == s->levels[CONE_COARSE].across.size) {
    return CONE_OK;
  }
  trial peaks[2];
  CONE_TRY(scan_offsets(s, CONE_MEDIUM, EDGE_ZONE, 0, peaks, error));
  candidate edge = {.change = peaks[0].change};
  if (peaks[0].score > 0) {
    CONE_TRY(refine(s, CONE_MEDIUM, s->with_tilt, &edge, error));
  }
  const cone_uncertainty *inner = &m->at[CONE_MEDIUM].fit;
  if (edge.settled && edge.fit.agreement > inner->agreement &&
      score_of(&edge.fit) > score_of(inner)) {
    *m = (matches){.at = {[CONE_MEDIUM] = edge, [CONE_COARSE] = {.change = edge.change}}};
    m->at[CONE_COARSE].fit.error[CONE_OFFSET] = m->at[CONE_COARSE].fit.error[CONE_TILT] = HUGE_VAL;
    *replaced = 1;
  }
  return CONE_OK;
}

/* Finds the matches of the given direction. Sets *is_local if the other direction need only be
 * tried near them. */
static cone_status approach(search *s, matches *m, int *is_local, cone_error *error) {
  if (s->is_quick) {
    CONE_TRY(descend(s, (cone_pose_change){0}, m, error));
    /* Far from the true tilt, Newton's method finds no minimum. */
    if (s->with_tilt && isinf(m->at[CONE_MEDIUM].fit.error[CONE_TILT])) {
      trial start = {m->at[CONE_COARSE].change, score_of(&m->at[CONE_COARSE].fit)};
      CONE_TRY(scan_tilts(s, &start, error));
      CONE_TRY(descend(s, start.change, m, error));
    }
    *is_local = is_convincing(&m->at[CONE_COARSE]) || is_convincing(&m->at[CONE_MEDIUM]);
    if (*is_local) {
      return CONE_OK;
    }
  }
  CONE_TRY(search_width(s, 0, m, error));
  return search_edges(s, m, is_local, error);
}

/* Replaces `m` by the matches of the other direction, if those are far better. */
static cone_status choose_direction(search *s, int is_local, matches *m, cone_axis_fit *fit,
                                    cone_error *error) {
  matches other = {0};
  cone_pose_change start = m->at[CONE_MEDIUM].change;
  start.reversed = 1;
  CONE_TRY(is_local ? descend(s, start, &other, error) : search_width(s, 1, &other, error));
  /* The clearest level decides, unless the two contradict each other. */
  double ratio = 1;
  int votes[2] = {0, 0};
  for (int level = CONE_MEDIUM; level <= CONE_COARSE; ++level) {
    int clear = 0;
    const double found = cone_compare_directions(&m->at[level].fit, &other.at[level].fit, &clear);
    const int is_first = !votes[0] && !votes[1];
    ratio = is_first || (clear && fabs(log(found)) > fabs(log(ratio))) ? found : ratio;
    votes[found > 1] += clear;
  }
  const int reverse =
      !votes[0] && (votes[1] || s->reversing_ratio <= 1) && ratio >= s->reversing_ratio;
  fit->calibration.direction_found = reverse || (votes[0] && !votes[1]);
  fit->calibration.direction_ratio = reverse ? ratio : 1 / ratio;
  fit->leans_reversed = votes[1] && !votes[0] && !reverse;
  if (reverse) {
    *m = other;
  }
  return CONE_OK;
}

/* Sets *shows if the match gets clearly worse with the tilt moved to either side. The error of the
 * fit cannot say that: a ball matches at any tilt, yet the sampling of its edge gives a sharp
 * minimum. */
static cone_status probe_tilt(search *s, int level, const candidate *best, int *shows,
                              cone_error *error) {
  double agreement = 0;
  for (int side = -1; side <= 1; side += 2) {
    candidate probe = *best;
    probe.change.tilt += side * PROBING_TILT;
    CONE_TRY(refine(s, level, 0, &probe, error));
    agreement += probe.fit.agreement / 2;
  }
  const double loss = best->fit.agreement - agreement;
  *shows =
      loss > PROBING_LOSS || (level == CONE_COARSE && fabs(best->change.tilt) > PROBING_TILT / 2 &&
                              loss > fmax(LEAST_PROBING_LOSS, 2 * (1 - best->fit.agreement)));
  return CONE_OK;
}

/* The level whose offset has the least error, with an allowance for finer ones. */
static const candidate *surest(const candidate found[CONE_LEVELS]) {
  const candidate *best = &found[CONE_FINE];
  for (int level = CONE_MEDIUM; level < CONE_LEVELS; ++level) {
    const double error = FINER_ALLOWANCE * found[level].fit.error[CONE_OFFSET];
    if (found[level].settled && (!best->settled || error < best->fit.error[CONE_OFFSET])) {
      best = &found[level];
    }
  }
  return best;
}

/* Refines on the fine level, and says whether that settles the tilt. */
static cone_status fit_with_tilt(search *s, candidate found[CONE_LEVELS], cone_calibration *result,
                                 cone_error *error) {
  int shows = 0;
  for (int level = CONE_COARSE; level >= CONE_MEDIUM && !shows; --level) {
    if (found[level].fit.pairs > 0) {
      CONE_TRY(probe_tilt(s, level, &found[level], &shows, error));
    }
  }
  if (shows) {
    found[CONE_FINE] = found[found[CONE_MEDIUM].settled ? CONE_MEDIUM : CONE_COARSE];
    CONE_TRY(refine(s, CONE_FINE, 1, &found[CONE_FINE], error));
    const candidate *best = surest(found);
    result->tilt_error = best->fit.error[CONE_TILT];
    const double tilt = fabs(best->change.tilt);
    result->tilt_found = result->tilt_error <= fmax(LARGEST_TILT_ERROR, tilt / CLEAR_TILT_ERRORS) &&
                         tilt <= LARGEST_TILT;
  }
  return CONE_OK;
}

static cone_status fit_without_tilt(search *s, candidate found[CONE_LEVELS], cone_error *error) {
  cone_pose_change change = found[CONE_COARSE].change;
  change.tilt = 0;
  for (int level = CONE_COARSE; level >= CONE_FINE; --level) {
    found[level].change = change;
    CONE_TRY(refine(s, level, 0, &found[level], error));
    change = found[level].settled ? found[level].change : change;
  }
  return CONE_OK;
}

static void conclude(const search *s, const candidate found[CONE_LEVELS], cone_axis_fit *out) {
  cone_calibration *result = &out->calibration;
  const candidate *best = surest(found);
  int agrees = 0;
  for (int level = 0; level < CONE_LEVELS; ++level) {
    const cone_uncertainty *fit = &found[level].fit;
    result->agreement = fmax(result->agreement, fit->agreement);
    agrees |=
        fit->beyond_chance &&
        fit->agreement >= (fit->imbalance <= LARGEST_IMBALANCE ? LEAST_AGREEMENT : SURE_AGREEMENT);
  }
  result->offset_error = best->fit.error[CONE_OFFSET];
  result->offset_found =
      best->settled && agrees &&
      result->offset_error <= LARGEST_OFFSET_ERROR * s->levels[CONE_FINE].across.bin;
  out->is_ambiguous &= result->offset_found;
  result->offset_found &= !out->is_ambiguous;
  if (result->offset_found) {
    result->offset = best->change.offset;
    result->tilt = best->change.tilt;
    result->reversed = best->change.reversed;
  } else {
    result->tilt_found = result->direction_found = out->leans_reversed = 0;
  }
}

/* Turns the standard errors into bounds. An object that moves and a wide cone bias the fit without
 * scattering it, but they leave a mismatch. */
static void state_errors(const search *s, const candidate found[CONE_LEVELS], cone_axis_fit *fit) {
  cone_calibration *result = &fit->calibration;
  double shift = HUGE_VAL; /* in pixels */
  for (int level = 0; level < CONE_LEVELS; ++level) {
    shift = fmin(shift, sqrt(1 - found[level].fit.agreement) * s->levels[level].across.bin);
  }
  const double bias = shift * (s->levels[CONE_FINE].full_turn ? FULL_TURN_BIAS : SHORT_SCAN_BIAS);
  fit->standard_errors[CONE_OFFSET] = result->offset_error;
  fit->standard_errors[CONE_TILT] = result->tilt_error;
  result->offset_error = hypot(STATED_ERRORS * result->offset_error, bias);
  result->tilt_error =
      hypot(STATED_ERRORS * result->tilt_error, bias / cone_detector_pose_lever(&s->pass->setup));
}

static cone_status find(search *s, cone_axis_fit *fit, cone_error *error) {
  matches m = {0};
  int is_local = 0;
  CONE_TRY(approach(s, &m, &is_local, error));
  /* A parallel beam that turns the other way sees the mirror image, which fits as well. */
  if (s->with_direction && cone_geometry_beam(s->pass->setup.geometry) == CONE_BEAM_CONE) {
    CONE_TRY(choose_direction(s, is_local, &m, fit, error));
  }
  fit->is_ambiguous = m.has_rival;
  fit->rivals[0] = m.at[CONE_MEDIUM].change.offset;
  fit->rivals[1] = m.rival_offset;
  if (s->with_tilt) {
    CONE_TRY(fit_with_tilt(s, m.at, &fit->calibration, error));
  }
  if (!fit->calibration.tilt_found) {
    CONE_TRY(fit_without_tilt(s, m.at, error));
  }
  conclude(s, m.at, fit);
  state_errors(s, m.at, fit);
  return CONE_OK;
}

int cone_axis_search_is_possible(const cone_axis_search *s) {
  return s->pass->columns >= LEAST_COLUMNS && s->levels[CONE_COARSE].view_count >= LEAST_VIEWS;
}

cone_status cone_axis_search_open(cone_axis_search *s, cone_view_pass *pass, cone_error *error) {
  s->pass = pass;
  s->with_tilt = s->with_tilt && pass->rows >= LEAST_ROWS_FOR_TILT;
  s->progress = CONE_READING_SHARE;
  CONE_TRY(cone_pyramid_plan(pass, s->is_quick, s->levels, error));
  return cone_axis_search_is_possible(s) ? cone_opposite_rays_open(&s->rays, pass, s->levels, error)
                                         : CONE_OK;
}

cone_status cone_axis_search_run(cone_axis_search *s, cone_axis_fit *fit, cone_error *error) {
  cone_calibration *result = &fit->calibration;
  *fit = cone_axis_fit_of_nothing(&s->pass->setup);
  if (cone_axis_search_is_possible(s)) {
    CONE_TRY(find(s, fit, error));
  }
  cone_detector_pose_axis_pixel(
      &s->pass->setup, 0, (cone_pose_change){result->offset, result->tilt, 0}, result->axis_pixel);
  return CONE_OK;
}
