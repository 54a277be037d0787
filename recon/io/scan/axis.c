/* The step that tests the geometry against the views, and finds the axis.
 *
 * What was only assumed is sought: the arc and the direction of a plain folder, and an axis that no
 * metadata give. What was stated is verified. `auto_centre` seeks the axis and the direction even
 * if they were stated, and `no_auto_centre` seeks nothing.
 */
#define _POSIX_C_SOURCE 200809L

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "conebeam/findings.h"
#include "hal/base.h"
#include "hal/os/plain_locale.h"
#include "recon/base/log.h"
#include "recon/calibration/geometry_check.h"
#include "recon/checks/view_check.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/scan.h"
#include "recon/io/text/json.h"

#define DEGREES (180 / CONE_PI)
#define CALIBRATION_VERSION 1
#define SETTING_TEXT_SIZE 48

double cone_scan_binning(const cone_scan *scan, int index) {
  return scan->options->bin.value * cone_item_or(&scan->options->binning, index, 1);
}

double cone_scan_binning_across(const cone_scan *scan) {
  return cone_scan_binning(scan, scan->data.turntable.horizontal);
}

static cone_turntable_terms get_terms(const cone_scan *scan) {
  const cone_io_turntable_settings *turntable = &scan->data.turntable;
  return (cone_turntable_terms){.known = turntable->known,
                                .clockwise = turntable->clockwise,
                                .axis_offset = turntable->axis_offset,
                                .binning = cone_scan_binning_across(scan),
                                .axis_tilt = turntable->axis_tilt,
                                .arc_factor =
                                    turntable->arc_views / (double)scan->data.stack.view_count};
}

static cone_geometry_check_settings choose_treatments(const cone_scan *scan) {
  const cone_options *given = scan->options;
  const cone_io_scan *data = &scan->data;
  const int may_seek = !given->no_auto_centre.given && !scan->live;
  const int seeks_axis = given->auto_centre.given || (may_seek && !data->centre_known);
  const cone_treatment axis = seeks_axis ? CONE_SEEK : CONE_VERIFY;
  const cone_treatment direction = may_seek && data->turntable.direction_assumed ? CONE_SEEK
                                   : seeks_axis                                  ? CONE_OVERRULE
                                                                                 : CONE_VERIFY;
  return (cone_geometry_check_settings){
      .arc = given->no_checks.given                    ? CONE_TRUST
             : may_seek && data->turntable.arc_assumed ? CONE_SEEK
                                                       : CONE_VERIFY,
      .direction = given->keep_direction.given ? CONE_TRUST : direction,
      .offset = axis,
      .tilt = given->keep_tilt.given ? CONE_TRUST : axis,
      .is_moving = given->signal.given,
      .terms = get_terms(scan)};
}

/* Rounds an error up to the two decimals that are shown. */
static double shown_error(double error) {
  return ceil(100 * error) / 100;
}

/* Rounds a value likewise, so that no "-0.00" is shown. */
static double shown(double value) {
  return round(100 * value) / 100 + 0.0;
}

/* Says what a search for the axis found. The check itself has logged its doubts. */
static void describe(const cone_scan *scan, const cone_turntable_terms *terms) {
  const cone_calibration *found = &scan->calibration;
  const cone_logger *logger = &scan->host.logger;
  const int across = found->across;
  if (!found->offset_found) {
    return;
  }
  cone_log(logger, CONE_LOG_NOTICE,
           "axis: at %s %.2f +/- %.2f, %+.2f pixels from where it was given; opposite rays agree "
           "by %.0f %%",
           across ? "row" : "column", found->axis_pixel[across], shown_error(found->offset_error),
           shown(found->offset * terms->binning), 100 * found->agreement);
  if (found->tilt_found) {
    cone_log(logger, CONE_LOG_NOTICE, "tilt: %.2f +/- %.2f degrees %s from the given one",
             fabs(found->tilt) * DEGREES, shown_error(DEGREES * found->tilt_error),
             found->tilt > 0 ? "anticlockwise" : "clockwise");
  } else if (!scan->options->keep_tilt.given && scan->data.stack.detector.size[1 - across] > 1) {
    cone_notice(logger, "tilt-untold",
                "the projections do not tell the detector's tilt; the given one is kept");
  }
  if (found->direction_found && !found->reversed) {
    cone_log(logger, CONE_LOG_NOTICE,
             "direction of rotation: as given, which matches %.1f times better than the other",
             found->direction_ratio);
  }
}

