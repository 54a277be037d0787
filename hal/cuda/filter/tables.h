/* The constant tables of the filter's kernels, made on the host in one block. */
#ifndef HAL_CUDA_FILTER_TABLES_H
#define HAL_CUDA_FILTER_TABLES_H

#include "conebeam/host.h"
#include "conebeam/status.h"
#include "hal/cuda/filter/kernels.h"

/* Where each table begins in the block, in floats. The twiddles come first. */
typedef struct hal_cuda_tables {
  int32_t length, outer_radix; /* of the transform */
  int64_t spectrum, taper;
  int64_t smoothing; /* its middle tap */
  int64_t size;
} hal_cuda_tables;

hal_cuda_tables cone_hal_cuda_plan_tables(const hal_filter_setup *setup);

/* `block` is zeros. */
cone_status cone_hal_cuda_fill_tables(const hal_filter_setup *setup, const hal_cuda_tables *tables,
                                      const cone_allocator *allocator, float *block,
                                      cone_error *error);

/* The most by which the whole filter can raise the greatest magnitude in a view. */
double cone_hal_cuda_filter_gain(const hal_filter_setup *setup);

#endif
