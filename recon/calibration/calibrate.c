/* The search: every offset on a coarse copy of the scan, then Newton's method on finer ones. */
#include "conebeam/calibration.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/calibration/uncertainty.h"

/* The axis is sought this far from the detector's middle, and this far from where it was said to
 * be, as shares of the width. */
#define SEARCH_ABOUT_MIDDLE 0.3
#define SEARCH_ABOUT_GIVEN 0.06
/* Then tilts are tried, this many to each side. */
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
#define LARGEST_TILT (15 * CONE_PI / 180)

/* A tilt of this size must cost this much agreement, or the object does not show the tilt. */
#define PROBING_TILT (5 * CONE_PI / 180)
#define PROBING_LOSS 0.003

/* A finer level has smaller biases, so it is preferred unless noise makes it this much less sure.
 */
#define FINER_ALLOWANCE 2.0

#define READING_SHARE 0.8

enum { MOST_STEPS = 12, LEAST_COLUMNS = 16, LEAST_ROWS_FOR_TILT = 8, LEAST_VIEWS = 4 };

static const cone_calibration_settings defaults = {
    .struct_size = sizeof defaults, .find_tilt = 1, .find_direction = 1};

typedef struct search {
  cone_view_pass pass;
  cone_level levels[CONE_LEVELS];
  cone_opposite_rays rays;
  double progress;
} search;

typedef struct candidate {
  cone_pose_change change;
  cone_uncertainty fit; /* from just before the last step */
  int settled;
} candidate;

void cone_default_calibration_settings_sized(cone_calibration_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, &defaults, sizeof defaults);
    settings->struct_size = size;
  }
}

static void find_axis_pixel(const cone_detector_pose *setup, cone_pose_change change,
                            double pixel[2]) {
  const cone_pose pose = cone_detector_pose_in_view(setup, 0, change);
  cone_detector_pose_project(setup, &pose, setup->isocentre, pixel);
}

static cone_status try_change(search *s, int level, cone_pose_change change, cone_error *error) {
  /* The number of trials is not known, so each takes a share of what is left. */
  s->progress += (1 - s->progress) * (level == CONE_FINE ? 0.25 : 0.005);
  CONE_TRY(cone_view_pass_report(&s->pass, s->progress, error));
  cone_opposite_rays_compare(&s->rays, &s->levels[level], change);
  return CONE_OK;
}

typedef struct leader {
  cone_pose_change change;
  double score;
} leader;

/* A narrow overlap can agree by chance, so the amount of detail that agrees counts too. One wall of
 * a tube agrees with itself, so the line integrals count too. */
static cone_status challenge(search *s, cone_pose_change change, leader *best, cone_error *error) {
  CONE_TRY(try_change(s, CONE_COARSE, change, error));
  const cone_uncertainty fit = cone_estimate_uncertainty(&s->rays, 0);
  const double score = fit.agreement * pow(fit.energy, 0.25) / (fit.imbalance + USUAL_IMBALANCE);
  if (score > best->score) {
    *best = (leader){change, score};
  }
  return CONE_OK;
}

static cone_status scan_offsets(search *s, leader *best, cone_error *error) {
  const cone_detector_pose *setup = &s->pass.setup;
  const cone_level_axis *samples = &s->levels[CONE_COARSE].across;
  const double width = (double)s->pass.columns;
  double given[2];
  find_axis_pixel(setup, (cone_pose_change){0}, given);
  for (int64_t k = 0; k < samples->size; ++k) {
    const double place = samples->first + (double)k * samples->bin;
    const cone_pose_change change = {place - given[setup->across], 0, best->change.reversed};
    if (fabs(place - (width - 1) / 2) <= SEARCH_ABOUT_MIDDLE * width ||
        fabs(change.offset) <= SEARCH_ABOUT_GIVEN * width) {
      CONE_TRY(challenge(s, change, best, error));
    }
  }
  return CONE_OK;
}

static cone_status scan_tilts(search *s, leader *best, cone_error *error) {
  cone_pose_change change = best->change;
  for (int k = -TILT_STEPS; k <= TILT_STEPS; ++k) {
    change.tilt = k * TILT_STEP;
    CONE_TRY(k ? challenge(s, change, best, error) : CONE_OK);
  }
  return CONE_OK;
}

