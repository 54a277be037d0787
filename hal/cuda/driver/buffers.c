/* Device and pinned memory, copies, and the caller's own device arrays. */
#include "hal/base.h"
#include "hal/cuda/driver/context.h"
#include "hal/cuda/driver/spares.h"

enum { DEVICE_ALIGNMENT = 256 };

static CUdeviceptr address_of(const void *memory) {
  return (CUdeviceptr)(uintptr_t)memory;
}

/* What the driver knows of an address. All stays zero for one that it does not know. */
typedef struct allocation {
  CUcontext context; /* NULL for memory from a pool or a mapping, which belongs to no context */
  CUdeviceptr start;
  size_t size;
  unsigned type, managed;
  int index;
} allocation;

static cone_status look_up(hal_cuda_device *device, const void *memory, allocation *found,
                           cone_error *error) {
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_CONTEXT,    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
      CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
      CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void *values[] = {&found->context, &found->start,   &found->size,
                    &found->type,    &found->managed, &found->index};
  *found = (allocation){0};
  return HAL_CUDA_CALL(device, error, cuPointerGetAttributes, sizeof values / sizeof *values,
                       attributes, values, address_of(memory));
}

/* A kernel that touched any other memory would cost the host its context. */
static cone_status check_reachable(hal_cuda_device *device, const void *memory, size_t size,
                                   const char *what, cone_error *error) {
  allocation found;
  CONE_TRY(look_up(device, memory, &found, error));
  if (!found.managed && found.type != CU_MEMORYTYPE_DEVICE) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s at %p is not in device memory", what,
                          memory);
  }
  if (!found.managed && found.index != device->base.info.index) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s is on CUDA device %d, and the filter is on device %d", what,
                          found.index, device->base.info.index);
  }
  if (!found.managed && found.context && found.context != device->context) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s belongs to a context that is not the device's primary one", what);
  }
  const size_t room = found.start + found.size - address_of(memory);
  if (found.size && size > room) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s spans %zu bytes, but its allocation ends after %zu", what, size,
                          room);
  }
  return CONE_OK;
}

static cone_status allocate_from_host(hal_cuda_device *device, size_t size, void **memory,
                                      cone_error *error) {
  const cone_allocator *allocator = &device->base.options.device_allocator;
  void *given = allocator->allocate(allocator->user, size, DEVICE_ALIGNMENT);
  if (!given) {
    return cone_error_set(error, CONE_OUT_OF_DEVICE_MEMORY,
                          "CUDA device %d: the device allocator gave no memory",
                          device->base.info.index);
  }
  const cone_status status =
      address_of(given) % DEVICE_ALIGNMENT
          ? cone_error_set(error, CONE_INVALID_ARGUMENT,
                           "the device allocator's block is not aligned to %d bytes",
                           DEVICE_ALIGNMENT)
          : check_reachable(device, given, size, "the device allocator's block", error);
  if (status == CONE_OK) {
    *memory = given;
  } else {
    allocator->release(allocator->user, given);
  }
  return status;
}

static hal_cuda_kind kind_of(hal_space space) {
  return space == HAL_STAGING ? HAL_CUDA_PINNED_BUFFER : HAL_CUDA_DEVICE_BUFFER;
}

static cone_status allocate_anew(hal_cuda_device *device, hal_space space, size_t size,
                                 void **memory, cone_error *error) {
  if (space == HAL_STAGING) {
    const cone_status status = HAL_CUDA_CALL(device, error, cuMemHostAlloc, memory, size, 0);
    CONE_TRY(status == CONE_OUT_OF_DEVICE_MEMORY ? CONE_OUT_OF_MEMORY : status);
  } else if (device->base.options.device_allocator.allocate) {
    return allocate_from_host(device, size, memory, error);
  } else {
    CUdeviceptr address = 0;
    CONE_TRY(HAL_CUDA_CALL(device, error, cuMemAlloc, &address, size));
    *memory = (void *)(uintptr_t)address;
  }
  cone_hal_cuda_note(device,
                     (hal_cuda_resource){.kind = kind_of(space), .size = size, .handle = *memory});
  return CONE_OK;
}

