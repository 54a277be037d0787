#include "recon/io/host/open_devices.h"

#include "hal/base.h"

void cone_open_devices_add(cone_open_devices *devices, int32_t device) {
  enum { SIZE = 8, DISTANCE = 100 };

  for (int index = 0; index < devices->count; index++) {
    if (devices->indices[index] == device) {
      return;
    }
  }
  const cone_view_parameters view = {.source_to_isocentre = DISTANCE,
                                     .source_to_detector = DISTANCE};
  cone_geometry *geometry;
  if (device < 0 || devices->count == CONE_MAX_WORKERS ||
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
  devices->indices[devices->count] = device;
  cone_fdk_create(geometry, &detector, &grid, &settings, &devices->filters[devices->count++], NULL);
  cone_geometry_destroy(geometry);
}

void cone_open_devices_close(cone_open_devices *devices) {
  while (devices->count > 0) {
    cone_fdk_destroy(devices->filters[--devices->count]);
  }
}
