/* What the host and the backprojection kernels agree on: their parameters and their tiles. */
#ifndef HAL_CUDA_PROJECTOR_KERNELS_H
#define HAL_CUDA_PROJECTOR_KERNELS_H

#include <stdint.h>

#include "hal/cuda/layout.h"
#include "hal/work.h"

enum {
  HAL_CUDA_LAUNCH_VIEWS = 256, /* the most views in one launch */
  HAL_CUDA_TILE_SIDE = 16,     /* a block's voxels along x and along y */
  HAL_CUDA_GENERAL_SLICES = 8  /* and along z, in the general kernel */
};

/* cone_backproject_general. Block (a, b, c) takes the tile (a, b, c + that of the slab's start). */
typedef struct hal_cuda_backproject_parameters {
  hal_cuda_layout filtered;
  const hal_view *views; /* filtered.view_count of them */
  hal_slab slab;
} hal_cuda_backproject_parameters;

/* cone_load_batch, and before it cone_load_peak if the layout has a peak. */
typedef struct hal_cuda_load_parameters {
  hal_cuda_layout filtered;
  const float *plain; /* packed, and indexed (column, row of the band, view) */
} hal_cuda_load_parameters;

/* cone_mask_field */
typedef struct hal_cuda_mask_parameters {
  hal_field field;
  hal_slab slab;
  int32_t everything; /* nonzero: there is no field, and every voxel is outside */
} hal_cuda_mask_parameters;

#endif
