/* The kernels that cone_fdk_settings.kernel can name. */
#ifndef HAL_CPU_SIMD_VARIANTS_H
#define HAL_CPU_SIMD_VARIANTS_H

#include "conebeam/status.h"
#include "hal/cpu/simd/kernels.h"
#include "hal/cpu/tile.h"

typedef struct cpu_variant {
  const char *name;
  const cpu_kernels *(*kernels)(void);
  cpu_path fastest; /* a tile still takes a slower path where it must */
} cpu_variant;

/* The fastest that this processor can run. */
const cpu_variant *cone_hal_cpu_best_variant(void);

/* A NULL name gives the best. Fails with CONE_UNSUPPORTED. */
cone_status cone_hal_cpu_find_variant(const char *name, const cpu_variant **variant,
                                      cone_error *error);

#endif
