/* The check of a geometry, in this order:
 * 1. One read fills the pyramid and the thumbnails, and shows each view to the observer.
 * 2. The order of the views is tested, which needs no geometry.
 * 3. The axis and the direction are fitted with the given arc, and then the arc is tested.
 * 4. If the arc is changed, the axis and the direction are fitted again.
 * A wrong order or arc spoils the other fits, so these then refute nothing that was stated.
 */
#include "recon/calibration/geometry_check.h"

#include "recon/base/log.h"
#include "recon/calibration/arc_search.h"
#include "recon/calibration/axis_search.h"
#include "recon/calibration/geometry_findings.h"
#include "recon/calibration/leaning/search.h"
#include "recon/calibration/shared_rays.h"
#include "recon/calibration/views/view_order.h"
#include "recon/geometry/geometry.h"

/* An axis that is off by less than this many pixels does no harm, on a detector of up to this many
 * columns. On a wider one the limit grows with the root of the width. */
#define HARMLESS_OFFSET 0.25
#define NARROW_DETECTOR 128.0
/* A stated value is refuted only if it is off by this many standard errors. */
#define REFUTING_ERRORS 6.0
/* The fit of the axis still holds if the arc is wrong by less than this share. */
#define TOLERATED_ARC_ERROR 0.05
/* The other direction is taken if it matches this many times better, or the square of that if the
 * object moved. An axis that drifts by a few pixels makes the wrong direction win by less. */
#define REVERSING_RATIO 2.5
/* The same for cone_arc_fit.reversal_gain, and the gain at which the given direction is doubted. */
#define REVERSING_GAIN 3.0
#define DOUBTING_GAIN 1.4
/* A full turn whose closure is above this has an object that moved. */
#define MOVED_CLOSURE 2.0

typedef cone_geometry_check_settings settings_type;

typedef struct measurements {
  cone_view_order order;
  cone_arc_fit arc;
  cone_axis_fit axis;
  double given_arc, lever, width;
  int64_t views_read;
  int leans;
} measurements;

static cone_status fit_axis_and_arc(cone_axis_search *search, const cone_view_sequence *sequence,
                                    int with_arc, measurements *m, cone_error *error) {
  const cone_calibration *axis = &m->axis.calibration;
  const double gap = fmax((2 * CONE_PI - m->given_arc) / sequence->step + 1, 1); /* in steps */
  const int has_moved = m->order.jumps.count > 0 || (search->levels[CONE_FINE].full_turn &&
                                                     m->order.closure > MOVED_CLOSURE * gap * gap);
  search->reversing_ratio = has_moved ? REVERSING_RATIO * REVERSING_RATIO : REVERSING_RATIO;
  CONE_TRY(cone_axis_search_run(search, &m->axis, error));
  if (m->order.jumps.count > 0) {
    return CONE_OK;
  }
  CONE_TRY(
      cone_search_arc(search->pass, sequence, axis, m->order.closure, with_arc, &m->arc, error));
  if (!search->with_direction || axis->direction_found || !(axis->direction_ratio < 1)) {
    return CONE_OK;
  }
  /* Noise and a plain outline keep the ratio near 1. The arc's sinogram sees past both. */
  if (m->arc.reversal_gain >= REVERSING_GAIN && !has_moved) {
    search->reversing_ratio = 1;
    CONE_TRY(cone_axis_search_run(search, &m->axis, error));
  }
  m->axis.leans_reversed |=
      axis->offset_found && !axis->direction_found && m->arc.reversal_gain >= DOUBTING_GAIN;
  return CONE_OK;
}

static cone_status measure_pass(cone_view_pass *pass, const settings_type *settings,
                                measurements *m, cone_error *error) {
  cone_axis_search search = {.with_tilt = settings->tilt != CONE_TRUST,
                             .with_direction = settings->direction != CONE_TRUST,
                             .is_quick = !cone_is_sought(settings->offset) &&
                                         !cone_is_sought(settings->tilt)};
  cone_view_sequence sequence;
  CONE_TRY(cone_axis_search_open(&search, pass, error));
  CONE_TRY(cone_view_sequence_plan(&sequence, pass, &search.levels[CONE_FINE],
                                   settings->reads_least, error));
  const double view_count = (double)cone_geometry_view_count(pass->setup.geometry);
  *m = (measurements){.given_arc = sequence.is_monotonic ? sequence.step * view_count : 0,
                      .lever = cone_detector_pose_lever(&pass->setup),
                      .width = (double)pass->columns,
                      .views_read = sequence.thumbnails.view_count};

  CONE_TRY(cone_pyramid_fill(pass, search.levels, &sequence.thumbnails, settings->observer,
                             CONE_READING_SHARE, error));
  CONE_TRY(cone_test_view_order(pass, &sequence, &m->order, error));
  if (settings->is_moving) {
    m->order.jumps = m->order.possible_jumps = (cone_jumps){0};
  }
  if (pass->setup.leans) {
    m->leans = 1;
    return cone_leaning_search_run(&search, &sequence, &m->axis, error);
  }
  return fit_axis_and_arc(&search, &sequence, settings->arc != CONE_TRUST, m, error);
}

