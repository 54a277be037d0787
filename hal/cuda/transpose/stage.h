/* The transpose of FDK on a GPU. hal/hal.h says what each function does. */
#ifndef HAL_CUDA_TRANSPOSE_STAGE_H
#define HAL_CUDA_TRANSPOSE_STAGE_H

#include "hal/hal.h"

extern const hal_transpose_stage cone_hal_cuda_transpose;

#endif
