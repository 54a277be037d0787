/* The steps that estimate corrections and weights from the views. */
#include <math.h>
#include <string.h>

#include "conebeam/rings.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/log.h"
#include "recon/calibration/rings/ring_estimate.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/open_beams.h"
#include "recon/io/scan/half_fan_test.h"
#include "recon/io/scan/methods/free_orbit.h"
#include "recon/io/scan/scan.h"
#include "recon/io/text/json.h"

cone_status cone_scan_estimate_open_beams(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  cone_io_scan *data = &scan->data;
  if (!given->i0.given || given->i0.value > 0 || given->nolineint.given) {
    return CONE_OK;
  }
  const int64_t bytes = data->stack.view_count * (int64_t)sizeof(double);
  double *levels = cone_hal_allocate_zeros(&data->allocator, bytes, error);
  if (!levels) {
    return CONE_OUT_OF_MEMORY;
  }
  data->corrections.open_beams = levels;
  const cone_status status =
      cone_io_is_first(&scan->host)
          ? cone_io_estimate_open_beams(&data->stack, &data->corrections, scan->settings.threads,
                                        scan->settings.host_memory, levels, error)
          : CONE_OK;
  return cone_io_blame("`i0` 0", cone_io_share(&scan->host, status, levels, bytes, error), error);
}

/* The map is too large to print or to type back, so the report has its size. */
static cone_status keep_ring_figures(cone_scan *scan, const uint8_t *erratic, int64_t pixels,
                                     cone_error *error) {
  const float *rings = scan->data.corrections.rings;
  double squares = 0;
  json_int_t count = 0;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    squares += rings[pixel] * rings[pixel];
    count += erratic[pixel];
  }
  const double rms = sqrt(squares / (double)pixels);
  const int window = (int)scan->options->ring_window.value;
  cone_log(&scan->host.logger, CONE_LOG_INFO,
           "rings: the map's root mean square is %.3g, with `ring_window` %d", rms, window);
  json_t *figures = json_pack("{s:i, s:o, s:I}", "window", window, "rms", cone_json_real(rms),
                              "erratic_pixels", count);
  return cone_scan_keep_estimate(scan, "rings", figures, error);
}

/* Adds the erratic pixels to the scan's defects, and takes the image. */
static void add_defects(cone_scan *scan, uint8_t *erratic, int64_t pixels) {
  cone_io_scan *data = &scan->data;
  const uint8_t *defects = data->corrections.defects;
  long long count = 0;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    count += erratic[pixel];
    erratic[pixel] |= defects && defects[pixel];
  }
  if (count) {
    cone_notice(&scan->host.logger, "erratic-pixels",
                "%lld of the detector's pixels are dead, erratic or not linear, and are "
                "interpolated in all views",
                count);
    data->corrections.defects = erratic;
  }
  cone_hal_release(&data->allocator, count ? (void *)defects : erratic);
}

static cone_ring_settings ring_settings_of(const cone_scan *scan) {
  cone_ring_settings settings;
  cone_default_ring_settings(&settings);
  settings.corrections = &scan->data.corrections;
  settings.window = (int32_t)scan->options->ring_window.value;
  settings.threads = scan->settings.threads;
  settings.host_memory = scan->settings.host_memory;
  settings.allocator = scan->data.allocator;
  return settings;
}

void cone_scan_share_rings(cone_scan *scan, cone_view_pass_settings *pass,
                           cone_view_observer *observer) {
  enum { LEAST_LEFT = 512 << 20 }; /* which holds the largest pyramid */

  const cone_io_scan *data = &scan->data;
  cone_shared_rings *shared = &scan->shared_rings;
  /* The checks see the views after the polynomial, and the ring map needs them before it. */
  if (!scan->options->rings.given || scan->live || !cone_io_is_first(&scan->host) ||
      data->corrections.polynomial_terms || (pass->host_memory && pass->host_memory < LEAST_LEFT)) {
    return;
  }
  cone_ring_settings settings = ring_settings_of(scan);
  settings.host_memory = cone_divide_up(pass->host_memory, 4);
  if (cone_ring_estimate_open(data->geometry, &data->stack.detector, &data->stack.source, &settings,
                              &shared->sums, NULL) != CONE_OK) {
    cone_scan_drop_shared_rings(scan);
    return;
  }
  memcpy(&shared->corrections, &data->corrections, sizeof shared->corrections);
  shared->source = data->stack.source.user;
  pass->host_memory -= pass->host_memory ? cone_ring_estimate_bytes(shared->sums) : 0;
  observer->of_all = cone_ring_estimate_observer(shared->sums);
}

