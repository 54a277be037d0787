/* Bounds on how a tile's shadow can lie on the detector, over a whole volume and some views. */
#ifndef HAL_CUDA_BACKPROJECT_REACH_H
#define HAL_CUDA_BACKPROJECT_REACH_H

#include "hal/cuda/backproject/kernels.h"
#include "hal/hal.h"

CONE_BEGIN_DECLARATIONS

/* Lengths are in pixels. In each pair, the first is along u and the second along v. */
typedef struct hal_cuda_reach {
  double nearest, farthest; /* w; if the first is not positive, the rest mean nothing */
  double lean;              /* |dw/dz| / w */
  double spread;            /* (|dw/dx| + |dw/dy|) / w */
  double remotest;          /* from pixel (0, 0) */
  double across[2];         /* from a tile's centre to its sides, less the inset */
  double along[2];          /* from a slice to the next */
  double patch[2]; /* from a patch's centre to its columns; along v, on the detector only */
} hal_cuda_reach;

/* The volume counts as filled up to whole tiles, since a kernel projects those. */
hal_cuda_reach cone_hal_cuda_reach(const hal_backprojector_setup *setup,
                                   const hal_cuda_tiling *tiling);

CONE_END_DECLARATIONS

#endif
