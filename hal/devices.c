/* The list of back ends, and the public calls that describe devices. */
#include "conebeam/device.h"
#include "hal/base.h"
#include "hal/hal.h"
#include "hal/os/memory.h"

static const hal_backend *const backends[] = {&cone_hal_cpu, &cone_hal_cuda};

const hal_backend *cone_hal_backend(cone_hardware hardware) {
  for (size_t k = 0; k < sizeof backends / sizeof(const hal_backend *); ++k) {
    if (backends[k]->hardware == hardware) {
      return backends[k];
    }
  }
  return NULL;
}

cone_status cone_device_count(int32_t *count, cone_error *error) {
  if (!count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the device count is NULL");
  }
  *count = 0;
  return cone_hal_cuda.devices->count(count, error);
}

cone_status cone_device_get_info_sized(int32_t index, cone_device_info *info, size_t size,
                                       cone_error *error) {
  if (!info) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the device info is NULL");
  }
  cone_device_info found;
  CONE_TRY(cone_hal_cuda.devices->describe(index, &found, error));
  cone_hal_copy_out(info, size, &found, sizeof found);
  return CONE_OK;
}

cone_status cone_device_check(int32_t index, int32_t *chosen, cone_error *error) {
  return cone_hal_cuda.devices->check(index, chosen, error);
}
