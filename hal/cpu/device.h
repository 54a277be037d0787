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

extern const hal_filter_stage cone_hal_cpu_filter;
extern const hal_backproject_stage cone_hal_cpu_backproject;
extern const hal_hierarchical_stage cone_hal_cpu_hierarchical;
extern const hal_project_stage cone_hal_cpu_project;
extern const hal_vector_stage cone_hal_cpu_vector;
extern const hal_transpose_stage cone_hal_cpu_transpose;
extern const hal_resample_stage cone_hal_cpu_resample;
extern const hal_helical_stage cone_hal_cpu_helical;

#endif
