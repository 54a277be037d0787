/* All work is done before its call returns, so queues need no state and a fence is a time stamp. */
#include "hal/cpu/device.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"

/* Bytes copied between two looks at the cancel flag. */
enum { COPY_STEP = 32 << 20 };

typedef struct cpu_fence {
  double seconds;
} cpu_fence;

cone_status cone_hal_cpu_poll(const cpu_device *device, cone_error *error) {
  return cone_hal_cancelled(&device->base)
             ? cone_error_set(error, CONE_CANCELLED, "the reconstruction was cancelled")
             : CONE_OK;
}

static void close_device(hal_device *device) {
  if (device) {
    const cone_allocator allocator = device->options.allocator;
    cone_hal_pool_destroy(((cpu_device *)device)->pool);
    cone_hal_release(&allocator, device);
  }
}

static cone_status open_device(const hal_options *options, hal_device **device, cone_error *error) {
  *device = NULL;
  cpu_device *made = cone_hal_allocate_zeros(&options->allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->base.backend = &cone_hal_cpu;
  made->base.options = *options;
  const int32_t threads = options->threads > 1 ? options->threads : 0;
  const cone_status status = cone_hal_pool_create(threads, &options->allocator, &made->pool, error);
  if (status != CONE_OK) {
    close_device(&made->base);
    return status;
  }
  *device = &made->base;
  return CONE_OK;
}

static cone_status allocate(hal_device *device, hal_space space, size_t size, void **memory,
                            cone_error *error) {
  (void)space;
  *memory = cone_hal_allocate(&device->options.allocator, size, error);
  return *memory ? CONE_OK : CONE_OUT_OF_MEMORY;
}

static void release(hal_device *device, hal_space space, void *memory) {
  (void)space;
  cone_hal_release(&device->options.allocator, memory);
}

static cone_status copy(hal_device *device, hal_queue queue, hal_direction direction, void *to,
                        const void *from, size_t size, cone_error *error) {
  (void)queue, (void)direction;
  for (size_t done = 0; done < size; done += COPY_STEP) {
    if (done) {
      CONE_TRY(cone_hal_cpu_poll((cpu_device *)device, error));
    }
    memcpy((char *)to + done, (const char *)from + done,
           size - done < COPY_STEP ? size - done : COPY_STEP);
  }
  return CONE_OK;
}

static cone_status adopt(hal_device *device, const void *memory, size_t size, void *stream,
                         cone_error *error) {
  (void)device, (void)memory, (void)size, (void)stream, (void)error;
  return CONE_OK;
}

static cone_status fence_create(hal_device *device, hal_fence **fence, cone_error *error) {
  *fence = cone_hal_allocate_zeros(&device->options.allocator, sizeof(cpu_fence), error);
  return *fence ? CONE_OK : CONE_OUT_OF_MEMORY;
}

static void fence_destroy(hal_device *device, hal_fence *fence) {
  cone_hal_release(&device->options.allocator, fence);
}

static cone_status record(hal_device *device, hal_queue queue, hal_fence *fence,
                          cone_error *error) {
  (void)device, (void)queue, (void)error;
  ((cpu_fence *)fence)->seconds = cone_hal_now();
  return CONE_OK;
}

static cone_status hold(hal_device *device, hal_queue queue, hal_fence *fence, cone_error *error) {
  (void)device, (void)queue, (void)fence, (void)error;
  return CONE_OK;
}

static cone_status wait_for(hal_device *device, hal_fence *fence, cone_error *error) {
  (void)device, (void)fence, (void)error;
  return CONE_OK;
}

static cone_status elapsed(hal_device *device, hal_fence *from, hal_fence *to, double *seconds,
                           cone_error *error) {
  (void)device, (void)error;
  *seconds = ((cpu_fence *)to)->seconds - ((cpu_fence *)from)->seconds;
  return CONE_OK;
}

static cone_status drain(hal_device *device, cone_error *error) {
  (void)device, (void)error;
  return CONE_OK;
}

const hal_backend cone_hal_cpu = {
    .hardware = CONE_HARDWARE_CPU,
    .memory = CONE_MEMORY_HOST,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .adopt = adopt,
    .fence_create = fence_create,
    .fence_destroy = fence_destroy,
    .record = record,
    .hold = hold,
    .wait = wait_for,
    .elapsed = elapsed,
    .drain = drain,
    .filter = &cone_hal_cpu_filter,
    .backproject = &cone_hal_cpu_backproject,
    .hierarchical = &cone_hal_cpu_hierarchical,
    .project = &cone_hal_cpu_project,
    .transpose = &cone_hal_cpu_transpose,
    .vector = &cone_hal_cpu_vector,
    .resample = &cone_hal_cpu_resample,
    .helical = &cone_hal_cpu_helical,
};
