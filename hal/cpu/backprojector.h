/* The CPU's backprojection stage, which its filter stage writes into. */
#ifndef HAL_CPU_BACKPROJECTOR_H
#define HAL_CPU_BACKPROJECTOR_H

#include <stdint.h>

#include "hal/cpu/device.h"
#include "hal/cpu/simd/kernels.h"
#include "hal/cpu/store.h"

typedef struct cpu_backprojector {
  cpu_device *device;
  const cpu_kernels *kernels;
  cpu_path fastest;
  int32_t size[3]; /* of the whole volume */
  cpu_store store;
  float *sums; /* a tile for each worker */
  hal_motion motion;
  cpu_moving_line *lines; /* one for each worker, or NULL if nothing moves */
} cpu_backprojector;

/* The tiles that a slab meets, and one of them with the sums of a worker. */
int64_t cone_hal_cpu_count_tiles(const hal_slab *slab);
cpu_tile cone_hal_cpu_find_tile(const cpu_backprojector *self, const hal_slab *slab, int64_t index,
                                int32_t worker);

#endif
