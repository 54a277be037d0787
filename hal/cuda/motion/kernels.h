/* What the host and the kernel of motion compensation agree on. */
#ifndef HAL_CUDA_MOTION_KERNELS_H
#define HAL_CUDA_MOTION_KERNELS_H

#include "hal/cuda/layout.h"
#include "hal/motion.h"

/* A block takes a tile of voxels, and each of its threads a column of that along z. */
enum {
  HAL_CUDA_MOTION_SIDE = 16,
  HAL_CUDA_MOTION_THREADS = HAL_CUDA_MOTION_SIDE * HAL_CUDA_MOTION_SIDE
};

/* cone_motion_backproject. Block (a, b, c) takes tile (a, b, c + the slab's first). */
typedef struct hal_cuda_motion_parameters {
  hal_cuda_layout filtered; /* float32, with two pixels of zeros on each side of a view */
  const hal_view *views;    /* filtered.view_count of them, and at most HAL_MOTION_VIEWS */
  hal_slab slab;
  hal_motion motion;
  uint8_t order[HAL_MOTION_VIEWS]; /* from cone_hal_motion_order */
} hal_cuda_motion_parameters;

#endif
