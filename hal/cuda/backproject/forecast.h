/* Foresees how long a kernel would take, from a sample of a job's voxels and views. */
#ifndef HAL_CUDA_BACKPROJECT_FORECAST_H
#define HAL_CUDA_BACKPROJECT_FORECAST_H

#include "hal/cuda/backproject/choice.h"

CONE_BEGIN_DECLARATIONS

/* In clocks of one multiprocessor for an update. */
typedef struct hal_cuda_forecast {
  double mean;    /* over the job, with the views that a tile misses at no cost */
  double visible; /* if no view were missed */
} hal_cuda_forecast;

/* It takes no cheaper path than `least`. `window_rows` is the most that the kernel has room for. */
hal_cuda_forecast cone_hal_cuda_forecast(const hal_cuda_variant *variant, hal_cuda_path least,
                                         int32_t window_rows, const hal_backprojector_setup *setup);

CONE_END_DECLARATIONS

#endif
