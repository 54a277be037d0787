/* The hierarchical method's filters, as its kernels read them. */
#ifndef HAL_CUDA_HIERARCHICAL_TAPS_H
#define HAL_CUDA_HIERARCHICAL_TAPS_H

#include "hal/cuda/hierarchical/kernels.h"

void cone_hal_cuda_pack_taps(const hal_hierarchy_filters *filters, hal_cuda_taps *taps);

#endif
