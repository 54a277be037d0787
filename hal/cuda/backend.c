/* The CUDA back end's device table, and its fences, which are the driver's events. */
#include "hal/base.h"
#include "hal/cuda/backproject/backprojector.h"
#include "hal/cuda/driver/context.h"
#include "hal/cuda/driver/devices.h"
#include "hal/cuda/filter/filter.h"
#include "hal/cuda/hierarchical/stage.h"
#include "hal/cuda/orbits/stages.h"
#include "hal/cuda/project/stage.h"
#include "hal/cuda/transpose/stage.h"
#include "hal/cuda/vector/stage.h"

static cone_status fence_create(hal_device *device, hal_fence **fence, cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  CUevent event = NULL;
  *fence = NULL;
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  /* A thread that waits must sleep: the host's other threads need the processors. */
  CONE_TRY(cone_hal_cuda_leave(
      &visit, HAL_CUDA_CALL(cuda, error, cuEventCreate, &event, CU_EVENT_BLOCKING_SYNC)));
  *fence = (hal_fence *)event;
  return CONE_OK;
}

static void fence_destroy(hal_device *device, hal_fence *fence) {
  if (fence) {
    hal_cuda_device *cuda = cone_hal_cuda_device(device);
    hal_cuda_visit visit;
    (void)cone_hal_cuda_enter(cuda, &visit, NULL);
    (void)cuda->driver->cuEventDestroy((CUevent)fence);
    cone_hal_cuda_leave(&visit, CONE_OK);
  }
}

static cone_status record(hal_device *device, hal_queue queue, hal_fence *fence,
                          cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  return cone_hal_cuda_leave(
      &visit, HAL_CUDA_CALL(cuda, error, cuEventRecord, (CUevent)fence, cuda->queues[queue]));
}

static cone_status hold(hal_device *device, hal_queue queue, hal_fence *fence, cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  return cone_hal_cuda_leave(&visit, HAL_CUDA_CALL(cuda, error, cuStreamWaitEvent,
                                                   cuda->queues[queue], (CUevent)fence, 0));
}

static cone_status wait_for(hal_device *device, hal_fence *fence, cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  return cone_hal_cuda_leave(&visit,
                             HAL_CUDA_CALL(cuda, error, cuEventSynchronize, (CUevent)fence));
}

static cone_status elapsed(hal_device *device, hal_fence *from, hal_fence *to, double *seconds,
                           cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  float milliseconds = 0;
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  const cone_status status =
      HAL_CUDA_CALL(cuda, error, cuEventElapsedTime, &milliseconds, (CUevent)from, (CUevent)to);
  *seconds = 1e-3 * milliseconds;
  return cone_hal_cuda_leave(&visit, status);
}

static cone_status drain(hal_device *device, cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  hal_cuda_visit visit;
  cone_status first = cone_hal_cuda_enter(cuda, &visit, error);
  for (int queue = 0; queue < HAL_QUEUE_COUNT; ++queue) {
    const cone_status status = HAL_CUDA_CALL(cuda, first == CONE_OK ? error : NULL,
                                             cuStreamSynchronize, cuda->queues[queue]);
    first = first == CONE_OK ? status : first;
  }
  return cone_hal_cuda_leave(&visit, first);
}

const hal_backend cone_hal_cuda = {
    .hardware = CONE_HARDWARE_CUDA,
    .memory = CONE_MEMORY_CUDA,
    .devices = &cone_hal_cuda_devices,
    .open = cone_hal_cuda_open,
    .close = cone_hal_cuda_close,
    .allocate = cone_hal_cuda_allocate,
    .release = cone_hal_cuda_release,
    .copy = cone_hal_cuda_copy,
    .adopt = cone_hal_cuda_adopt,
    .fence_create = fence_create,
    .fence_destroy = fence_destroy,
    .record = record,
    .hold = hold,
    .wait = wait_for,
    .elapsed = elapsed,
    .drain = drain,
    .filter = &cone_hal_cuda_filter,
    .backproject = &cone_hal_cuda_backproject,
    .hierarchical = &cone_hal_cuda_hierarchical,
    .project = &cone_hal_cuda_project,
    .transpose = &cone_hal_cuda_transpose,
    .vector = &cone_hal_cuda_vector,
    .resample = &cone_hal_cuda_resample,
    .helical = &cone_hal_cuda_helical,
};
