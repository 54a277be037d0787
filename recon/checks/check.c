/* The public check: that of a filter's plan, then those of the geometry and of the content. */
#include "conebeam/check.h"

#include "conebeam/fdk.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/calibration/geometry_check.h"
#include "recon/checks/view_check.h"
#include "recon/fdk/settings.h"

typedef struct counting_log {
  cone_logger host;
  int64_t warnings;
} counting_log;

static void count_line(void *user, cone_log_level level, const char *message) {
  counting_log *log = user;
  log->warnings += level == CONE_LOG_WARNING;
  if (log->host.write && level != CONE_LOG_INFO) {
    log->host.write(log->host.user, level, message);
  }
}

/* A filter warns of the orbit and of its coverage, whatever its grid. */
static cone_status check_orbit(const cone_geometry *geometry, const cone_detector *detector,
                               cone_fdk_settings settings, cone_error *error) {
  cone_orbit orbit;
  CONE_TRY(cone_geometry_get_orbit(geometry, detector, &orbit, error));
  cone_grid voxel = cone_grid_centred(1, 1, 1, orbit.pixel_size);
  for (int axis = 0; axis < 3; ++axis) {
    voxel.origin[axis] = orbit.field_centre[axis];
  }
  settings.hardware = CONE_HARDWARE_CPU;
  settings.device = CONE_DEVICE_AUTO;
  settings.kernel = NULL;
  cone_fdk_report plan;
  return cone_fdk_plan(geometry, detector, &voxel, &settings, &plan, error);
}

static cone_status check_views(cone_view_check *views, const cone_geometry *geometry,
                               const cone_detector *detector, const cone_source *source,
                               const cone_fdk_settings *settings, cone_error *error) {
  CONE_TRY(cone_view_check_open(views, geometry, detector, source, settings, error));
  cone_geometry_check_settings of_geometry = {.logger = settings->logger};
  cone_view_check_lend(views, &of_geometry.pass, &of_geometry.observer);
  cone_geometry_check verdicts;
  CONE_TRY(cone_check_geometry(geometry, detector, source, &of_geometry, &verdicts, error));
  CONE_TRY(cone_view_check_finish(views, geometry, &settings->logger, error));
  cone_warn_of_faults(views->faults, NULL, views->view_count, 0, &settings->logger);
  return CONE_OK;
}

cone_status cone_check_scan(const cone_geometry *geometry, const cone_detector *detector,
                            const cone_source *source, const cone_fdk_settings *settings,
                            cone_check_result *result, cone_error *error) {
  cone_check_result found = {0};
  if (result) {
    CONE_TRY(cone_hal_copy_in(&found, sizeof found, result,
                              CONE_SIZE_THROUGH(cone_check_result, warnings), "cone_check_result",
                              error));
  }
  cone_fdk_settings taken;
  CONE_TRY(cone_settings_take(settings, &taken, error));
  counting_log log = {taken.logger, 0};
  taken.logger = (cone_logger){&log, count_line};
  CONE_TRY(check_orbit(geometry, detector, taken, error));
  cone_view_check views;
  const cone_status status = check_views(&views, geometry, detector, source, &taken, error);
  if (status == CONE_OK && result) {
    result->warnings = log.warnings;
    result->faulty_views = 0;
    for (int64_t view = 0; view < views.view_count; ++view) {
      result->faulty_views += views.faults[view] != CONE_VIEW_SOUND;
      if (found.view_faults) {
        found.view_faults[view] = views.faults[view] & ~CONE_VIEW_IS_VOID;
      }
    }
  }
  cone_view_check_close(&views);
  return status;
}
