/* NVML, the library beside the driver that tells a device's free memory without a context. */
#ifndef HAL_CUDA_DRIVER_NVML_H
#define HAL_CUDA_DRIVER_NVML_H

#include <cuda.h>
#include <stdint.h>

/* In bytes, or -1 if NVML is not installed or cannot tell. */
int64_t cone_hal_cuda_free_memory(const CUuuid *uuid);

#endif
