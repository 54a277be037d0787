/* The filter stage of the CUDA back end. hal.h describes the functions of its table. */
#ifndef HAL_CUDA_FILTER_FILTER_H
#define HAL_CUDA_FILTER_FILTER_H

#include "hal/hal.h"

CONE_BEGIN_DECLARATIONS

extern const hal_filter_stage cone_hal_cuda_filter;

CONE_END_DECLARATIONS

#endif