/* The setting `first_angle` that goes with the other direction. Calibration reverses the angles
 * about the orbit's first ray, and the settings reverse them about the turntable's angle 0, on -y.
 */
static cone_status get_reversed_first_angle(const cone_io_scan *data, double *angle,
                                            cone_error *error) {
  cone_orbit orbit;
  CONE_TRY(cone_geometry_get_orbit(data->geometry, &data->stack.detector, &orbit, error));
  const double pivot = atan2(orbit.first_ray[0], -orbit.first_ray[1]) * DEGREES;
  *angle =
      data->turntable.first_angle + remainder((data->turntable.clockwise ? -2 : 2) * pivot, 360);
  return CONE_OK;
}

/* Gives the settings that make the same geometry with no search. */
static cone_status describe_as_settings(const cone_scan *scan, const cone_geometry_check *check,
                                        const cone_turntable_terms *terms, cone_error *error) {
  const cone_calibration *found = &check->change;
  if (!terms->known || !found->offset_found) {
    return CONE_OK;
  }
  double first_angle = scan->data.turntable.first_angle;
  CONE_TRY(found->reversed ? get_reversed_first_angle(&scan->data, &first_angle, error) : CONE_OK);
  char arc[SETTING_TEXT_SIZE] = "", first[SETTING_TEXT_SIZE] = "";
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  if (check->arc_changed) {
    (void)snprintf(arc, sizeof arc, " `arc` %g",
                   shown(check->found_arc * DEGREES * terms->arc_factor));
  }
  if (shown(first_angle - scan->data.turntable.first_angle) != 0) {
    (void)snprintf(first, sizeof first, " `first_angle` %g", first_angle);
  }
  cone_hal_leave_plain_locale(locales);
  const char *other = terms->clockwise ? " `counterclockwise`" : " `clockwise`";
  cone_log(
      &scan->host.logger, CONE_LOG_NOTICE, "as settings: `axis_offset` %.2f `axis_tilt` %.2f%s%s%s",
      shown(cone_turntable_offset(terms, found->offset)),
      shown(cone_turntable_tilt(terms, found->tilt)), arc, found->reversed ? other : "", first);
  return CONE_OK;
}

/* Drift spoils the match of the views. So under `drift` these doubts are held back, and are raised
 * only if they remain once it is undone. Returns the message's bit of held_doubts, or 0. */
static int doubt_of(const char *message) {
  static const char *const codes[] = {"wrong-arc", "wrong-axis", "wrong-tilt", "view-order"};
  char code[CONE_FINDING_CODE_SIZE];
  cone_finding_code(message, code);
  int bit = 0;
  for (size_t index = 0; index < sizeof codes / sizeof *codes; ++index) {
    bit |= (strcmp(code, codes[index]) == 0) << index;
  }
  return bit;
}

static void log_before_drift(void *user, cone_log_level level, const char *message) {
  cone_scan *scan = user;
  scan->held_doubts |= doubt_of(message);
  if (!doubt_of(message)) {
    cone_log(&scan->host.logger, level, "%s", message);
  }
}

static void log_after_drift(void *user, cone_log_level level, const char *message) {
  const cone_scan *scan = user;
  if (doubt_of(message) & scan->held_doubts) {
    cone_log(&scan->host.logger, level, "%s", message);
  }
}

static cone_status run_check(cone_scan *scan, cone_geometry_check_settings settings,
                             cone_geometry_check *check, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  cone_io_stage stage = {&scan->host,
                         settings.offset == CONE_SEEK ? "finding the axis" : "checking the scan"};
  settings.pass.progress = cone_io_stage_progress(&stage);
  cone_status status = CONE_OK;
  if (cone_io_is_first(&scan->host)) {
    status = cone_check_geometry(data->geometry, &data->stack.detector, &data->stack.source,
                                 &settings, check, error);
  }
  status = settings.offset == CONE_SEEK ? status : cone_scan_excuse_check(scan, status);
  status =
      cone_io_stage_end(&stage, cone_io_share(&scan->host, status, check, sizeof *check, error));
  return status == CONE_OUT_OF_MEMORY && settings.offset == CONE_SEEK
             ? cone_io_blame("`auto_centre`", status, error)
             : status;
}

