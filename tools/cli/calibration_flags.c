#include "tools/cli/calibration_flags.h"

#include <math.h>
#include <stdlib.h>

#include "conebeam/rings.h"
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"
#include "tools/cli/estimates.h"
#include "tools/cli/terminal/interrupt.h"
#include "tools/cli/terminal/progress.h"

#define DEGREES (180 / CONE_PI)

typedef struct options {
  int wanted, unwanted, keep_tilt, keep_direction, rings;
  cli_integer ring_window;
  cone_calibration found; /* its struct_size is 0 until there is one */
} options;

static const cli_flag flags[] = {
    {"auto-centre", 0, NULL, cli_switch, offsetof(options, wanted),
     "find the axis, its tilt and the direction of rotation (default for a folder whose metadata "
     "give no offset); also --auto-center"},
    {"auto-center", 0, NULL, cli_switch, offsetof(options, wanted), NULL},
    {"no-auto-centre", 0, NULL, cli_switch, offsetof(options, unwanted),
     "use the geometry as it is given"},
    {"no-auto-center", 0, NULL, cli_switch, offsetof(options, unwanted), NULL},
    {"keep-tilt", 0, NULL, cli_switch, offsetof(options, keep_tilt), "do not seek the tilt"},
    {"keep-direction", 0, NULL, cli_switch, offsetof(options, keep_direction),
     "do not check the direction of rotation"},
    {"rings", 0, NULL, cli_switch, offsetof(options, rings),
     "subtract the detector's fixed pattern, which shows as rings"},
    {"ring-window", 0, "N", cli_count, offsetof(options, ring_window),
     "--rings for stripes under half this odd number of pixels (default 9)"},
    {0},
};

static cone_status check(void *user, cli_job *job, cone_error *error) {
  options *given = user;
  const int64_t window = given->ring_window.value;
  given->rings |= given->ring_window.given;
  if (given->wanted && given->unwanted) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--auto-centre cannot be given with --no-auto-centre");
  }
  if (given->ring_window.given &&
      (window < 3 || window > CONE_MAX_RING_WINDOW || window % 2 == 0)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--ring-window: %lld is not an odd number from 3 to %d",
                          (long long)window, CONE_MAX_RING_WINDOW);
  }
  if (job->growing && (given->wanted || given->rings)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--%s needs the whole scan, so it cannot be given with --watch",
                          given->wanted ? "auto-centre" : "rings");
  }
  return CONE_OK;
}

static int show_progress(void *bar, double fraction) {
  cli_progress_update(bar, fraction);
  return cli_check_interrupt(NULL) != CONE_OK;
}

static cone_progress start_bar(const cli_job *job, cli_progress *bar, const char *label) {
  cli_progress_start(bar, label);
  bar->on_terminal &= !job->log.silent;
  return (cone_progress){bar, show_progress};
}

static void describe_direction(const options *given, cli_job *job) {
  const cone_calibration *found = &given->found;
  if (found->reversed) {
    cli_warn(&job->log,
             "the scan turns the other way than was given, and is taken that way: opposite rays "
             "match %.1f times better (--keep-direction prevents this)",
             found->direction_ratio);
  } else if (found->direction_found) {
    cli_say(&job->log,
            "direction of rotation: as given, which matches %.1f times better than the other",
            found->direction_ratio);
  } else if (!given->keep_direction && cone_geometry_beam(job->scan.geometry) == CONE_BEAM_CONE) {
    cli_warn(&job->log, "the projections do not tell the direction of rotation; the given one is "
                        "kept, and the volume is mirrored if that is wrong");
  }
}

static void describe(const options *given, cli_job *job) {
  static const char *const index_names[] = {"column", "row"};
  const cone_calibration *found = &given->found;
  const int across = found->across;
  if (!found->offset_found) {
    cli_warn(&job->log,
             "the projections do not tell where the rotation axis is (opposite rays agree by "
             "%.0f %%); the given geometry is kept",
             100 * found->agreement);
    return;
  }
  cli_say(&job->log,
          "axis: at %s %.2f +/- %.2f, %+.2f pixels from where it was given; opposite rays agree by "
          "%.0f %%",
          index_names[across], found->axis_pixel[across], ceil(100 * found->offset_error) / 100,
          round(100 * found->offset) / 100 + 0.0, 100 * found->agreement);
  if (found->tilt_found) {
    cli_say(&job->log, "tilt: %.2f +/- %.2f degrees %s from the given one",
            fabs(found->tilt) * DEGREES, ceil(100 * DEGREES * found->tilt_error) / 100,
            found->tilt > 0 ? "anticlockwise" : "clockwise");
  } else if (!given->keep_tilt && job->scan.stack.detector.size[1 - across] > 1) {
    cli_warn(&job->log, "the projections do not tell the detector's tilt; the given one is kept");
  }
  describe_direction(given, job);
}

