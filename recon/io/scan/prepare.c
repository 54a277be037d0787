/* The order in which a scan is opened and prepared. A new correction is a step here.
 *
 * Opening reads metadata, flats and a few views, which is enough to describe the scan and to refuse
 * a wrong request. Preparing reads many views. Its estimates each see the corrections of the steps
 * before them. Of several ranks, only the first reads views for an estimate.
 */
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/corrections/view_steps.h"
#include "recon/io/motion/steps.h"
#include "recon/io/scan/parts/parts.h"

enum { READING_SHARE = 4 }; /* reading gets at most this part of the memory budget */

static cone_status take_steps(cone_scan *scan, int is_preparing, cone_error *error) {
  if (!is_preparing) {
    CONE_TRY(cone_scan_open_views(scan, error));
    /* An old output among the projections would otherwise be reported as surplus views. */
    CONE_TRY(cone_scan_protect_inputs(scan, error));
    /* Flats come before cropping and binning, which then act on them too. */
    CONE_TRY(cone_scan_load_flats(scan, error));
    CONE_TRY(cone_scan_place_pixels(scan, error));
    CONE_TRY(cone_scan_mirror(scan, error));
    CONE_TRY(cone_scan_set_levels(scan, error));
    CONE_TRY(cone_scan_resample(scan, error));
    CONE_TRY(cone_scan_remove_scatter(scan, error));
    CONE_TRY(cone_scan_correct_line_integrals(scan, error));
    CONE_TRY(cone_scan_bin(scan, error));
    CONE_TRY(cone_scan_check_view_count(scan, error));
    CONE_TRY(cone_scan_load_motion(scan, error));
    CONE_TRY(cone_scan_skip_views(scan, error));
    CONE_TRY(cone_scan_cache_views(scan, error));
    CONE_TRY(cone_scan_shape_orbit(scan, error));
    CONE_TRY(cone_scan_note_source_levels(scan, error));
    CONE_TRY(cone_scan_open_parts(scan, error));
    CONE_TRY(cone_scan_stamp_inputs(scan, error));
    return scan->whole ? CONE_OK : cone_scan_cover_field(scan, error);
  }
  CONE_TRY(cone_scan_load_shifts(scan, error));
  CONE_TRY(cone_scan_estimate_open_beams(scan, error));
  CONE_TRY(cone_scan_normalise(scan, error));
  /* The checks find the axis too. They come before the rings, whose map takes away some of the
   * detail that shows it. Under `watch` they wait for the last view, in cone_scan_confirm. */
  CONE_TRY(scan->live ? cone_scan_defer_axis(scan, error) : cone_scan_check_views(scan, error));
  CONE_TRY(cone_scan_map_rings(scan, error));
  CONE_TRY(cone_scan_choose_weights(scan, error));
  CONE_TRY(cone_scan_retrieve_phase(scan, error));
  /* These reconstruct the scan. Drift blurs the edges that the other two go by. */
  CONE_TRY(cone_scan_correct_drift(scan, error));
  CONE_TRY(cone_scan_estimate_hardening(scan, error));
  CONE_TRY(cone_scan_reduce_metal(scan, error));
  CONE_TRY(cone_scan_fit_padding(scan, error));
  CONE_TRY(cone_scan_prepare_parts(scan, error));
  CONE_TRY(scan->whole ? CONE_OK : cone_scan_follow_field(scan, error));
  return cone_scan_heed_strict(scan, error);
}

/* The estimates do not know what a read holds for itself, such as a view before it is binned, nor
 * what the scan holds. So they get fewer threads and less memory. */
static void leave_room_for_reading(cone_scan *scan) {
  cone_fdk_settings *settings = &scan->settings;
  const int64_t budget = settings->host_memory, each = cone_max(scan->data.stack.read_memory, 1);
  if (budget > 0) {
    const int64_t threads = settings->threads > 0 ? settings->threads : cone_hal_processors();
    const int64_t room = budget / READING_SHARE + CONE_IO_ALLOWANCE / 2;
    settings->threads = (int32_t)cone_max(cone_min(room / each, threads), 1);
    const int64_t held = settings->threads * each + cone_io_scan_bytes(&scan->data);
    settings->host_memory = cone_max(budget - cone_max(held - CONE_IO_ALLOWANCE, 0), 1);
  }
}

static cone_status advance(cone_scan *scan, int is_preparing, cone_error *error) {
  const double start = cone_hal_now();
  cone_scan_set_filter(scan);
  if (is_preparing) {
    leave_room_for_reading(scan);
  }
  cone_status status = take_steps(scan, is_preparing, error);
  cone_scan_drop_shared_rings(scan);
  if (!scan->host.failure_is_agreed) {
    status = cone_io_agree(&scan->host, status, error);
  }
  cone_scan_set_filter(scan);
  scan->seconds += cone_hal_now() - start;
  scan->state = status != CONE_OK ? CONE_SCAN_FAILED
                : is_preparing    ? CONE_SCAN_PREPARED
                                  : CONE_SCAN_OPEN;
  return status;
}

cone_status cone_scan_start(cone_scan *scan, cone_error *error) {
  cone_scan_drop(scan);
  return advance(scan, 0, error);
}

cone_status cone_scan_prepare(cone_scan *scan, cone_error *error) {
  if (!scan || scan->state == CONE_SCAN_FAILED) {
    return cone_error_set(error, scan ? CONE_INVALID_STATE : CONE_INVALID_ARGUMENT,
                          "the scan is NULL, or has failed before");
  }
  return scan->state == CONE_SCAN_OPEN ? advance(scan, 1, error) : CONE_OK;
}