cone_status cone_scan_defer_axis(cone_scan *scan, cone_error *error) {
  (void)error;
  if (!scan->data.centre_known && !scan->options->no_auto_centre.given) {
    cone_log(&scan->host.logger, CONE_LOG_WARNING,
             "the rotation axis is not sought under `watch`; it stays as given");
  }
  return CONE_OK;
}

cone_status cone_scan_find_axis(cone_scan *scan, const cone_view_pass_settings *pass,
                                const cone_view_observer *observer, cone_error *error) {
  cone_io_scan *data = &scan->data;
  cone_geometry_check_settings settings = choose_treatments(scan);
  settings.pass = *pass;
  settings.observer = *observer;
  settings.logger =
      scan->options->drift.given ? (cone_logger){scan, log_before_drift} : scan->host.logger;
  if (scan->options->no_checks.given && settings.offset != CONE_SEEK) {
    return CONE_OK;
  }
  cone_geometry_check check = {0};
  CONE_TRY(run_check(scan, settings, &check, error));
  if (settings.offset == CONE_SEEK || check.change.reversed) {
    scan->calibration = check.change;
  }
  if (settings.offset == CONE_SEEK) {
    describe(scan, &settings.terms);
    CONE_TRY(describe_as_settings(scan, &check, &settings.terms, error));
  }
  cone_geometry *corrected;
  CONE_TRY(
      cone_geometry_check_apply(&check, data->geometry, &data->stack.detector, &corrected, error));
  if (corrected) {
    cone_geometry_destroy(data->geometry);
    data->geometry = corrected;
  }
  return CONE_OK;
}

cone_status cone_scan_verify_again(cone_scan *scan, cone_error *error) {
  const cone_geometry_check_settings settings = {
      .pass = cone_pass_settings_of(&scan->settings),
      .logger = {scan, log_after_drift},
      .arc = CONE_VERIFY,
      .direction = CONE_TRUST,
      .offset = CONE_VERIFY,
      .tilt = scan->options->keep_tilt.given ? CONE_TRUST : CONE_VERIFY};
  cone_geometry_check check = {0};
  const int is_trusted = cone_io_least(&scan->host, !scan->held_doubts) != 0;
  return is_trusted ? CONE_OK : run_check(scan, settings, &check, error);
}

json_t *cone_scan_report_calibration(const cone_scan *scan) {
  const cone_calibration *found = cone_scan_calibration(scan);
  if (!found) {
    return json_null();
  }
  return json_pack("{s:{s:b, s:f, s:o}, s:{s:b, s:f, s:o}, s:{s:b, s:b, s:o}, s:f, s:[o, o]}", //
                   "offset", "found", found->offset_found, "pixels", found->offset, "error",
                   cone_json_real(found->offset_error), //
                   "tilt", "found", found->tilt_found, "degrees_clockwise",
                   0 - found->tilt * DEGREES, "error",
                   cone_json_real(found->tilt_error * DEGREES), //
                   "direction", "found", found->direction_found, "reversed", found->reversed,
                   "ratio", cone_json_real(found->direction_ratio), //
                   "agreement", found->agreement, "axis_pixel",
                   cone_json_real(found->axis_pixel[0]), cone_json_real(found->axis_pixel[1]));
}

cone_status cone_scan_describe_calibration(const cone_scan *scan, char **json, cone_error *error) {
  if (!scan || !json) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the scan or the place for text is NULL");
  }
  return cone_json_dump(json_pack("{s:i, s:o, s:O}", "version", CALIBRATION_VERSION, "calibration",
                                  cone_scan_report_calibration(scan), "findings",
                                  scan->host.findings),
                        CONE_JSON_TO_PRINT, json, error);
}
