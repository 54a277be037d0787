/* The projector's stage on a CUDA device. hal/hal.h says what it does. */
#ifndef HAL_CUDA_PROJECT_STAGE_H
#define HAL_CUDA_PROJECT_STAGE_H

#include "hal/hal.h"

extern const hal_project_stage cone_hal_cuda_project;

#endif
