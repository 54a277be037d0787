#include "recon/job/open_devices.h"

#include "conebeam/fdk.h"
#include "hal/base.h"
#include "tools/cli/run_flags.h"

/* A device stays open for as long as it has a filter, however small. */
static struct {
  int32_t device;
  cone_fdk *filter;
} keepers[CLI_MAX_DEVICES];

static int keeper_count;

void cli_keep_device_warm(int32_t device) {
  enum { SIZE = 8, DISTANCE = 100 };

  for (int index = 0; index < keeper_count; index++) {
    if (keepers[index].device == device) {
      return;
    }
  }
  const cone_view_parameters view = {.source_to_isocentre = DISTANCE,
                                     .source_to_detector = DISTANCE};
  cone_geometry *geometry;
  if (device < 0 || keeper_count == CLI_MAX_DEVICES ||
      cone_geometry_circular(&view, SIZE, 2 * CONE_PI, &geometry, NULL) != CONE_OK) {
    return;
  }
  const cone_detector detector = cone_detector_centred(SIZE, SIZE, 1, 1);
  const cone_grid grid = cone_grid_centred(1, 1, 1, 1);
  cone_fdk_settings settings;
  cone_fdk_default_settings(&settings);
  settings.hardware = CONE_HARDWARE_CUDA;
  settings.device = device;
  settings.threads = 1;
  keepers[keeper_count].device = device;
  cone_fdk_create(geometry, &detector, &grid, &settings, &keepers[keeper_count++].filter, NULL);
  cone_geometry_destroy(geometry);
}

void cli_let_devices_cool(void) {
  while (keeper_count > 0) {
    cone_fdk_destroy(keepers[--keeper_count].filter);
  }
}
