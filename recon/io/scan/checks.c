/* The step in which a scan checks itself. One read of the views serves the search for the axis, the
 * check of the geometry, the check of the content and the ring map. Views that hold nothing are
 * then left out. */
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/checks/view_check.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/methods/free_orbit.h"
#include "recon/io/scan/methods/projections.h"

cone_status cone_scan_excuse_check(cone_scan *scan, cone_status status) {
  if (status != CONE_OUT_OF_MEMORY || !scan->settings.host_memory) {
    return status;
  }
  scan->is_unchecked = 1;
  return CONE_OK;
}

static cone_status check(cone_scan *scan, cone_view_check *views, uint8_t *faults,
                         cone_error *error) {
  const cone_io_scan *data = &scan->data;
  const int64_t count = data->stack.view_count;
  cone_io_stage stage = {&scan->host, "checking the scan"};
  cone_fdk_settings settings = scan->settings;
  settings.progress = cone_io_stage_progress(&stage);
  cone_view_pass_settings pass = cone_pass_settings_of(&settings);
  cone_view_observer observer = {0};
  cone_status status = CONE_OK;
  if (cone_io_is_first(&scan->host) && !scan->options->no_checks.given) {
    status = cone_view_check_open(views, data->geometry, &data->stack.detector, &data->stack.source,
                                  &settings, error);
    if (status == CONE_OK) {
      cone_view_check_lend(views, &pass, &observer);
    }
    status = cone_io_stage_end(&stage, cone_scan_excuse_check(scan, status));
  }
  CONE_TRY(cone_io_share(&scan->host, status, NULL, 0, error));
  cone_scan_share_rings(scan, &pass, &observer);
  CONE_TRY(cone_scan_find_axis(scan, &pass, &observer, error));
  if (observer.see) {
    views->mended = (scan->options->beam_hardening.given ? CONE_MENDS_HARDENING : 0) |
                    (scan->options->drift.given ? CONE_MENDS_DRIFT : 0);
    status = cone_view_check_finish(views, data->geometry, &scan->host.logger, error);
    memcpy(faults, views->faults, count);
    cone_io_stage_end(&stage, status);
  }
  return cone_io_share(&scan->host, status, faults, count, error);
}

cone_status cone_scan_check_views(cone_scan *scan, cone_error *error) {
  if (cone_scan_has_no_views(scan)) {
    return CONE_OK;
  }
  if (cone_scan_has_free_orbit(scan)) {
    return cone_scan_leave_unchecked(scan, error);
  }
  const int64_t count = scan->data.stack.view_count;
  uint8_t *faults = calloc(count, 1);
  if (!faults) {
    return cone_io_out_of_memory(error);
  }
  cone_view_check views = {0};
  cone_status status = check(scan, &views, faults, error);
  cone_view_check_close(&views);
  if (status == CONE_OK) {
    int64_t sound = 0;
    for (int64_t view = 0; view < count; ++view) {
      sound += faults[view] == CONE_VIEW_SOUND;
    }
    /* Under `watch` the volume is made by now. */
    const int drops_void = sound > 1 && !scan->live;
    cone_warn_of_faults(faults, scan->view_numbers, count, drops_void, &scan->host.logger);
    status = drops_void ? cone_scan_leave_out(scan, faults, CONE_VIEW_IS_VOID, error) : CONE_OK;
  }
  free(faults);
  return status;
}

cone_status cone_scan_heed_strict(const cone_scan *scan, cone_error *error) {
  if (scan->is_unchecked) {
    (scan->options->strict.given ? cone_warn : cone_notice)(
        &scan->host.logger, "unchecked",
        "the scan is not checked against its views, because `memory` is too small for that");
  }
  const char *first = NULL;
  const size_t count = cone_count_doubts(scan->host.findings, &first);
  return scan->options->strict.given && count > 0
             ? cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "`strict`: stopped by %zu finding%s: %s", count,
                              count > 1 ? "s, of which the first is" : "", first)
             : CONE_OK;
}
