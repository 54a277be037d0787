#include "hal/cuda/motion/launch.h"

#include <string.h>

#include "hal/base.h"
#include "hal/cuda/motion/kernels.h"

extern const unsigned char cone_cuda_motion_fatbin[];

/* The cost of an update, and of a voxel's look-up in a frame, in updates of the kernel `general`.
 * They are the ratios of the instructions for compute capability 9.0. */
#define UPDATE_COST 1.5
#define LOOK_UP_COST 4.0

static const struct {
  const char *name, *function;
  int32_t slices;
} kernels[] = {{"motion", "cone_motion_backproject_8", 8},
               {"motion-thin", "cone_motion_backproject_4", 4}};

cone_status cone_hal_cuda_motion_advise(const hal_backprojector_setup *setup, hal_advice *advice,
                                        cone_error *error) {
  const int thin = setup->kernel ? strcmp(setup->kernel, kernels[1].name) == 0
                                 : setup->size[2] <= kernels[1].slices;
  if (setup->kernel && strcmp(setup->kernel, kernels[thin].name) != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the CUDA kernel '%s' cannot compensate motion; '%s' and '%s' do",
                          setup->kernel, kernels[0].name, kernels[1].name);
  }
  const double look_ups = fmin((double)setup->motion.frames / HAL_MOTION_VIEWS, 2);
  advice->kernel = kernels[thin].name;
  advice->slab_alignment = kernels[thin].slices;
  advice->batch_views = HAL_MOTION_VIEWS;
  advice->updates_per_call /= UPDATE_COST + LOOK_UP_COST * look_ups;
  return CONE_OK;
}

cone_status cone_hal_cuda_motion_load(hal_device *device, const hal_advice *advice,
                                      hal_cuda_mover *mover, cone_error *error) {
  const int thin = strcmp(advice->kernel, kernels[1].name) == 0;
  mover->slices = kernels[thin].slices;
  CONE_TRY(cone_hal_cuda_load(device, cone_cuda_motion_fatbin, &mover->module, error));
  return cone_hal_cuda_find(device, mover->module, kernels[thin].function, 0, &mover->kernel,
                            error);
}

cone_status cone_hal_cuda_motion_run(hal_device *device, const hal_cuda_mover *mover,
                                     const hal_motion *motion, const hal_cuda_layout *filtered,
                                     const hal_batch *batch, const hal_slab *slab,
                                     cone_error *error) {
  const int32_t slices = slab->slices.first % mover->slices + slab->slices.count;
  const hal_cuda_shape shape = {.grid = {cone_divide_up(slab->size[0], HAL_CUDA_MOTION_SIDE),
                                         cone_divide_up(slab->size[1], HAL_CUDA_MOTION_SIDE),
                                         cone_divide_up(slices, mover->slices)},
                                .block = {HAL_CUDA_MOTION_THREADS, 1, 1}};
  hal_cuda_motion_parameters job = {.filtered = *filtered, .slab = *slab, .motion = *motion};
  for (int32_t first = 0; first < batch->view_count; first += HAL_MOTION_VIEWS) {
    job.views = batch->views + first;
    job.filtered.view_count = (int32_t)cone_min(batch->view_count - first, HAL_MOTION_VIEWS);
    job.filtered.data = (float *)filtered->data + first * filtered->view_stride;
    cone_hal_motion_order(batch->host_views + first, job.filtered.view_count, job.order);
    CONE_TRY(cone_hal_cuda_launch(device, &mover->kernel, &shape, &job, error));
    job.slab.overwrite = 0;
  }
  return CONE_OK;
}
