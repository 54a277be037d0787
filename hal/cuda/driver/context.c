#include "hal/cuda/driver/context.h"

#include "hal/base.h"
#include "hal/cache.h"
#include "hal/cuda/driver/devices.h"
#include "hal/cuda/driver/spares.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"

enum { PROBE_BYTES = 4096 };

cone_status cone_hal_cuda_check(hal_cuda_device *device, CUresult result, const char *what,
                                cone_error *error) {
  if (result == CUDA_SUCCESS) {
    return CONE_OK;
  }
  cone_error cause;
  const cone_status status = cone_hal_cuda_translate(device->driver, result, what, &cause);
  /* A kernel's fault is reported by whichever call comes after it. */
  const char *kernel =
      status == CONE_DEVICE_LOST ? __atomic_load_n(&device->last_kernel, __ATOMIC_RELAXED) : NULL;
  return cone_error_set(error, status, "CUDA device %d: %s%s%s", device->base.info.index,
                        cause.message, kernel ? "; the last kernel launched was " : "",
                        kernel ? kernel : "");
}

cone_status cone_hal_cuda_enter(hal_cuda_device *device, hal_cuda_visit *visit, cone_error *error) {
  *visit =
      (hal_cuda_visit){.driver = device->driver, .callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
  CONE_TRY(HAL_CUDA_CALL(device, error, cuCtxPushCurrent, device->context));
  visit->entered = 1;
  /* In any other mode, a wait here would spoil a graph that the host is capturing on any thread. */
  visit->relaxed =
      visit->driver->cuThreadExchangeStreamCaptureMode(&visit->callers_mode) == CUDA_SUCCESS;
  return CONE_OK;
}

cone_status cone_hal_cuda_leave(hal_cuda_visit *visit, cone_status status) {
  /* These can only pass on an error of the device, which the next wait gives too. */
  if (visit->relaxed) {
    (void)visit->driver->cuThreadExchangeStreamCaptureMode(&visit->callers_mode);
  }
  if (visit->entered) {
    CUcontext popped = NULL;
    (void)visit->driver->cuCtxPopCurrent(&popped);
  }
  return status;
}

static cone_status measure_free_memory(hal_cuda_device *device, cone_error *error) {
  size_t free_memory = 0;
  size_t total_memory = 0;
  CONE_TRY(HAL_CUDA_CALL(device, error, cuMemGetInfo, &free_memory, &total_memory));
  device->base.info.free_memory = (int64_t)free_memory;
  return CONE_OK;
}

static cone_status create_queues(hal_cuda_device *device, cone_error *error) {
  for (int queue = 0; queue < HAL_QUEUE_COUNT; ++queue) {
    CONE_TRY(HAL_CUDA_CALL(device, error, cuStreamCreate, &device->queues[queue],
                           CU_STREAM_NON_BLOCKING));
  }
  CONE_TRY(HAL_CUDA_CALL(device, error, cuEventCreate, &device->handover, CU_EVENT_DISABLE_TIMING));
  if (device->base.options.cache) {
    CONE_TRY(HAL_CUDA_CALL(device, error, cuCtxGetId, device->context, &device->context_id));
  }
  return measure_free_memory(device, error);
}

static cone_status probe(hal_device *device, cone_error *error) {
  void *memory = NULL;
  CONE_TRY(cone_hal_cuda_allocate(device, HAL_DEVICE, PROBE_BYTES, &memory, error));
  cone_hal_cuda_release(device, HAL_DEVICE, memory);
  return CONE_OK;
}

/* Accepts a device that is half attached. */
static void detach(hal_cuda_device *device) {
  const hal_cuda_driver *driver = device->driver;
  hal_cuda_visit visit;
  (void)cone_hal_cuda_enter(device, &visit, NULL);
  cone_hal_cuda_free_spares(device);
  if (device->handover) {
    (void)driver->cuEventDestroy(device->handover);
  }
  for (int queue = 0; queue < HAL_QUEUE_COUNT && device->queues[queue]; ++queue) {
    (void)driver->cuStreamDestroy(device->queues[queue]);
  }
  cone_hal_cuda_leave(&visit, CONE_OK);
  (void)driver->cuDevicePrimaryCtxRelease(device->handle);
}

static cone_status prepare(hal_cuda_device *device, int named, cone_error *error) {
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(device, &visit, error));
  CONE_TRY(cone_hal_cuda_leave(&visit, create_queues(device, error)));
  cone_hal_cuda_choose_shape(device);
  /* The probe only decides whether to move on to another device. */
  return named ? CONE_OK : probe(&device->base, error);
}

