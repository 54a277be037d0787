/* The step that finds the rotation axis, its tilt and the direction of rotation. */
#include <math.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/scan.h"
#include "recon/io/text/json.h"

#define DEGREES (180 / CONE_PI)
#define CALIBRATION_VERSION 1

static void describe_direction(const cone_scan *scan) {
  const cone_calibration *found = &scan->calibration;
  const cone_logger *logger = &scan->host.logger;
  if (found->reversed) {
    cone_log(logger, CONE_LOG_WARNING,
             "the scan turns the other way than was given, and is taken that way: opposite rays "
             "match %.1f times better (`keep_direction` prevents this)",
             found->direction_ratio);
  } else if (found->direction_found) {
    cone_log(logger, CONE_LOG_NOTICE,
             "direction of rotation: as given, which matches %.1f times better than the other",
             found->direction_ratio);
  } else if (!scan->options->keep_direction.given &&
             cone_geometry_beam(scan->data.geometry) == CONE_BEAM_CONE) {
    cone_log(logger, CONE_LOG_WARNING,
             "the projections do not tell the direction of rotation; the given one is kept, and "
             "the volume is mirrored if that is wrong");
  }
}

static void describe(const cone_scan *scan) {
  static const char *const index_names[] = {"column", "row"};
  const cone_calibration *found = &scan->calibration;
  const cone_logger *logger = &scan->host.logger;
  const int across = found->across;
  if (!found->offset_found) {
    cone_log(logger, CONE_LOG_WARNING,
             "the projections do not tell where the rotation axis is (opposite rays agree by "
             "%.0f %%); the given geometry is kept",
             100 * found->agreement);
    return;
  }
  cone_log(
      logger, CONE_LOG_NOTICE,
      "axis: at %s %.2f +/- %.2f, %+.2f pixels from where it was given; opposite rays agree by "
      "%.0f %%",
      index_names[across], found->axis_pixel[across], ceil(100 * found->offset_error) / 100,
      round(100 * found->offset) / 100 + 0.0, 100 * found->agreement);
  if (found->tilt_found) {
    cone_log(logger, CONE_LOG_NOTICE, "tilt: %.2f +/- %.2f degrees %s from the given one",
             fabs(found->tilt) * DEGREES, ceil(100 * DEGREES * found->tilt_error) / 100,
             found->tilt > 0 ? "anticlockwise" : "clockwise");
  } else if (!scan->options->keep_tilt.given && scan->data.stack.detector.size[1 - across] > 1) {
    cone_log(logger, CONE_LOG_WARNING,
             "the projections do not tell the detector's tilt; the given one is kept");
  }
  describe_direction(scan);
}

static cone_status calibrate(cone_scan *scan, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  cone_io_stage stage = {&scan->host, "finding the axis"};
  cone_calibration_settings settings;
  cone_default_calibration_settings(&settings);
  settings.corrections = &data->corrections;
  settings.find_tilt = !scan->options->keep_tilt.given;
  settings.find_direction = !scan->options->keep_direction.given;
  settings.threads = scan->settings.threads;
  settings.host_memory = scan->settings.host_memory;
  settings.allocator = data->allocator;
  settings.progress = cone_io_stage_progress(&stage);
  cone_calibration *found = &scan->calibration;
  *found = (cone_calibration){.struct_size = sizeof *found};
  cone_status status = CONE_OK;
  if (cone_io_is_first(&scan->host)) {
    status = cone_calibrate(data->geometry, &data->stack.detector, &data->stack.source, &settings,
                            found, error);
  }
  status = cone_io_share(&scan->host, status, found, sizeof *found, error);
  cone_io_stage_end(&stage, status);
  return status == CONE_OUT_OF_MEMORY ? cone_io_blame("`auto_centre`", status, error) : status;
}

cone_status cone_scan_find_axis(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  cone_io_scan *data = &scan->data;
  if (!given->auto_centre.given && (data->centre_known || given->no_auto_centre.given)) {
    return CONE_OK;
  }
  if (scan->live) {
    cone_log(&scan->host.logger, CONE_LOG_WARNING,
             "the rotation axis is not sought under `watch`; it stays as given");
    return CONE_OK;
  }
  CONE_TRY(calibrate(scan, error));
  describe(scan);
  if (scan->calibration.offset_found) {
    cone_geometry *corrected;
    CONE_TRY(cone_calibration_apply(&scan->calibration, data->geometry, &data->stack.detector,
                                    &corrected, error));
    cone_geometry_destroy(data->geometry);
    data->geometry = corrected;
  }
  return CONE_OK;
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
