/* The CPU as a device, and the stages that its table points to. hal/hal.h says what each does. */
#ifndef HAL_CPU_DEVICE_H
#define HAL_CPU_DEVICE_H

#include <stdint.h>

#include "hal/hal.h"
#include "hal/os/pool.h"

typedef struct cpu_device {
  hal_device base;
  hal_pool *pool;
} cpu_device;

/* Fails with CONE_CANCELLED if the run has been cancelled. */
cone_status cone_hal_cpu_poll(const cpu_device *device, cone_error *error);

hal_needs cone_hal_cpu_filter_needs(const hal_device *device, const hal_filter_setup *setup);
cone_status cone_hal_cpu_filter_create(hal_device *device, const hal_filter_setup *setup,
                                       hal_filter **filter, cone_error *error);
void cone_hal_cpu_filter_destroy(hal_filter *filter);
cone_status cone_hal_cpu_filter(hal_filter *filter, const hal_batch *batch, const hal_raw *raw,
                                hal_projector *projector, float *plain, cone_error *error);

cone_status cone_hal_cpu_advise(const hal_device *device, const hal_projector_setup *setup,
                                hal_advice *advice, cone_error *error);
hal_needs cone_hal_cpu_projector_needs(const hal_device *device, const hal_projector_setup *setup,
                                       const hal_advice *advice);
cone_status cone_hal_cpu_projector_create(hal_device *device, const hal_projector_setup *setup,
                                          const hal_advice *advice, hal_projector **projector,
                                          cone_error *error);
void cone_hal_cpu_projector_destroy(hal_projector *projector);
cone_status cone_hal_cpu_load(hal_projector *projector, const hal_batch *batch, const float *plain,
                              cone_error *error);
cone_status cone_hal_cpu_backproject(hal_projector *projector, const hal_batch *batch,
                                     const hal_slab *slab, cone_error *error);
cone_status cone_hal_cpu_mask(hal_projector *projector, const hal_field *field,
                              const hal_slab *slab, cone_error *error);

#endif
