/* The CUDA driver, found at run time, and its errors. */
#ifndef HAL_CUDA_DRIVER_DRIVER_H
#define HAL_CUDA_DRIVER_DRIVER_H

#include <cuda.h>

#include "conebeam/status.h"

/* Every driver call that the library makes. cuda.h renames many of them by macro (cuMemAlloc is
 * cuMemAlloc_v2), and the loader uses the new name, so each symbol matches its prototype.
 * All are in a driver for CUDA 12.0: see tests/api/gpu_code_test.py. */
#define HAL_CUDA_FUNCTIONS(X)                                                                      \
  X(cuDriverGetVersion)                                                                            \
  X(cuGetErrorName)                                                                                \
  X(cuGetErrorString)                                                                              \
  X(cuInit)                                                                                        \
  X(cuDeviceGetCount)                                                                              \
  X(cuDeviceGet)                                                                                   \
  X(cuDeviceGetName)                                                                               \
  X(cuDeviceGetUuid_v2)                                                                            \
  X(cuDeviceGetAttribute)                                                                          \
  X(cuDeviceTotalMem)                                                                              \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuDevicePrimaryCtxRelease)                                                                     \
  X(cuCtxGetId)                                                                                    \
  X(cuCtxPushCurrent)                                                                              \
  X(cuCtxPopCurrent)                                                                               \
  X(cuThreadExchangeStreamCaptureMode)                                                             \
  X(cuMemGetInfo)                                                                                  \
  X(cuMemAlloc)                                                                                    \
  X(cuMemFree)                                                                                     \
  X(cuMemHostAlloc)                                                                                \
  X(cuMemFreeHost)                                                                                 \
  X(cuMemcpyHtoDAsync)                                                                             \
  X(cuMemcpyDtoHAsync)                                                                             \
  X(cuMemcpyDtoDAsync)                                                                             \
  X(cuMemsetD8Async)                                                                               \
  X(cuPointerGetAttributes)                                                                        \
  X(cuStreamCreate)                                                                                \
  X(cuStreamDestroy)                                                                               \
  X(cuStreamGetCtx)                                                                                \
  X(cuStreamIsCapturing)                                                                           \
  X(cuStreamSynchronize)                                                                           \
  X(cuStreamWaitEvent)                                                                             \
  X(cuEventCreate)                                                                                 \
  X(cuEventDestroy)                                                                                \
  X(cuEventRecord)                                                                                 \
  X(cuEventSynchronize)                                                                            \
  X(cuEventElapsedTime)                                                                            \
  X(cuModuleLoadData)                                                                              \
  X(cuModuleUnload)                                                                                \
  X(cuModuleGetFunction)                                                                           \
  X(cuFuncGetAttribute)                                                                            \
  X(cuFuncSetAttribute)                                                                            \
  X(cuLaunchKernel)

typedef struct hal_cuda_driver {
#define HAL_CUDA_MEMBER(name) __typeof__(name) *(name);
  HAL_CUDA_FUNCTIONS(HAL_CUDA_MEMBER)
#undef HAL_CUDA_MEMBER
} hal_cuda_driver;

/* Loads and starts the driver, which creates no context. Fails with CONE_NO_DEVICE. */
cone_status cone_hal_cuda_driver(const hal_cuda_driver **driver, cone_error *error);

/* Zero if there is no driver, or it says that it has no device. A driver that is too old or cannot
 * start was installed for some device. */
int cone_hal_cuda_driver_may_have_device(void);

/* The one place where a driver's error becomes a status. `what` names the call that gave it. */
cone_status cone_hal_cuda_translate(const hal_cuda_driver *driver, CUresult result,
                                    const char *what, cone_error *error);

#endif
