/* The kernels for helical scans, and which of them a scan gets. */
#ifndef HAL_CUDA_ORBITS_CHOICE_H
#define HAL_CUDA_ORBITS_CHOICE_H

#include "hal/hal.h"

typedef struct hal_cuda_helical_kernel {
  const char *name, *function;
  cone_precision precision;
  int32_t slices;       /* of a tile */
  int32_t margin;       /* of its layers */
  int32_t shared_bytes; /* dynamic */
} hal_cuda_helical_kernel;

cone_status cone_hal_cuda_advise_helical(const hal_device *device, const hal_helical_setup *setup,
                                         hal_advice *advice, cone_error *error);

const hal_cuda_helical_kernel *cone_hal_cuda_helical_kernel(const hal_advice *advice);

/* The least w that any voxel has in any view. The volume counts as whole tiles. */
double cone_hal_cuda_nearest_depth(const hal_backprojector_setup *setup);

#endif