static cone_status allocate(hal_cuda_device *device, hal_space space, size_t size, void **memory,
                            cone_error *error) {
  if (space == HAL_STAGING || !device->base.options.device_allocator.allocate) {
    *memory =
        cone_hal_cuda_take_spare(device, (hal_cuda_resource){.kind = kind_of(space), .size = size});
  }
  if (*memory) {
    return CONE_OK;
  }
  const cone_status status = allocate_anew(device, space, size, memory, error);
  /* The spares may hold the memory that is lacking. */
  return status != CONE_OK && cone_hal_cuda_trim_spares(device, 0)
             ? allocate_anew(device, space, size, memory, error)
             : status;
}

cone_status cone_hal_cuda_allocate(hal_device *device, hal_space space, size_t size, void **memory,
                                   cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  *memory = NULL;
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  cone_error cause;
  const cone_status status =
      cone_hal_cuda_leave(&visit, allocate(cuda, space, size ? size : 1, memory, &cause));
  if (status != CONE_OK) {
    *memory = NULL;
    cone_error_set(error, status, "cannot allocate %zu bytes of %s memory: %s", size,
                   space == HAL_STAGING ? "pinned host" : "device", cause.message);
  }
  return status;
}

void cone_hal_cuda_release(hal_device *device, hal_space space, void *memory) {
  if (!memory) {
    return;
  }
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  const cone_allocator *allocator = &device->options.device_allocator;
  hal_cuda_visit visit;
  (void)cone_hal_cuda_enter(cuda, &visit, NULL);
  if (space == HAL_DEVICE && allocator->release) {
    /* cuMemFree waits for work in progress. A host's pool may hand the memory out again at once. */
    (void)device->backend->drain(device, NULL);
    allocator->release(allocator->user, memory);
  } else {
    cone_hal_cuda_give_back(cuda, kind_of(space), memory);
  }
  cone_hal_cuda_leave(&visit, CONE_OK);
}

static cone_status copy(hal_cuda_device *device, CUstream stream, hal_direction direction, void *to,
                        const void *from, size_t size, cone_error *error) {
  if (direction == HAL_TO_DEVICE) {
    return HAL_CUDA_CALL(device, error, cuMemcpyHtoDAsync, address_of(to), from, size, stream);
  }
  if (direction == HAL_TO_HOST) {
    return HAL_CUDA_CALL(device, error, cuMemcpyDtoHAsync, to, address_of(from), size, stream);
  }
  return HAL_CUDA_CALL(device, error, cuMemcpyDtoDAsync, address_of(to), address_of(from), size,
                       stream);
}

cone_status cone_hal_cuda_copy(hal_device *device, hal_queue queue, hal_direction direction,
                               void *to, const void *from, size_t size, cone_error *error) {
  if (!size) {
    return CONE_OK;
  }
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  return cone_hal_cuda_leave(&visit,
                             copy(cuda, cuda->queues[queue], direction, to, from, size, error));
}

static cone_status follow(hal_cuda_device *device, CUstream stream, cone_error *error) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = device->driver->cuStreamIsCapturing(stream, &capture);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the image is in the legacy default stream, which cannot be used while "
                          "a blocking stream is capturing a graph");
  }
  CONE_TRY(cone_hal_cuda_check(device, result, "cuStreamIsCapturing", error));
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    return cone_error_set(error, CONE_UNSUPPORTED, "the image's stream is capturing a graph");
  }
  CUcontext context = NULL;
  CONE_TRY(HAL_CUDA_CALL(device, error, cuStreamGetCtx, stream, &context));
  if (context != device->context) {
    /* Our event cannot be recorded in the stream of another context. */
    return HAL_CUDA_CALL(device, error, cuStreamSynchronize, stream);
  }
  CONE_TRY(HAL_CUDA_CALL(device, error, cuEventRecord, device->handover, stream));
  for (int queue = 0; queue < HAL_QUEUE_COUNT; ++queue) {
    CONE_TRY(HAL_CUDA_CALL(device, error, cuStreamWaitEvent, device->queues[queue],
                           device->handover, 0));
  }
  return CONE_OK;
}

cone_status cone_hal_cuda_adopt(hal_device *device, const void *memory, size_t size, void *stream,
                                cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  const cone_status status = check_reachable(cuda, memory, size, "the image", error);
  return cone_hal_cuda_leave(&visit, status == CONE_OK ? follow(cuda, stream, error) : status);
}
