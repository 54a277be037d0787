/* The CUDA back end's vector stage; hal/hal.h says what it does. */
#ifndef HAL_CUDA_VECTOR_STAGE_H
#define HAL_CUDA_VECTOR_STAGE_H

#include "hal/hal.h"

extern const hal_vector_stage cone_hal_cuda_vector;

#endif