/* The tests above take a flat detector on a circle. For a helix or a cylinder, an axis that is not
 * known is sought from the rays that views share, and all else stays untold. */
static cone_status measure_shared_rays(cone_view_pass *pass, const settings_type *settings,
                                       measurements *m, cone_error *error) {
  const int seeks = cone_is_sought(settings->offset) || cone_is_sought(settings->direction);
  const int is_helical = pass->setup.is_helical;
  *m = (measurements){.width = (double)pass->columns};
  cone_notice(&settings->logger, "partly-checked", "%s, the views do not test %s%s",
              is_helical ? "in a helical scan" : "with a cylindrical detector",
              seeks ? "the arc, the order or the tilt" : "the geometry",
              is_helical ? ", and faulty views are not found" : "");
  return seeks ? cone_match_shared_rays(pass, settings->direction != CONE_TRUST, &m->axis, NULL,
                                        error)
               : CONE_OK;
}

static cone_status measure(const cone_geometry *geometry, const cone_detector *detector,
                           const cone_source *source, const settings_type *settings,
                           measurements *m, cone_error *error) {
  cone_view_pass pass;
  cone_status status =
      cone_view_pass_open(&pass, geometry, detector, source, &settings->pass, error);
  if (status == CONE_OK) {
    status = pass.setup.is_helical || geometry->radius != 0
                 ? measure_shared_rays(&pass, settings, m, error)
                 : measure_pass(&pass, settings, m, error);
  }
  cone_view_pass_close(&pass);
  return status;
}

static cone_status scale_arc(const cone_geometry_check *check, const cone_geometry *geometry,
                             const cone_detector *detector, cone_geometry **scaled,
                             cone_error *error) {
  cone_detector_pose setup;
  CONE_TRY(cone_detector_pose_find(geometry, detector, NULL, &setup, error));
  return cone_detector_pose_scale_arc(&setup, check->found_arc / check->given_arc, scaled, error);
}

/* The second read takes the progress on from where the first left it. */
typedef struct progress_state {
  cone_progress host;
  double start, reached;
} progress_state;

static int report_progress(void *user, double fraction) {
  progress_state *state = user;
  state->reached = state->start + (1 - state->start) * fraction;
  return state->host.update ? state->host.update(state->host.user, state->reached) : 0;
}

static cone_status refit_axis(const cone_geometry_check *check, const cone_geometry *geometry,
                              const cone_detector *detector, const cone_source *source,
                              settings_type settings, cone_axis_fit *axis, cone_error *error) {
  cone_geometry *scaled = NULL;
  CONE_TRY(scale_arc(check, geometry, detector, &scaled, error));
  settings.observer = (cone_view_observer){0};
  settings.arc = CONE_TRUST;
  measurements again = {0};
  const cone_status status = measure(scaled, detector, source, &settings, &again, error);
  cone_geometry_destroy(scaled);
  *axis = again.axis;
  return status;
}

static void judge_sequence(const measurements *m, cone_geometry_check *check) {
  const cone_view_order *order = &m->order;
  /* The teeth of a gear make distant views alike too, but then opposite rays match. */
  check->is_shuffled = order->is_shuffled && !m->arc.rays_repeat && m->arc.verdict != CONE_REFUTED;
  const cone_jumps *jumps = m->arc.has_misfit ? &order->possible_jumps : &order->jumps;
  check->jump_count = jumps->count;
  check->first_jump[0] = jumps->first[0];
  check->first_jump[1] = jumps->first[1];
  check->order = check->is_shuffled || jumps->count ? CONE_REFUTED
                 : order->is_told                   ? CONE_CONFIRMED
                                                    : CONE_UNTOLD;
  check->arc = check->order == CONE_REFUTED ? CONE_UNTOLD : m->arc.verdict;
  check->given_arc = m->given_arc;
  check->found_arc = check->arc == CONE_CONFIRMED ? m->given_arc : m->arc.arc;
  check->arc_error = m->arc.error;
  check->views_read = m->views_read;
  check->leans = m->leans;
}

/* `shift` and `error` are in pixels. */
static cone_verdict judge_shift(double shift, double error, double harmless) {
  return fabs(shift) <= harmless                 ? CONE_CONFIRMED
         : fabs(shift) > REFUTING_ERRORS * error ? CONE_REFUTED
                                                 : CONE_UNTOLD;
}

