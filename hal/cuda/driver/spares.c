#include "hal/cuda/driver/spares.h"

/* A spare may be this many times the size that is wanted, so that similar jobs share buffers. */
enum { MOST_EXCESS = 2 };

static void free_handle(const hal_cuda_device *device, hal_cuda_kind kind, void *handle) {
  if (kind == HAL_CUDA_MODULE) {
    (void)device->driver->cuModuleUnload(handle);
  } else if (kind == HAL_CUDA_PINNED_BUFFER) {
    (void)device->driver->cuMemFreeHost(handle);
  } else {
    (void)device->driver->cuMemFree((CUdeviceptr)(uintptr_t)handle);
  }
}

static void free_noted(hal_cuda_device *device, int32_t index) {
  free_handle(device, device->noted[index].kind, device->noted[index].handle);
  device->noted[index] = device->noted[--device->noted_count];
}

void *cone_hal_cuda_take_spare(hal_cuda_device *device, hal_cuda_resource wanted) {
  hal_cuda_resource *best = NULL;
  for (int32_t k = 0; k < device->noted_count; ++k) {
    hal_cuda_resource *spare = &device->noted[k];
    if (spare->use != HAL_CUDA_IN_USE && spare->kind == wanted.kind &&
        spare->fatbin == wanted.fatbin && spare->size >= wanted.size &&
        spare->size / MOST_EXCESS <= wanted.size && (!best || spare->size < best->size)) {
      best = spare;
    }
  }
  if (!best) {
    return NULL;
  }
  best->use = HAL_CUDA_IN_USE;
  return best->handle;
}

void cone_hal_cuda_note(hal_cuda_device *device, hal_cuda_resource made) {
  if (device->base.options.cache && device->noted_count < HAL_CUDA_MOST_NOTED) {
    made.use = HAL_CUDA_IN_USE;
    device->noted[device->noted_count++] = made;
  }
}

void cone_hal_cuda_give_back(hal_cuda_device *device, hal_cuda_kind kind, void *handle) {
  for (int32_t k = 0; k < device->noted_count; ++k) {
    if (device->noted[k].kind != kind || device->noted[k].handle != handle) {
      continue;
    }
    /* Freeing waits for work in progress, so keeping must too. */
    if (device->base.backend->drain(&device->base, NULL) == CONE_OK) {
      device->noted[k].use = HAL_CUDA_GIVEN_BACK;
    } else {
      free_noted(device, k);
    }
    return;
  }
  free_handle(device, kind, handle);
}

int cone_hal_cuda_trim_spares(hal_cuda_device *device, int64_t limit) {
  const int32_t before = device->noted_count;
  for (int32_t k = before - 1; k >= 0; --k) {
    const hal_cuda_resource *spare = &device->noted[k];
    if (spare->kind == HAL_CUDA_MODULE || spare->use == HAL_CUDA_IN_USE) {
      continue;
    }
    if (spare->use == HAL_CUDA_GIVEN_BACK && (int64_t)spare->size <= limit) {
      limit -= (int64_t)spare->size;
    } else {
      free_noted(device, k);
    }
  }
  return device->noted_count < before;
}

void cone_hal_cuda_free_spares(hal_cuda_device *device) {
  while (device->noted_count) {
    free_noted(device, 0);
  }
}

int64_t cone_hal_cuda_offer_spares(hal_cuda_device *device) {
  int64_t bytes = 0;
  for (int32_t k = 0; k < device->noted_count; ++k) {
    hal_cuda_resource *spare = &device->noted[k];
    spare->use = HAL_CUDA_OFFERED;
    bytes += spare->kind == HAL_CUDA_DEVICE_BUFFER ? (int64_t)spare->size : 0;
  }
  return bytes;
}
