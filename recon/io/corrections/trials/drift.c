/* `drift`. Each round reconstructs the scan, clears the air, projects the volume, fits the shift of
 * each view against its projection, and moves the geometry by it.
 *
 * Without the clearing, a volume could explain slow shifts by streaks in the air. A shift of the
 * whole object cannot be told from the views, and is taken out. Shifts here are in the trial's
 * pixels. The constants were set on the phantoms of tests/corrections and on the measured scans.
 */
#include <math.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/corrections/trials/shift_fit.h"
#include "recon/io/corrections/trials/voxels.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"

enum {
  WIDTH = 256,
  MOST_ROUNDS = 12,
  FIRST_CREEPING_ROUND = 3, /* counted from 0 */
  USUAL_ROUNDS = 6,
  SLOW_TERMS = 16,   /* half cycles over the scan, that count as slow */
  SMOOTHED_VIEWS = 4 /* on each side of a view */
};

#define LEVEL_MASS 0.25   /* the quantile of the attenuation that gives the main material's level */
#define AIR_SHARE 0.25    /* of that level */
#define SETTLED 0.01      /* of the scan's pixels: the root mean square step that ends the rounds */
#define FINEST_STEP 0.003 /* which ends them too, however coarse the trial is */
#define UNSETTLED 0.1     /* a last step above this gives a warning */
#define LEAST_SHIFT 0.05  /* root mean square; less than this is the method's own error */
#define LEAST_CUT_SHIFT 0.2 /* the same where the detector cuts the object off */

/* The rim of the field is hazy if its mean is over this share of the air's limit. The measured
 * cylinder has 0.5, and phantoms with metal 0.02. */
#define RIM_HAZE 0.25

/* The slow part creeps if its step is over `least`, and over `share` of the step before. */
typedef struct creep_limit {
  double least, share;
} creep_limit;

static const creep_limit in_clear_air = {0.04, 0.8}, in_haze = {0.01, 0.5};

/* What all ranks learn besides the shifts. */
typedef struct outcome {
  int rounds, lacks_air;
  double last_step; /* in the trial's pixels */
} outcome;

typedef struct search {
  cone_trial trial;
  cone_shift_fit fit;
  double slow_step; /* the size of the slow part of the last round's steps */
  outcome found;
} search;

/* Takes the first cosines over the views out of the shifts, or with `keeps` only measures them.
 * Returns their root mean square. */
static double split_slow_part(cone_shift *shifts, int64_t count, int axis, int keeps) {
  double variance = 0;
  for (int term = 0; term < SLOW_TERMS && term < count; ++term) {
    const double rate = CONE_PI * term / (double)count, mean_square = term ? 0.5 : 1;
    double size = 0;
    for (int64_t view = 0; view < count; ++view) {
      size += shifts[view][axis] * cos(rate * ((double)view + 0.5)) / mean_square / (double)count;
    }
    for (int64_t view = 0; !keeps && view < count; ++view) {
      shifts[view][axis] -= size * cos(rate * ((double)view + 0.5));
    }
    variance += size * size * mean_square;
  }
  return sqrt(variance);
}

/* Without clear air about the object, a distorted volume explains a slow shift as well as the true
 * one does. That is so in a truncated scan, and wherever the slow part creeps on from round to
 * round instead of settling. Then only the quick part is kept. */
static void restrain_steps(search *work, creep_limit creep) {
  const cone_trial *trial = &work->trial;
  const int64_t count = trial->view_count;
  const double slow = split_slow_part(work->fit.steps, count, 0, 1);
  work->found.lacks_air |=
      trial->is_truncated || (work->found.rounds >= FIRST_CREEPING_ROUND &&
                              slow > fmax(creep.least, creep.share * work->slow_step));
  work->slow_step = slow;
  for (int axis = 0; work->found.lacks_air && axis < 2; ++axis) {
    split_slow_part(work->fit.steps, count, axis, 0);
    split_slow_part(work->fit.shifts, count, axis, 0);
  }
}

/* Zeroes what lies over a voxel beyond the object; cutting closer would move its outline. Returns
 * whether the field's rim is clear. */
