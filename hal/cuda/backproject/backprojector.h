/* The backprojection stage of the CUDA back end. hal.h describes the functions of its table. */
#ifndef HAL_CUDA_BACKPROJECT_BACKPROJECTOR_H
#define HAL_CUDA_BACKPROJECT_BACKPROJECTOR_H

#include "hal/cuda/layout.h"
#include "hal/hal.h"

CONE_BEGIN_DECLARATIONS

extern const hal_backproject_stage cone_hal_cuda_backproject;

/* Drops the batch that the backprojector holds, and says where the pixels of this one are to be
 * stored, by kernels in the compute queue. */
hal_cuda_layout cone_hal_cuda_begin_batch(hal_backprojector *backprojector, const hal_batch *batch);

CONE_END_DECLARATIONS

#endif
