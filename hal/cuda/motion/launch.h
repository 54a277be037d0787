/* The host's side of motion compensation. The backprojector holds the views, and calls these. */
#ifndef HAL_CUDA_MOTION_LAUNCH_H
#define HAL_CUDA_MOTION_LAUNCH_H

#include "hal/cuda/driver/launch.h"
#include "hal/cuda/layout.h"

typedef struct hal_cuda_mover {
  hal_cuda_module *module; /* the caller unloads it, also after a failure */
  hal_cuda_kernel kernel;
  int32_t slices; /* of a tile */
} hal_cuda_mover;

/* Amends the advice for the kernel `general`, whose layout of the views it shares. */
cone_status cone_hal_cuda_motion_advise(const hal_backprojector_setup *setup, hal_advice *advice,
                                        cone_error *error);

cone_status cone_hal_cuda_motion_load(hal_device *device, const hal_advice *advice,
                                      hal_cuda_mover *mover, cone_error *error);

/* Adds a batch, which lies as `filtered` says, to the slab. */
cone_status cone_hal_cuda_motion_run(hal_device *device, const hal_cuda_mover *mover,
                                     const hal_motion *motion, const hal_cuda_layout *filtered,
                                     const hal_batch *batch, const hal_slab *slab,
                                     cone_error *error);

#endif