static int clear_air(const cone_trial *trial, float *volume, float *support) {
  const int64_t count = trial->voxel_count;
  const double air = AIR_SHARE * cone_mass_quantile(volume, count, INFINITY, LEVEL_MASS);
  cone_mask_above(volume, trial->grid.size, air, support);
  double rim = 0, haze = 0; /* in which streaks cancel */
  for (int64_t index = 0; index < count; ++index) {
    const int is_rim = fabs(cone_trial_depth(trial, index) - 1) <= 1;
    rim += is_rim;
    haze += is_rim ? volume[index] : 0;
    volume[index] = support[index] > 0 ? volume[index] : 0;
  }
  return haze < RIM_HAZE * air * rim;
}

static cone_status take_round(search *work, float *volume, cone_error *error) {
  cone_trial *trial = &work->trial;
  CONE_TRY(cone_trial_reconstruct(trial, volume, error));
  const int is_rim_clear = clear_air(trial, volume, volume + trial->voxel_count);
  CONE_TRY(cone_fit_shifts(trial, volume, &work->fit, error));
  restrain_steps(work, is_rim_clear ? in_clear_air : in_haze);
  for (int64_t k = 0; k < 2 * trial->view_count; ++k) {
    work->fit.shifts[k / 2][k % 2] += work->fit.steps[k / 2][k % 2];
  }
  cone_geometry_destroy(trial->geometry);
  return cone_geometry_undo_shifts(trial->scan->data.geometry, &trial->detector, work->fit.shifts,
                                   &trial->geometry, error);
}

/* Keeps the slow part of the shifts, and of the rest only what stands above their noise. If the
 * result is no more than noise or the method's error, it becomes 0. The steps are overwritten. */
static void drop_noise(search *work, int axis) {
  const int64_t count = work->trial.view_count;
  double noise = 0;
  for (int64_t view = 0; view < count; ++view) {
    const int64_t reach = cone_min(SMOOTHED_VIEWS, cone_min(view, count - 1 - view));
    double sum = 0;
    for (int64_t near = view - reach; near <= view + reach; ++near) {
      sum += work->fit.shifts[near][axis];
    }
    work->fit.steps[view][axis] = work->fit.shifts[view][axis] - sum / (double)(2 * reach + 1);
    noise += work->fit.variances[view][axis] / (double)count;
  }
  const double fast = pow(cone_shifts_rms(work->fit.steps, count, axis), 2);
  for (int64_t view = 0; view < count; ++view) {
    work->fit.shifts[view][axis] -= (noise < fast ? noise / fast : 1) * work->fit.steps[view][axis];
  }
  const int is_cut = work->found.lacks_air || work->trial.is_half_fan;
  const double least = fmax(is_cut ? LEAST_CUT_SHIFT : LEAST_SHIFT, sqrt(noise));
  const int is_real = cone_shifts_rms(work->fit.shifts, count, axis) > least;
  for (int64_t view = 0; !is_real && view < count; ++view) {
    work->fit.shifts[view][axis] = 0;
  }
}

/* Turns the shifts into those of shifts.h. */
static void to_stored_pixels(search *work) {
  const cone_trial *trial = &work->trial;
  for (int64_t view = 0; view < trial->view_count; ++view) {
    const cone_shift own = {work->fit.shifts[view][0], work->fit.shifts[view][1]};
    for (int axis = 0; axis < 2; ++axis) {
      const int stored = axis ^ trial->turned;
      work->fit.shifts[view][stored] = cone_round_shift(own[axis] * (double)trial->factors[axis] *
                                                        cone_scan_binning(trial->scan, stored));
    }
  }
}

