#include "hal/cuda/projector.h"

#include <string.h>

#include "hal/base.h"
#include "hal/cuda/device.h"
#include "hal/cuda/projector_kernels.h"
#include "hal/memory.h"

extern const unsigned char cone_cuda_projector_general_fatbin[];

/* Rows start on a 32-byte sector in either format. */
enum { PITCH_MULTIPLE = 16 };

struct hal_projector {
  hal_device *device;
  hal_cuda_layout filtered; /* the batch that it holds */
  hal_cuda_module *general_module;
  hal_cuda_kernel general, load_batch, mask;
};

cone_status cone_hal_cuda_advise(const hal_device *device, const hal_projector_setup *setup,
                                 hal_advice *advice, cone_error *error) {
  if (setup->kernel && strcmp(setup->kernel, "general") != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED, "there is no CUDA kernel named '%s'",
                          setup->kernel);
  }
  *advice = (hal_advice){.kernel = "general",
                         .precision = CONE_PRECISION_SINGLE,
                         .slab_alignment = HAL_CUDA_GENERAL_SLICES,
                         .batch_views = HAL_CUDA_LAUNCH_VIEWS,
                         .updates_per_call =
                             40.0 * device->info.multiprocessors * device->info.clock_khz};
  return CONE_OK;
}

static int64_t view_pixels(const hal_projector_setup *setup, int32_t rows) {
  return cone_round_up(setup->columns, PITCH_MULTIPLE) * rows;
}

hal_needs cone_hal_cuda_projector_needs(const hal_device *device, const hal_projector_setup *setup,
                                        const hal_advice *advice) {
  (void)device;
  (void)advice;
  return (hal_needs){.host = sizeof(hal_projector),
                     .device = view_pixels(setup, setup->max_rows) * setup->max_views * 4};
}

static cone_status prepare(hal_projector *projector, size_t bytes, cone_error *error) {
  hal_device *device = projector->device;
  CONE_TRY(cone_hal_cuda_load(device, cone_cuda_projector_general_fatbin,
                              &projector->general_module, error));
  hal_cuda_module *module = projector->general_module;
  CONE_TRY(cone_hal_cuda_find(device, module, "cone_backproject_general", 0, &projector->general,
                              error));
  CONE_TRY(cone_hal_cuda_find(device, module, "cone_load_batch", 0, &projector->load_batch, error));
  CONE_TRY(cone_hal_cuda_find(device, module, "cone_mask_field", 0, &projector->mask, error));
  return device->backend->allocate(device, HAL_DEVICE, bytes, &projector->filtered.data, error);
}

cone_status cone_hal_cuda_projector_create(hal_device *device, const hal_projector_setup *setup,
                                           const hal_advice *advice, hal_projector **projector,
                                           cone_error *error) {
  *projector = NULL;
  hal_projector *made = cone_hal_allocate_zeros(&device->options.allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = device;
  made->filtered = (hal_cuda_layout){.pitch = (int32_t)view_pixels(setup, 1),
                                     .columns = setup->columns,
                                     .detector_rows = setup->rows,
                                     .format = HAL_CUDA_FLOAT32};
  const cone_status status =
      prepare(made, (size_t)cone_hal_cuda_projector_needs(device, setup, advice).device, error);
  if (status != CONE_OK) {
    cone_hal_cuda_projector_destroy(made);
    return status;
  }
  *projector = made;
  return CONE_OK;
}

void cone_hal_cuda_projector_destroy(hal_projector *projector) {
  if (projector) {
    hal_device *device = projector->device;
    device->backend->release(device, HAL_DEVICE, projector->filtered.data);
    cone_hal_cuda_unload(device, projector->general_module);
    cone_hal_release(&device->options.allocator, projector);
  }
}

hal_cuda_layout cone_hal_cuda_begin_batch(hal_projector *projector, const hal_batch *batch) {
  hal_cuda_layout *filtered = &projector->filtered;
  filtered->rows = batch->rows;
  filtered->view_count = batch->view_count;
  filtered->view_stride = (int64_t)filtered->pitch * batch->rows.count;
  return *filtered;
}

static cone_status launch_strided(hal_projector *projector, const hal_cuda_kernel *kernel,
                                  int64_t items, const void *parameters, cone_error *error) {
  const hal_cuda_shape shape = cone_hal_cuda_strided_shape(projector->device, kernel, items);
  return cone_hal_cuda_launch(projector->device, kernel, &shape, parameters, error);
}

cone_status cone_hal_cuda_load_batch(hal_projector *projector, const hal_batch *batch,
                                     const float *plain, cone_error *error) {
  const hal_cuda_load_parameters job = {cone_hal_cuda_begin_batch(projector, batch), plain};
  const int64_t pixels = (int64_t)job.filtered.columns * batch->rows.count * batch->view_count;
  return launch_strided(projector, &projector->load_batch, pixels, &job, error);
}

cone_status cone_hal_cuda_backproject(hal_projector *projector, const hal_batch *batch,
                                      const hal_slab *slab, cone_error *error) {
  const hal_cuda_shape shape = {
      .grid = {cone_divide_up(slab->size[0], HAL_CUDA_TILE_SIDE),
               cone_divide_up(slab->size[1], HAL_CUDA_TILE_SIDE),
               cone_divide_up(slab->slices.first % HAL_CUDA_GENERAL_SLICES + slab->slices.count,
                              HAL_CUDA_GENERAL_SLICES)},
      .block = {HAL_CUDA_TILE_SIDE * HAL_CUDA_TILE_SIDE, 1, 1}};
  hal_cuda_backproject_parameters job = {projector->filtered, batch->views, *slab};
  for (int32_t first = 0; first < batch->view_count; first += HAL_CUDA_LAUNCH_VIEWS) {
    job.filtered.data = (float *)projector->filtered.data + first * job.filtered.view_stride;
    job.filtered.view_count = (int32_t)cone_min(batch->view_count - first, HAL_CUDA_LAUNCH_VIEWS);
    job.views = batch->views + first;
    CONE_TRY(cone_hal_cuda_launch(projector->device, &projector->general, &shape, &job, error));
    job.slab.overwrite = 0;
  }
  return CONE_OK;
}

cone_status cone_hal_cuda_mask(hal_projector *projector, const hal_field *field,
                               const hal_slab *slab, cone_error *error) {
  hal_cuda_mask_parameters job = {.slab = *slab, .everything = !field};
  if (field) {
    job.field = *field;
  }
  const int64_t voxels = (int64_t)slab->size[0] * slab->size[1] * slab->slices.count;
  return launch_strided(projector, &projector->mask, voxels, &job, error);
}
