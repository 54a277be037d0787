/* Starting CUDA takes a good part of a second, so a thread does it while the scan is read. */
#include "conebeam/device.h"
#include "hal/base.h"
#include "recon/io/scan/scan.h"

static cone_status open_devices(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)index, (void)worker, (void)error;
  cone_early_start *start = user;
  for (int k = 0; k < cone_max(start->named.count, 1); k++) {
    int32_t device;
    if (cone_device_check((int32_t)cone_item_or(&start->named, k, CONE_DEVICE_AUTO), &device,
                          NULL) == CONE_OK) {
      cone_open_devices_add(&start->devices, device);
    }
  }
  return CONE_OK;
}

/* Ranks choose their devices later, and a live scan may wait for hours. */
void cone_scan_start_devices(cone_scan *scan) {
  cone_early_start *start = &scan->early_start;
  const cone_options *given = scan->options;
  const cone_hardware hardware = (cone_hardware)given->hardware.value;
  if (!start->thread && (hardware == CONE_HARDWARE_AUTO || hardware == CONE_HARDWARE_CUDA) &&
      scan->host.ranks.count == 1 && !given->watch.given &&
      cone_hal_pool_create(1, NULL, &start->thread, NULL) == CONE_OK) {
    start->named = given->device;
    cone_hal_pool_start(start->thread, 1, 1, open_devices, start);
  }
}

cone_open_devices *cone_scan_wait_for_devices(cone_scan *scan) {
  cone_early_start *start = &scan->early_start;
  if (start->thread) {
    cone_hal_pool_finish(start->thread, NULL);
    cone_hal_pool_destroy(start->thread);
    start->thread = NULL;
  }
  return &start->devices;
}