static cone_status refine(search *s, int level, int with_tilt, candidate *c, cone_error *error) {
  const cone_detector_pose *setup = &s->pass.setup;
  const double *spacing = setup->detector.spacing;
  const double bin = s->levels[level].across.bin;
  /* The pixels by which a radian of tilt moves the ends of the axis. */
  const double lever =
      (double)s->pass.rows * spacing[1 - setup->across] / (2 * spacing[setup->across]);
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
    /* A step back means that the last one went too far. */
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

/* The best matches of one direction, on the coarse and the medium level. */
static cone_status approach(search *s, int reversed, int with_tilt, candidate found[CONE_LEVELS],
                            cone_error *error) {
  leader best = {.change.reversed = reversed};
  CONE_TRY(scan_offsets(s, &best, error));
  if (with_tilt) {
    CONE_TRY(scan_tilts(s, &best, error));
  }
  found[CONE_COARSE] = (candidate){.change = best.change};
  CONE_TRY(refine(s, CONE_COARSE, with_tilt, &found[CONE_COARSE], error));
  found[CONE_MEDIUM] = found[CONE_COARSE];
  return refine(s, CONE_MEDIUM, with_tilt, &found[CONE_MEDIUM], error);
}

/* Replaces `found` by the matches of the other direction, if those are clearly better. */
static cone_status choose_direction(search *s, int with_tilt, candidate found[CONE_LEVELS],
                                    cone_calibration *result, cone_error *error) {
  candidate other[CONE_LEVELS] = {0};
  CONE_TRY(approach(s, 1, with_tilt, other, error));
  double ratio = 1;
  int clear = 0;
  for (int level = CONE_MEDIUM; level <= CONE_COARSE && !clear; ++level) {
    ratio = cone_compare_directions(&found[level].fit, &other[level].fit, &clear);
  }
  const int reverse = clear && ratio > 1;
  result->direction_found = clear;
  result->direction_ratio = reverse ? ratio : 1 / ratio;
  for (int level = 0; reverse && level < CONE_LEVELS; ++level) {
    found[level] = other[level];
  }
  return CONE_OK;
}

/* A ball matches itself at any tilt, yet the sampling of its edge looks like evidence for one. */
static cone_status probe_tilt(search *s, int level, const candidate *best, int *shows,
                              cone_error *error) {
  double agreement = 0;
  for (int side = -1; side <= 1; side += 2) {
    candidate probe = *best;
    probe.change.tilt += side * PROBING_TILT;
    CONE_TRY(refine(s, level, 0, &probe, error));
    agreement += probe.fit.agreement / 2;
  }
  *shows = agreement < best->fit.agreement - PROBING_LOSS;
  return CONE_OK;
}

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
    CONE_TRY(probe_tilt(s, level, &found[level], &shows, error));
  }
  if (shows) {
    found[CONE_FINE] = found[found[CONE_MEDIUM].settled ? CONE_MEDIUM : CONE_COARSE];
    CONE_TRY(refine(s, CONE_FINE, 1, &found[CONE_FINE], error));
    const candidate *best = surest(found);
    result->tilt_error = best->fit.error[CONE_TILT];
    result->tilt_found =
        result->tilt_error <= LARGEST_TILT_ERROR && fabs(best->change.tilt) <= LARGEST_TILT;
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

static void conclude(const search *s, const candidate found[CONE_LEVELS],
                     cone_calibration *result) {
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
  if (result->offset_found) {
    result->offset = best->change.offset;
    result->tilt = best->change.tilt;
    result->reversed = best->change.reversed;
  } else {
    result->tilt_found = result->direction_found = 0;
  }
}

static cone_status run(search *s, const cone_calibration_settings *settings,
                       cone_calibration *result, cone_error *error) {
  CONE_TRY(cone_pyramid_plan(&s->pass, s->levels, error));
  if (s->pass.columns < LEAST_COLUMNS || s->levels[CONE_FINE].view_count < LEAST_VIEWS) {
    return CONE_OK;
  }
  CONE_TRY(cone_opposite_rays_open(&s->rays, &s->pass, s->levels, error));
  CONE_TRY(cone_pyramid_fill(&s->pass, s->levels, READING_SHARE, error));
  s->progress = READING_SHARE;

  const int with_tilt = settings->find_tilt && s->pass.rows >= LEAST_ROWS_FOR_TILT;
  candidate found[CONE_LEVELS];
  CONE_TRY(approach(s, 0, with_tilt, found, error));
  /* A parallel beam that turns the other way sees the mirror image, which fits as well. */
  if (settings->find_direction && cone_geometry_beam(s->pass.setup.geometry) == CONE_BEAM_CONE) {
    CONE_TRY(choose_direction(s, with_tilt, found, result, error));
  }
  if (with_tilt) {
    CONE_TRY(fit_with_tilt(s, found, result, error));
  }
  if (!result->tilt_found) {
    CONE_TRY(fit_without_tilt(s, found, error));
  }
  conclude(s, found, result);
  return CONE_OK;
}

cone_status cone_calibrate(const cone_geometry *geometry, const cone_detector *detector,
                           const cone_source *source, const cone_calibration_settings *settings,
                           cone_calibration *calibration, cone_error *error) {
  cone_calibration_settings copy = defaults;
  CONE_TRY(cone_hal_copy_in(&copy, sizeof copy, settings ? settings : &defaults,
                            CONE_SIZE_THROUGH(cone_calibration_settings, progress),
                            "cone_calibration_settings", error));
  settings = &copy;
  cone_calibration previous; /* read only to check its size */
  CONE_TRY(cone_hal_copy_in(&previous, sizeof previous, calibration,
                            CONE_SIZE_THROUGH(cone_calibration, across), "cone_calibration",
                            error));
  const cone_view_pass_settings common = {settings->corrections, settings->threads,
                                          settings->host_memory, settings->allocator,
                                          settings->progress};
  cone_calibration result = {.struct_size = calibration->struct_size,
                             .offset_error = HUGE_VAL,
                             .tilt_error = HUGE_VAL,
                             .direction_ratio = 1};
  search s = {0};
  cone_status status = cone_view_pass_open(&s.pass, geometry, detector, source, &common, error);
  if (status == CONE_OK) {
    status = run(&s, settings, &result, error);
  }
  if (status == CONE_OK) {
    result.across = s.pass.setup.across;
    find_axis_pixel(&s.pass.setup, (cone_pose_change){result.offset, result.tilt, 0},
                    result.axis_pixel);
    cone_hal_copy_out(calibration, result.struct_size, &result, sizeof result);
    (void)cone_view_pass_report(&s.pass, 1, NULL); /* too late to cancel */
  }
  cone_view_pass_close(&s.pass);
  return status;
}
