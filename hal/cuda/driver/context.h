/* An open CUDA device, and how a call enters and leaves its context. */
#ifndef HAL_CUDA_DRIVER_CONTEXT_H
#define HAL_CUDA_DRIVER_CONTEXT_H

#include <stdint.h>

#include "hal/cuda/driver/driver.h"
#include "hal/hal.h"

typedef enum hal_cuda_kind {
  HAL_CUDA_DEVICE_BUFFER,
  HAL_CUDA_PINNED_BUFFER,
  HAL_CUDA_MODULE
} hal_cuda_kind;

/* By the filter that has the device now. */
typedef enum hal_cuda_use { HAL_CUDA_OFFERED, HAL_CUDA_IN_USE, HAL_CUDA_GIVEN_BACK } hal_cuda_use;

typedef struct hal_cuda_resource {
  hal_cuda_kind kind;
  hal_cuda_use use;
  size_t size;        /* of a buffer */
  const void *fatbin; /* of a module */
  void *handle;
} hal_cuda_resource;

enum { HAL_CUDA_MOST_NOTED = 64 };

typedef struct hal_cuda_device {
  hal_device base;
  const hal_cuda_driver *driver;
  CUdevice handle;
  CUcontext context; /* the primary one */
  CUstream queues[HAL_QUEUE_COUNT];
  CUevent handover;        /* recorded in a caller's stream */
  const char *last_kernel; /* atomic */
  int32_t strided_threads, strided_blocks;

  /* For a device that passes through a cache; see spares.h */
  int32_t asked_for;             /* the index that was named, or CONE_DEVICE_AUTO */
  int64_t process;               /* that opened it, or 0 if it has no cache */
  unsigned long long context_id; /* a reset of the device changes it */
  int32_t noted_count;
  hal_cuda_resource noted[HAL_CUDA_MOST_NOTED];
} hal_cuda_device;

static inline hal_cuda_device *cone_hal_cuda_device(hal_device *device) {
  return (hal_cuda_device *)device;
}

/* Translates the result of a driver call, and names the device. */
cone_status cone_hal_cuda_check(hal_cuda_device *device, CUresult result, const char *what,
                                cone_error *error);

#define HAL_CUDA_CALL(device, error, function, ...)                                                \
  cone_hal_cuda_check(device, (device)->driver->function(__VA_ARGS__), #function, error)

/* What a call has changed in its thread. */
typedef struct hal_cuda_visit {
  const hal_cuda_driver *driver;
  int entered, relaxed;
  CUstreamCaptureMode callers_mode;
} hal_cuda_visit;

/* Makes the device current. If that succeeds, cone_hal_cuda_leave must follow on this thread.
 * Clean-up goes ahead even if it fails, since a handle knows its own context. */
cone_status cone_hal_cuda_enter(hal_cuda_device *device, hal_cuda_visit *visit, cone_error *error);

/* Gives the caller's context back, if it was taken, and returns `status`. */
cone_status cone_hal_cuda_leave(hal_cuda_visit *visit, cone_status status);

/* Sets the shape of grid-stride launches from the device's limits and the environment. */
void cone_hal_cuda_choose_shape(hal_cuda_device *device);

/* The back end's functions; hal.h describes them. */
cone_status cone_hal_cuda_open(const hal_options *options, hal_device **device, cone_error *error);
void cone_hal_cuda_close(hal_device *device);
cone_status cone_hal_cuda_allocate(hal_device *device, hal_space space, size_t size, void **memory,
                                   cone_error *error);
void cone_hal_cuda_release(hal_device *device, hal_space space, void *memory);
cone_status cone_hal_cuda_copy(hal_device *device, hal_queue queue, hal_direction direction,
                               void *to, const void *from, size_t size, cone_error *error);
cone_status cone_hal_cuda_adopt(hal_device *device, const void *memory, size_t size, void *stream,
                                cone_error *error);

#endif
