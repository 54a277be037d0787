#include "hal/cuda/transpose/stage.h"

#include "hal/cuda/driver/launch.h"
#include "hal/os/memory.h"
#include "hal/transpose.h"

extern const unsigned char cone_cuda_transpose_fatbin[];

struct hal_transposer {
  hal_device *device;
  hal_cuda_module *module;
  hal_cuda_kernel kernel;
};

static void destroy(hal_transposer *stage) {
  if (stage) {
    cone_hal_cuda_unload(stage->device, stage->module);
    cone_hal_release(&stage->device->options.allocator, stage);
  }
}

static cone_status create(hal_device *device, hal_transposer **stage, cone_error *error) {
  *stage = NULL;
  hal_transposer *made = cone_hal_allocate_zeros(&device->options.allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = device;
  cone_status status = cone_hal_cuda_load(device, cone_cuda_transpose_fatbin, &made->module, error);
  if (status == CONE_OK) {
    status =
        cone_hal_cuda_find(device, made->module, "cone_transpose_step", 0, &made->kernel, error);
  }
  if (status != CONE_OK) {
    destroy(made);
    return status;
  }
  *stage = made;
  return CONE_OK;
}

static cone_status run(hal_transposer *stage, const hal_transposition *job, cone_error *error) {
  const hal_cuda_shape shape =
      cone_hal_cuda_strided_shape(stage->device, &stage->kernel, cone_hal_transpose_items(job));
  return cone_hal_cuda_launch(stage->device, &stage->kernel, &shape, job, error);
}

const hal_transpose_stage cone_hal_cuda_transpose = {
    .create = create, .destroy = destroy, .run = run};