static void judge_axis(const measurements *m, cone_geometry_check *check) {
  const cone_axis_fit *axis = &m->axis;
  const cone_calibration *found = &axis->calibration;
  const double harmless = HARMLESS_OFFSET * sqrt(fmax(m->width / NARROW_DETECTOR, 1));
  if (found->offset_found) {
    check->offset = judge_shift(found->offset, axis->standard_errors[CONE_OFFSET], harmless);
  } else if (axis->is_ambiguous && fmin(fabs(axis->rivals[0]), fabs(axis->rivals[1])) > 1) {
    check->offset = CONE_DOUBTED;
  }
  if (found->tilt_found) {
    /* A tilt moves the axis sideways, on average by half the lever. It also moves the ends of the
     * rows along the axis, which does less harm. */
    const double lever = fmax(m->lever / 2, m->width / 8);
    check->tilt =
        judge_shift(found->tilt * lever, axis->standard_errors[CONE_TILT] * lever, harmless);
  }
  check->direction = found->reversed          ? CONE_REFUTED
                     : found->direction_found ? CONE_CONFIRMED
                     : axis->leans_reversed   ? CONE_DOUBTED
                                              : CONE_UNTOLD;
  if (check->direction == CONE_DOUBTED) { /* the axis was fitted in the doubted direction */
    check->offset = check->offset == CONE_CONFIRMED ? CONE_CONFIRMED : CONE_UNTOLD;
    check->tilt = check->tilt == CONE_CONFIRMED ? CONE_CONFIRMED : CONE_UNTOLD;
  }
}

/* Keeps of a calibration only the parts that are named. */
static cone_calibration keep_parts(cone_calibration all, int offset, int tilt, int direction) {
  all.axis_pixel[all.across] -= offset ? 0 : all.offset;
  all.offset = offset ? all.offset : 0;
  all.offset_found &= offset;
  all.tilt = tilt ? all.tilt : 0;
  all.tilt_found &= tilt;
  all.reversed &= direction;
  all.direction_found &= direction;
  return all;
}

static void conclude(const measurements *m, const settings_type *settings,
                     cone_geometry_check *check) {
  const int arc_is_wrong = check->arc == CONE_REFUTED && !check->arc_changed;
  const int is_void =
      check->is_shuffled ||
      (arc_is_wrong && fabs(check->found_arc / check->given_arc - 1) > TOLERATED_ARC_ERROR);
  const int is_sound = !arc_is_wrong && check->arc != CONE_DOUBTED && check->order != CONE_REFUTED;
  check->measured = keep_parts(m->axis.calibration, !is_void, !is_void, !is_void);
  check->is_ambiguous = is_sound && m->axis.is_ambiguous;
  check->rivals[0] = m->axis.rivals[0];
  check->rivals[1] = m->axis.rivals[1];
  if (is_sound) {
    judge_axis(m, check);
  }
  check->offset = settings->offset == CONE_TRUST ? CONE_UNTOLD : check->offset;
  check->change = keep_parts(check->measured, cone_is_sought(settings->offset),
                             cone_is_sought(settings->tilt), cone_is_sought(settings->direction));
}

cone_status cone_check_geometry(const cone_geometry *geometry, const cone_detector *detector,
                                const cone_source *source,
                                const cone_geometry_check_settings *settings,
                                cone_geometry_check *check, cone_error *error) {
  progress_state progress = {.host = settings->pass.progress};
  settings_type own = *settings;
  own.pass.progress = (cone_progress){&progress, report_progress};
  measurements m = {0};
  cone_geometry_check result = {0};
  CONE_TRY(measure(geometry, detector, source, &own, &m, error));
  judge_sequence(&m, &result);
  result.arc_changed = result.arc == CONE_REFUTED && cone_is_sought(settings->arc);
  if (result.arc_changed) {
    progress.start = progress.reached;
    CONE_TRY(refit_axis(&result, geometry, detector, source, own, &m.axis, error));
  }
  conclude(&m, settings, &result);
  progress.start = 1;
  (void)report_progress(&progress, 1); /* too late to cancel */
  cone_log_geometry_findings(&result, settings, cone_geometry_beam(geometry));
  *check = result;
  return CONE_OK;
}

cone_status cone_geometry_check_apply(const cone_geometry_check *check,
                                      const cone_geometry *geometry, const cone_detector *detector,
                                      cone_geometry **corrected, cone_error *error) {
  const cone_calibration *change = &check->change;
  cone_geometry *scaled = *corrected = NULL;
  if (check->arc_changed) {
    CONE_TRY(scale_arc(check, geometry, detector, &scaled, error));
  }
  if (!change->offset_found && !change->tilt_found && !change->reversed) {
    *corrected = scaled;
    return CONE_OK;
  }
  const cone_status status =
      cone_calibration_apply(change, scaled ? scaled : geometry, detector, corrected, error);
  cone_geometry_destroy(scaled);
  return status;
}