void cone_scan_drop_shared_rings(cone_scan *scan) {
  cone_ring_estimate_close(scan->shared_rings.sums);
  scan->shared_rings.sums = NULL;
}

/* The sums are of no use if views have been left out since, or are now corrected otherwise. */
static void drop_stale_sums(cone_scan *scan) {
  const cone_shared_rings *shared = &scan->shared_rings;
  const unsigned char *then = (const void *)&shared->corrections;
  if (shared->sums &&
      (!cone_ring_estimate_is_fed(shared->sums) || shared->source != scan->data.stack.source.user ||
       memcmp(then, (const void *)&scan->data.corrections, sizeof shared->corrections) != 0)) {
    cone_scan_drop_shared_rings(scan);
  }
}

cone_status cone_scan_map_rings(cone_scan *scan, cone_error *error) {
  cone_io_scan *data = &scan->data;
  if (!scan->options->rings.given) {
    return CONE_OK;
  }
  drop_stale_sums(scan);
  const cone_detector *detector = &data->stack.detector;
  const int64_t pixels = detector->size[0] * detector->size[1],
                bytes = pixels * (int64_t)sizeof(float);
  float *rings = cone_hal_allocate_zeros(&data->allocator, bytes, error);
  if (!rings) {
    return CONE_OUT_OF_MEMORY;
  }
  data->corrections.rings = rings;
  uint8_t *erratic = cone_hal_allocate_zeros(&data->allocator, pixels, error);
  if (!erratic) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_io_stage stage = {&scan->host, "mapping rings"};
  cone_ring_settings settings = ring_settings_of(scan);
  settings.erratic = erratic;
  settings.progress = cone_io_stage_progress(&stage);
  cone_status status = CONE_OK;
  if (scan->shared_rings.sums) {
    status =
        cone_ring_estimate_map(scan->shared_rings.sums, data->geometry, &settings, rings, error);
    cone_scan_drop_shared_rings(scan);
  } else if (cone_io_is_first(&scan->host)) {
    status =
        cone_estimate_rings(data->geometry, detector, &data->stack.source, &settings, rings, error);
  }
  status = cone_io_stage_end(&stage, cone_io_share(&scan->host, status, rings, bytes, error));
  if (status == CONE_OK) {
    status = cone_io_share(&scan->host, status, erratic, pixels, error);
  }
  if (status == CONE_OK && (status = keep_ring_figures(scan, erratic, pixels, error)) == CONE_OK) {
    add_defects(scan, erratic, pixels);
  } else {
    cone_hal_release(&data->allocator, erratic);
  }
  return status == CONE_OUT_OF_MEMORY ? cone_io_blame("`rings`", status, error) : status;
}

/* Files with RTK's geometry get rtkfdk's choice, which goes by the offset alone. */
cone_status cone_scan_choose_weights(cone_scan *scan, cone_error *error) {
  if (scan->live || strcmp(scan->data.format, "RTK") == 0 || cone_scan_has_free_orbit(scan)) {
    return CONE_OK;
  }
  const int is_shifted = scan->options->drift.given || scan->options->shifts.given;
  CONE_TRY(
      cone_io_half_fan_is_needless(&scan->data, is_shifted, &scan->half_fan_is_needless, error));
  if (scan->half_fan_is_needless) {
    cone_log(&scan->host.logger, CONE_LOG_INFO,
             "the object stays within the detector, so half-fan weights are not used");
  }
  return CONE_OK;
}
