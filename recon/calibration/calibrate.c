#include "conebeam/calibration.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/calibration/geometry_check.h"

static const cone_calibration_settings defaults = {
    .struct_size = sizeof defaults, .find_tilt = 1, .find_direction = 1};

void cone_default_calibration_settings_sized(cone_calibration_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, &defaults, sizeof defaults);
    settings->struct_size = size;
  }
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
  const cone_geometry_check_settings sought = {
      .pass = {settings->corrections, settings->threads, settings->host_memory, settings->allocator,
               settings->progress},
      .arc = CONE_TRUST,
      .direction = settings->find_direction ? CONE_SEEK : CONE_TRUST,
      .offset = CONE_SEEK,
      .tilt = settings->find_tilt ? CONE_SEEK : CONE_TRUST,
      .reads_least = 1};
  cone_geometry_check check;
  CONE_TRY(cone_check_geometry(geometry, detector, source, &sought, &check, error));
  check.change.struct_size = calibration->struct_size;
  cone_hal_copy_out(calibration, check.change.struct_size, &check.change, sizeof check.change);
  return CONE_OK;
}
