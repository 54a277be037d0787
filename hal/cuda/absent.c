/* Takes the place of the CUDA back end in a build without a toolkit. */
#include "conebeam/device.h"
#include "hal/base.h"
#include "hal/hal.h"
#include "hal/os/system.h"

#define REASON "conebeam was built without CUDA"

static cone_status refuse(int32_t index, cone_error *error) {
  return index == CONE_DEVICE_AUTO
             ? cone_error_set(error, CONE_NO_DEVICE, REASON)
             : cone_error_set(error, CONE_NO_DEVICE, "cannot use CUDA device %d: " REASON, index);
}

static cone_status get_count(int32_t *count, cone_error *error) {
  *count = 0;
  return refuse(CONE_DEVICE_AUTO, error);
}

static cone_status get_info(int32_t index, cone_device_info *info, cone_error *error) {
  (void)info;
  return refuse(index, error);
}

static cone_status check(int32_t index, int32_t *chosen, cone_error *error) {
  (void)chosen;
  CONE_TRY(cone_hal_named_device(index, &index, error));
  return refuse(index, error);
}

static cone_status open_device(const hal_options *options, hal_device **device, cone_error *error) {
  *device = NULL;
  return check(options->index, NULL, error);
}

static int is_present(void) {
  return cone_hal_has_nvidia_card("");
}

static const hal_device_list devices = {get_count, get_info, check, is_present};

const hal_backend cone_hal_cuda = {.hardware = CONE_HARDWARE_CUDA,
                                   .memory = CONE_MEMORY_CUDA,
                                   .devices = &devices,
                                   .open = open_device};
