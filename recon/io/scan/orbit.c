/* The step that bends the detector and makes a turntable's orbit a helix. A helix whose feed
 * nothing states gets the one that its views show. */
#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/calibration/shared_rays.h"
#include "recon/checks/view_check.h"
#include "recon/geometry/orbits/cylinder.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/scan/scan.h"

/* A feed counts as none if it is less than this many times its error. */
#define LEAST_ERRORS 3

enum { FEED_DIGITS = 5 };

static cone_status bend_detector(cone_scan *scan, cone_error *error) {
  if (!scan->options->detector_radius.given) {
    return CONE_OK;
  }
  if (scan->data.turntable.horizontal) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "`detector_radius` bends the images' rows, so the rotation axis must be "
                          "vertical in them");
  }
  return cone_geometry_set_radius(scan->data.geometry, scan->options->detector_radius.value, error);
}

static cone_status match_rays(cone_scan *scan, cone_io_stage *stage, cone_feed_fit *fit,
                              cone_error *error) {
  const cone_io_scan *data = &scan->data;
  cone_scan_set_filter(scan);
  cone_view_pass_settings settings = cone_pass_settings_of(&scan->settings);
  settings.progress = cone_io_stage_progress(stage);
  cone_view_pass pass;
  cone_axis_fit axis;
  cone_status status = cone_view_pass_open(&pass, data->geometry, &data->stack.detector,
                                           &data->stack.source, &settings, error);
  if (status == CONE_OK) {
    status = cone_match_shared_rays(&pass, !scan->options->keep_direction.given, &axis, fit, error);
  }
  cone_view_pass_close(&pass);
  return status;
}

/* `sense` turns a feed along the orbit's axis into the rise of the object, and back. */
static cone_status measure_rise(cone_scan *scan, double sense, double *rise, cone_error *error) {
  if (scan->live) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the feed of a helical scan cannot be measured under `watch`; give the "
                          "object's rise in a turn as `helix`");
  }
  cone_io_stage stage = {&scan->host, "measuring the helix"};
  cone_feed_fit fit = {0};
  const cone_status status =
      cone_io_is_first(&scan->host) ? match_rays(scan, &stage, &fit, error) : CONE_OK;
  CONE_TRY(cone_io_stage_end(&stage, cone_io_share(&scan->host, status, &fit, sizeof fit, error)));
  if (!fit.is_found || fabs(fit.feed) < LEAST_ERRORS * fit.error) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the scan is said to be helical, but its views %s; give the object's "
                          "rise in a turn as `helix`, which is 0 for a circle",
                          scan->folder, fit.is_found ? "show no feed" : "do not settle the feed");
  }
  *rise = sense * fit.feed;
  cone_log(&scan->host.logger, CONE_LOG_NOTICE,
           "helix: the object rises by %.4g +/- %.2g mm in a turn", *rise, fit.error);
  return cone_scan_tell_numbers(scan, "helix", rise, 1, FEED_DIGITS, error);
}

static cone_status check_turntable(const cone_scan *scan, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  const char *fault = !data->turntable.known
                          ? "the geometry places every view, so `helix` does not apply"
                      : cone_geometry_beam(data->geometry) != CONE_BEAM_CONE
                          ? "a helical scan in a parallel beam is not supported"
                      : data->turntable.arc_assumed
                          ? "a helical scan needs `arc`, which may be several turns, or `angles`"
                          : NULL;
  return fault ? cone_error_set(error, CONE_INVALID_ARGUMENT, "%s", fault) : CONE_OK;
}

cone_status cone_scan_shape_orbit(cone_scan *scan, cone_error *error) {
  cone_io_scan *data = &scan->data;
  const cone_setting *helix = &scan->options->helix;
  CONE_TRY(bend_detector(scan, error));
  const int is_measured = helix->given ? helix->is_auto : data->is_helical && data->turntable.known;
  double rise = helix->is_auto ? 0 : helix->value;
  if (!is_measured && rise == 0) {
    return CONE_OK;
  }
  CONE_TRY(check_turntable(scan, error));
  cone_detector_pose setup;
  CONE_TRY(cone_detector_pose_find(data->geometry, &data->stack.detector, &data->allocator, &setup,
                                   error));
  /* A turntable's world has z up, and in it the source sinks as the object rises. */
  const double sense = setup.frame.z.z > 0 ? -1 : 1;
  CONE_TRY(is_measured ? measure_rise(scan, sense, &rise, error) : CONE_OK);
  cone_detector_pose_add_feed(&setup, sense * rise, data->geometry);
  return CONE_OK;
}
