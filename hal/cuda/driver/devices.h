/* Describing and ranking devices, all without a context. */
#ifndef HAL_CUDA_DRIVER_DEVICES_H
#define HAL_CUDA_DRIVER_DEVICES_H

#include <stdint.h>

#include "conebeam/device.h"
#include "hal/cuda/driver/driver.h"
#include "hal/hal.h"

/* Tries a suitable device. A failure leaves nothing behind. */
typedef cone_status (*hal_cuda_attempt)(const hal_cuda_driver *driver, const cone_device_info *info,
                                        int named, void *user, cone_error *error);

/* Calls `attempt` for the device that `index` or CUDA_DEVICE names. If they name none, calls it for
 * each suitable device, the best first, until it succeeds. */
cone_status cone_hal_cuda_choose(int32_t index, hal_cuda_attempt attempt, void *user,
                                 cone_error *error);

extern const hal_device_list cone_hal_cuda_devices;

#endif