static cone_status attach(const hal_cuda_driver *driver, const cone_device_info *info, int named,
                          void *user, cone_error *error) {
  hal_cuda_device *device = user;
  const hal_options options = device->base.options;
  *device = (hal_cuda_device){.base = {&cone_hal_cuda, options, *info}, .driver = driver};
  device->base.options.index = info->index;
  CONE_TRY(HAL_CUDA_CALL(device, error, cuDeviceGet, &device->handle, info->index));
  cone_status status =
      HAL_CUDA_CALL(device, error, cuDevicePrimaryCtxRetain, &device->context, device->handle);
  if (status == CONE_NO_DEVICE && info->exclusive && error) {
    cone_error_set(error, status, "%s; another process holds it in exclusive mode", error->message);
  }
  CONE_TRY(status);
  status = prepare(device, named, error);
  if (status != CONE_OK) {
    detach(device);
  }
  return status;
}

/* A device in a cache outlives the allocator of the filter that opened it. */
static const cone_allocator *allocator_of(const hal_cuda_device *device) {
  return device->process ? NULL : &device->base.options.allocator;
}

static int was_forked(const hal_cuda_device *device) {
  return device->process && device->process != cone_hal_process();
}

/* If the host has reset the device, our handles are dead, and their values may now be the host's.
 */
static int was_reset(const hal_cuda_device *device) {
  unsigned long long id = 0;
  return device->process && (device->driver->cuCtxGetId(device->context, &id) != CUDA_SUCCESS ||
                             id != device->context_id);
}

static cone_status resume(hal_cuda_device *device, const hal_options *options) {
  device->base.options = *options;
  device->base.options.index = device->base.info.index;
  device->last_kernel = NULL;
  cone_hal_cuda_choose_shape(device);
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(device, &visit, NULL));
  CONE_TRY(cone_hal_cuda_leave(&visit, measure_free_memory(device, NULL)));
  device->base.info.free_memory += cone_hal_cuda_offer_spares(device);
  return CONE_OK;
}

/* The cache's device, if it is the one that is asked for and still works. Any other is closed. */
static hal_device *take_from_cache(const hal_options *options, int32_t asked_for) {
  hal_device *idle = cone_hal_cache_exchange(options->cache, NULL);
  if (idle && idle->backend == &cone_hal_cuda) {
    hal_cuda_device *cuda = cone_hal_cuda_device(idle);
    if ((asked_for == cuda->asked_for || asked_for == idle->info.index) && !was_forked(cuda) &&
        !was_reset(cuda) && resume(cuda, options) == CONE_OK) {
      return idle;
    }
  }
  cone_hal_cache_discard(idle);
  return NULL;
}

static cone_status leave_in_cache(hal_cuda_device *device) {
  cone_cache *cache = device->base.options.cache;
  CONE_TRY(cone_hal_cuda.drain(&device->base, NULL));
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(device, &visit, NULL));
  cone_hal_cuda_trim_spares(device, cache->limit);
  cone_hal_cuda_leave(&visit, CONE_OK);
  cone_hal_cache_discard(cone_hal_cache_exchange(cache, &device->base));
  return CONE_OK;
}

cone_status cone_hal_cuda_open(const hal_options *options, hal_device **device, cone_error *error) {
  *device = NULL;
  int32_t asked_for = CONE_DEVICE_AUTO;
  CONE_TRY(cone_hal_named_device(options->index, &asked_for, error));
  *device = options->cache ? take_from_cache(options, asked_for) : NULL;
  if (*device) {
    return CONE_OK;
  }
  hal_cuda_device attached = {.base.options = *options};
  CONE_TRY(cone_hal_cuda_choose(asked_for, attach, &attached, error));
  attached.asked_for = asked_for;
  attached.process = options->cache ? cone_hal_process() : 0;
  hal_cuda_device *kept = cone_hal_allocate(allocator_of(&attached), sizeof *kept, error);
  if (!kept) {
    detach(&attached);
    return CONE_OUT_OF_MEMORY;
  }
  *kept = attached;
  *device = &kept->base;
  return CONE_OK;
}

void cone_hal_cuda_close(hal_device *device) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  if (!device || (device->options.cache && leave_in_cache(cuda) == CONE_OK)) {
    return;
  }
  if (was_forked(cuda)) {
    /* The driver cannot be called in the child of a fork. */
  } else if (was_reset(cuda)) {
    (void)cuda->driver->cuDevicePrimaryCtxRelease(cuda->handle);
  } else {
    detach(cuda);
  }
  const cone_allocator allocator = device->options.allocator;
  cone_hal_release(allocator_of(cuda) ? &allocator : NULL, device);
}
