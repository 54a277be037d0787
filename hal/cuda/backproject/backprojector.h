/* The backprojection stage of the CUDA back end. hal.h describes the functions of its table. */
#ifndef HAL_CUDA_BACKPROJECT_BACKPROJECTOR_H
#define HAL_CUDA_BACKPROJECT_BACKPROJECTOR_H

#include "hal/cuda/layout.h"
#include "hal/hal.h"

CONE_BEGIN_DECLARATIONS

cone_status cone_hal_cuda_advise(const hal_device *device, const hal_projector_setup *setup,
                                 hal_advice *advice, cone_error *error);
hal_needs cone_hal_cuda_projector_needs(const hal_device *device, const hal_projector_setup *setup,
                                        const hal_advice *advice);
cone_status cone_hal_cuda_projector_create(hal_device *device, const hal_projector_setup *setup,
                                           const hal_advice *advice, hal_projector **projector,
                                           cone_error *error);
void cone_hal_cuda_projector_destroy(hal_projector *projector);
cone_status cone_hal_cuda_load_batch(hal_projector *projector, const hal_batch *batch,
                                     const float *plain, cone_error *error);
cone_status cone_hal_cuda_backproject(hal_projector *projector, const hal_batch *batch,
                                      const hal_slab *slab, cone_error *error);
cone_status cone_hal_cuda_mask(hal_projector *projector, const hal_field *field,
                               const hal_slab *slab, cone_error *error);

/* Drops the batch that the projector holds, and says where the pixels of this one are to be stored,
 * by kernels in the compute queue. */
hal_cuda_layout cone_hal_cuda_begin_batch(hal_projector *projector, const hal_batch *batch);

CONE_END_DECLARATIONS

#endif
