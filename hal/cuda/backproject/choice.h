/* The backprojection kernels, and which of them can do a job. All of this is pure host code. */
#ifndef HAL_CUDA_BACKPROJECT_CHOICE_H
#define HAL_CUDA_BACKPROJECT_CHOICE_H

#include <stdint.h>

#include "hal/cuda/backproject/kernels.h"
#include "hal/hal.h"

CONE_BEGIN_DECLARATIONS

typedef enum hal_cuda_module_id {
  HAL_CUDA_GENERAL_MODULE,
  HAL_CUDA_TILE_MODULE,
  HAL_CUDA_TENSOR_MODULE
} hal_cuda_module_id;

typedef struct hal_cuda_variant {
  const char *name;     /* for cone_fdk_settings.kernel */
  const char *function; /* in its module */
  hal_cuda_module_id module;
  cone_precision precision;
  hal_cuda_tiling tiling;
  /* Updates in a clock of one multiprocessor on each path, as measured at compute capability 9.0.
   */
  double rates[HAL_CUDA_FALLBACK + 1];
} hal_cuda_variant;

/* Whether a kernel can backproject some views, and with how much shared memory. */
typedef struct hal_cuda_fit {
  const char *objection; /* NULL if it can */
  int32_t window_rows;
  int32_t shared_bytes;
} hal_cuda_fit;

/* The kernel for the views that `tensor` objects to. No other kernel objects to any. */
const hal_cuda_variant *cone_hal_cuda_fallback_variant(void);

/* hal_backproject_stage.advise. */
cone_status cone_hal_cuda_advise(const hal_device *device, const hal_backprojector_setup *setup,
                                 hal_advice *advice, cone_error *error);

/* The kernel that cone_hal_cuda_advise chose. */
const hal_cuda_variant *cone_hal_cuda_advised_variant(const hal_advice *advice);

/* The cheapest path that it may take. */
hal_cuda_path cone_hal_cuda_advised_path(const hal_advice *advice);

/* Looks at the setup's sizes and views. What fits all the views fits any of them. */
hal_cuda_fit cone_hal_cuda_fit(const hal_cuda_variant *variant, const cone_device_info *device,
                               const hal_backprojector_setup *setup);

CONE_END_DECLARATIONS

#endif
