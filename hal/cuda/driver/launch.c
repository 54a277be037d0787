#include "hal/cuda/driver/launch.h"

#include <stdio.h>
#include <stdlib.h>

#include "hal/base.h"
#include "hal/cuda/driver/context.h"
#include "hal/cuda/driver/spares.h"

/* Enough blocks to fill each multiprocessor several times over, so that their ends even out. */
enum { DEFAULT_THREADS = 256, BLOCKS_PER_MULTIPROCESSOR = 32 };

cone_status cone_hal_cuda_load(hal_device *device, const void *fatbin, hal_cuda_module **module,
                               cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  CUmodule loaded = NULL;
  hal_cuda_resource resource = {.kind = HAL_CUDA_MODULE, .fatbin = fatbin};
  *module = cone_hal_cuda_take_spare(cuda, resource);
  if (*module) {
    return CONE_OK;
  }
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  CONE_TRY(
      cone_hal_cuda_leave(&visit, HAL_CUDA_CALL(cuda, error, cuModuleLoadData, &loaded, fatbin)));
  *module = resource.handle = loaded;
  cone_hal_cuda_note(cuda, resource);
  return CONE_OK;
}

void cone_hal_cuda_unload(hal_device *device, hal_cuda_module *module) {
  if (module) {
    hal_cuda_device *cuda = cone_hal_cuda_device(device);
    hal_cuda_visit visit;
    (void)cone_hal_cuda_enter(cuda, &visit, NULL);
    cone_hal_cuda_give_back(cuda, HAL_CUDA_MODULE, module);
    cone_hal_cuda_leave(&visit, CONE_OK);
  }
}

static cone_status check_kernel(hal_cuda_device *device, CUresult result, const char *action,
                                const char *name, cone_error *error) {
  if (result == CUDA_SUCCESS) {
    return CONE_OK;
  }
  char what[160];
  (void)snprintf(what, sizeof what, "%s kernel %s", action, name);
  return cone_hal_cuda_check(device, result, what, error);
}

/* Even where modules are loaded lazily, cuModuleGetFunction loads the kernel's code. */
static CUresult find(const hal_cuda_driver *driver, CUmodule module, size_t shared_bytes,
                     hal_cuda_kernel *kernel) {
  CUresult result = driver->cuModuleGetFunction(&kernel->function, module, kernel->name);
  if (result == CUDA_SUCCESS && shared_bytes) {
    result = driver->cuFuncSetAttribute(kernel->function,
                                        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                        (int)cone_min((int64_t)shared_bytes, INT32_MAX));
  }
  if (result == CUDA_SUCCESS) {
    result = driver->cuFuncGetAttribute(&kernel->max_threads,
                                        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel->function);
  }
  return result;
}

cone_status cone_hal_cuda_find(hal_device *device, hal_cuda_module *module, const char *name,
                               size_t shared_bytes, hal_cuda_kernel *kernel, cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  *kernel = (hal_cuda_kernel){.name = name};
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  const CUresult result = find(cuda->driver, module, shared_bytes, kernel);
  return cone_hal_cuda_leave(&visit, check_kernel(cuda, result, "loading", name, error));
}

cone_status cone_hal_cuda_launch(hal_device *device, const hal_cuda_kernel *kernel,
                                 const hal_cuda_shape *shape, const void *parameters,
                                 cone_error *error) {
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  void *arguments[] = {(void *)parameters};
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  const CUresult result =
      cuda->driver->cuLaunchKernel(kernel->function, shape->grid[0], shape->grid[1], shape->grid[2],
                                   shape->block[0], shape->block[1], shape->block[2],
                                   shape->shared_bytes, cuda->queues[HAL_COMPUTE], arguments, NULL);
  if (result == CUDA_SUCCESS) {
    __atomic_store_n(&cuda->last_kernel, kernel->name, __ATOMIC_RELAXED);
  }
  return cone_hal_cuda_leave(&visit, check_kernel(cuda, result, "launching", kernel->name, error));
}

cone_status cone_hal_cuda_fill(hal_device *device, void *memory, unsigned char byte, size_t size,
                               cone_error *error) {
  if (!size) {
    return CONE_OK;
  }
  hal_cuda_device *cuda = cone_hal_cuda_device(device);
  hal_cuda_visit visit;
  CONE_TRY(cone_hal_cuda_enter(cuda, &visit, error));
  return cone_hal_cuda_leave(&visit, HAL_CUDA_CALL(cuda, error, cuMemsetD8Async, (uintptr_t)memory,
                                                   byte, size, cuda->queues[HAL_COMPUTE]));
}

/* The variable's value if it is a number, else `otherwise`, and in either case within the limits.
 */
static int32_t clamped_setting(const char *variable, int64_t otherwise, int32_t least,
                               int32_t most) {
  const char *text = getenv(variable);
  char *end = NULL;
  const int64_t value = text ? strtoll(text, &end, 10) : 0;
  const int is_number = text && *text && !*end;
  return (int32_t)cone_max(cone_min(is_number ? value : otherwise, most), least);
}

void cone_hal_cuda_choose_shape(hal_cuda_device *device) {
  const cone_device_info *info = &device->base.info;
  device->strided_threads = clamped_setting("CONEBEAM_CUDA_THREADS", DEFAULT_THREADS,
                                            info->warp_size, info->threads_per_block);
  device->strided_blocks = clamped_setting(
      "CONEBEAM_CUDA_BLOCKS", (int64_t)info->multiprocessors * BLOCKS_PER_MULTIPROCESSOR, 1,
      info->blocks_per_grid[0]);
}

hal_cuda_shape cone_hal_cuda_strided_shape(const hal_device *device, const hal_cuda_kernel *kernel,
                                           int64_t items) {
  const hal_cuda_device *cuda = (const hal_cuda_device *)device;
  const int64_t warp = device->info.warp_size;
  const int64_t threads =
      cone_max(cone_min(cuda->strided_threads, kernel->max_threads) / warp, 1) * warp;
  const int64_t blocks =
      cone_max(cone_min(cone_divide_up(items, threads), cuda->strided_blocks), 1);
  return (hal_cuda_shape){.grid = {(uint32_t)blocks, 1, 1}, .block = {(uint32_t)threads, 1, 1}};
}