static cone_status find_shifts(cone_scan *scan, search *work, cone_error *error) {
  const char *path = scan->options->save_shifts.text;
  CONE_TRY(path ? cone_scan_check_output(scan, path, error) : CONE_OK);
  cone_trial *trial = &work->trial;
  const cone_trial_request request = {
      .stage = "measuring the drift",
      .steps = 2 * USUAL_ROUNDS,
      .corrections = &scan->data.corrections,
      .width = WIDTH,
      .merges_rows = 1,
      .needs_circle = 1, /* on a helix, a slow shift only stretches the volume */
      .volumes = 2};
  CONE_TRY(cone_trial_open(trial, scan, &request, error));
  trial->settings.axial_hann = trial->detector.size[1] > 1;
  float *volume = cone_trial_allocate(trial, 2 * trial->voxel_count, error);
  if (!volume) {
    return CONE_OUT_OF_MEMORY;
  }
  outcome *found = &work->found;
  do {
    CONE_TRY(take_round(work, volume, error));
    found->last_step = fmax(cone_shifts_rms(work->fit.steps, trial->view_count, 0),
                            cone_shifts_rms(work->fit.steps, trial->view_count, 1));
  } while (++found->rounds < MOST_ROUNDS &&
           found->last_step > fmax(SETTLED / (double)trial->factors[0], FINEST_STEP));
  drop_noise(work, 0);
  drop_noise(work, 1);
  to_stored_pixels(work);
  return path ? cone_scan_write_shifts(scan, work->fit.shifts, path, error) : CONE_OK;
}

static cone_status tell(cone_scan *scan, cone_shift *shifts, const outcome *found,
                        cone_error *error) {
  const cone_logger *logger = &scan->host.logger;
  const int64_t count = scan->data.stack.view_count;
  const char *path = scan->options->save_shifts.text;
  const double sizes[2] = {cone_shifts_rms(shifts, count, 0), cone_shifts_rms(shifts, count, 1)};
  if (sizes[0] == 0 && sizes[1] == 0) {
    cone_log(logger, CONE_LOG_NOTICE, "drift: none is found, and the views are left as they are");
  } else {
    cone_log(logger, CONE_LOG_NOTICE,
             "drift: the views move by %.2f columns and %.2f rows, as root mean squares%s",
             sizes[0], sizes[1], path ? "" : "; `save_shifts` lists them for `shifts`");
  }
  if (path) {
    cone_log(logger, CONE_LOG_NOTICE, "as settings: `shifts` %s", path);
  }
  if (found->lacks_air) {
    cone_notice(logger, "drift-in-part",
                "the views lack clear air about the object, and so do not tell a slow shift; "
                "`drift` undoes only the quick ones");
  }
  if (found->last_step > UNSETTLED) {
    cone_warn(logger, "drift-unsettled",
              "the shifts still changed in the last of %d rounds, so they may be wrong; check the "
              "axis and the angles, and compare a slice with one without `drift`",
              found->rounds);
  }
  json_t *list = json_array();
  for (int64_t view = 0; view < count; ++view) {
    json_array_append_new(list, json_pack("[I, f, f]", (json_int_t)scan->view_numbers[view],
                                          shifts[view][0], shifts[view][1]));
  }
  return cone_scan_keep_estimate(scan, "drift",
                                 json_pack("{s:o, s:i, s:o}", "rms", cone_json_reals(sizes, 2),
                                           "rounds", found->rounds, "shifts", list),
                                 error);
}

static cone_status correct(cone_scan *scan, cone_shift *shifts, cone_error *error) {
  const int64_t count = scan->data.stack.view_count;
  CONE_TRY(cone_io_agree(&scan->host, shifts ? CONE_OK : CONE_OUT_OF_MEMORY, error));
  search work = {.fit = {shifts, shifts + count, shifts + 2 * count, shifts + 3 * count}};
  const cone_status status =
      cone_io_is_first(&scan->host) ? find_shifts(scan, &work, error) : CONE_OK;
  cone_trial_close(&work.trial);
  CONE_TRY(cone_io_share(&scan->host, status, &work.found, sizeof work.found, error));
  CONE_TRY(cone_io_share(&scan->host, status, shifts, count * (int64_t)sizeof *shifts, error));
  CONE_TRY(tell(scan, shifts, &work.found, error));
  CONE_TRY(cone_io_agree(&scan->host, cone_scan_undo_shifts(scan, shifts, error), error));
  return cone_scan_verify_again(scan, error);
}

cone_status cone_scan_correct_drift(cone_scan *scan, cone_error *error) {
  if (!scan->options->drift.given) {
    return CONE_OK;
  }
  cone_shift *shifts =
      cone_io_scan_allocate(&scan->data, 4 * scan->data.stack.view_count, sizeof *shifts, error);
  const cone_status status = correct(scan, shifts, error);
  cone_io_scan_release(&scan->data, shifts);
  return cone_io_blame("`drift`", status, error);
}