static cone_status find_axis(options *given, cli_job *job, cone_error *error) {
  cone_io_scan *scan = &job->scan;
  cli_progress bar;
  cone_calibration_settings settings;
  cone_default_calibration_settings(&settings);
  settings.corrections = &scan->corrections;
  settings.find_tilt = !given->keep_tilt;
  settings.find_direction = !given->keep_direction;
  settings.threads = job->settings.threads;
  settings.host_memory = job->settings.host_memory;
  settings.progress = start_bar(job, &bar, "finding the axis");
  cone_calibration found = {.struct_size = sizeof found};
  cone_status status = CONE_OK;
  if (cli_makes_estimates(job)) {
    status = cone_calibrate(scan->geometry, &scan->stack.detector, &scan->stack.source, &settings,
                            &found, error);
  }
  status = cli_share_estimate(job, status, &found, sizeof found, error);
  cli_progress_finish(&bar);
  CONE_TRY(status == CONE_OUT_OF_MEMORY ? cone_io_blame("--auto-centre", status, error) : status);
  given->found = found;
  describe(given, job);
  if (found.offset_found) {
    cone_geometry *corrected;
    CONE_TRY(
        cone_calibration_apply(&found, scan->geometry, &scan->stack.detector, &corrected, error));
    cone_geometry_destroy(scan->geometry);
    scan->geometry = corrected;
  }
  return CONE_OK;
}

static cone_status find_rings(const options *given, cli_job *job, cone_error *error) {
  cone_io_scan *scan = &job->scan;
  const cone_detector *detector = &scan->stack.detector;
  float *rings = calloc(detector->size[0] * detector->size[1], sizeof *rings);
  if (!rings) {
    return cone_io_out_of_memory(error);
  }
  free((void *)scan->corrections.rings);
  scan->corrections.rings = rings;
  cli_progress bar;
  cone_ring_settings settings;
  cone_default_ring_settings(&settings);
  settings.corrections = &scan->corrections;
  settings.window = (int32_t)cli_integer_or(given->ring_window, settings.window);
  settings.threads = job->settings.threads;
  settings.host_memory = job->settings.host_memory;
  settings.progress = start_bar(job, &bar, "mapping rings");
  cone_status status = CONE_OK;
  if (cli_makes_estimates(job)) {
    status =
        cone_estimate_rings(scan->geometry, detector, &scan->stack.source, &settings, rings, error);
  }
  const int64_t bytes = detector->size[0] * detector->size[1] * (int64_t)sizeof *rings;
  status = cli_share_estimate(job, status, rings, bytes, error);
  cli_progress_finish(&bar);
  return status == CONE_OUT_OF_MEMORY ? cone_io_blame("--rings", status, error) : status;
}

/* The axis comes first, because the ring map takes away some of the detail that shows it. */
static cone_status estimate(void *user, cli_job *job, cone_error *error) {
  options *given = user;
  const int by_default = job->folder && !job->scan.centre_known && !given->unwanted;
  if (by_default && job->growing) {
    cli_warn(&job->log, "the rotation axis is not sought under --watch; it stays as given");
  } else if (by_default || given->wanted) {
    CONE_TRY(find_axis(given, job, error));
  }
  return given->rings ? find_rings(given, job, error) : CONE_OK;
}

const cli_group cli_calibration_group = {
    .title = "Estimated from the projections",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check, [CLI_STAGE_CALIBRATE] = estimate},
};

cone_status cli_demand_calibration(cli_job *job, cone_error *error) {
  options *given = cli_job_options(job, &cli_calibration_group);
  if (given->unwanted || job->growing) {
    job->bad_usage = 1;
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--%s does not apply to this command",
                          given->unwanted ? "no-auto-centre" : "watch");
  }
  given->wanted = 1;
  return CONE_OK;
}

const cone_calibration *cli_job_calibration(const cli_job *job) {
  const options *given = cli_job_options(job, &cli_calibration_group);
  return given->found.struct_size ? &given->found : NULL;
}

json_t *cli_report_calibration(const cli_job *job) {
  const cone_calibration *found = cli_job_calibration(job);
  if (!found) {
    return json_null();
  }
  return json_pack("{s:{s:b, s:f, s:o}, s:{s:b, s:f, s:o}, s:{s:b, s:b, s:o}, s:f, s:[o, o]}", //
                   "offset", "found", found->offset_found, "pixels", found->offset, "error",
                   cli_json_real(found->offset_error), //
                   "tilt", "found", found->tilt_found, "degrees_clockwise",
                   0 - found->tilt * DEGREES, "error",
                   cli_json_real(found->tilt_error * DEGREES), //
                   "direction", "found", found->direction_found, "reversed", found->reversed,
                   "ratio", cli_json_real(found->direction_ratio), //
                   "agreement", found->agreement, "axis_pixel", cli_json_real(found->axis_pixel[0]),
                   cli_json_real(found->axis_pixel[1]));
}
