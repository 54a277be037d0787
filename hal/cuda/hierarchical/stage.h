/* The CUDA back end's hierarchical stage. */
#ifndef HAL_CUDA_HIERARCHICAL_STAGE_H
#define HAL_CUDA_HIERARCHICAL_STAGE_H

#include "hal/hal.h"

extern const hal_hierarchical_stage cone_hal_cuda_hierarchical;

#endif
