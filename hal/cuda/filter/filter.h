/* The filter stage of the CUDA back end. hal.h describes the functions of its table. */
#ifndef HAL_CUDA_FILTER_FILTER_H
#define HAL_CUDA_FILTER_FILTER_H

#include "hal/hal.h"

CONE_BEGIN_DECLARATIONS

hal_needs cone_hal_cuda_filter_needs(const hal_device *device, const hal_filter_setup *setup);
cone_status cone_hal_cuda_filter_create(hal_device *device, const hal_filter_setup *setup,
                                        hal_filter **filter, cone_error *error);
void cone_hal_cuda_filter_destroy(hal_filter *filter);
cone_status cone_hal_cuda_filter(hal_filter *filter, const hal_batch *batch, const hal_raw *raw,
                                 hal_projector *projector, float *plain, cone_error *error);

CONE_END_DECLARATIONS

#endif
