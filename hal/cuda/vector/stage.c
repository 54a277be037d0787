/* Each block leaves its own sums, and the host adds them up in order. */
#include "hal/cuda/vector/stage.h"

#include "hal/base.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/vector/kernels.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_vector_fatbin[];

enum { SHARES_BYTES = HAL_STEP_SHARES * sizeof(hal_terms) };

#define KERNEL_NAME(NAME, name) "cone_vector_" #name,
static const char *const names[HAL_STEP_COUNT] = {HAL_STEPS(KERNEL_NAME)};

typedef struct cuda_vector {
  hal_device *device;
  hal_cuda_module *module;
  hal_cuda_kernel kernels[HAL_STEP_COUNT];
  void *shares, *host_shares;
} cuda_vector;

static hal_needs needs(void) {
  return (hal_needs){sizeof(cuda_vector) + SHARES_BYTES, SHARES_BYTES};
}

static void destroy(hal_vector *stage) {
  cuda_vector *vector = (cuda_vector *)stage;
  if (vector) {
    hal_device *device = vector->device;
    device->backend->release(device, HAL_DEVICE, vector->shares);
    device->backend->release(device, HAL_STAGING, vector->host_shares);
    cone_hal_cuda_unload(device, vector->module);
    cone_hal_release(&device->options.allocator, vector);
  }
}

static cone_status set_up(cuda_vector *vector, cone_error *error) {
  hal_device *device = vector->device;
  CONE_TRY(cone_hal_cuda_load(device, cone_cuda_vector_fatbin, &vector->module, error));
  for (int kind = 0; kind < HAL_STEP_COUNT; ++kind) {
    CONE_TRY(
        cone_hal_cuda_find(device, vector->module, names[kind], 0, &vector->kernels[kind], error));
  }
  CONE_TRY(device->backend->allocate(device, HAL_DEVICE, SHARES_BYTES, &vector->shares, error));
  return device->backend->allocate(device, HAL_STAGING, SHARES_BYTES, &vector->host_shares, error);
}

static cone_status create(hal_device *device, hal_vector **stage, cone_error *error) {
  *stage = NULL;
  cuda_vector *vector = cone_hal_allocate_zeros(&device->options.allocator, sizeof *vector, error);
  if (!vector) {
    return CONE_OUT_OF_MEMORY;
  }
  vector->device = device;
  const cone_status status = set_up(vector, error);
  if (status != CONE_OK) {
    destroy((hal_vector *)vector);
    return status;
  }
  *stage = (hal_vector *)vector;
  return CONE_OK;
}

static cone_status run(hal_vector *stage, const hal_step *step, hal_terms *sums,
                       cone_error *error) {
  cuda_vector *vector = (cuda_vector *)stage;
  hal_device *device = vector->device;
  const int32_t blocks = (int32_t)cone_min(cone_hal_piece_count(step), HAL_STEP_SHARES);
  const hal_cuda_vector_parameters parameters = {*step, vector->shares, blocks};
  const hal_cuda_shape shape = {.grid = {(uint32_t)blocks, 1, 1},
                                .block = {HAL_CUDA_VECTOR_THREADS, 1, 1}};
  CONE_TRY(cone_hal_cuda_launch(device, &vector->kernels[step->kind], &shape, &parameters, error));
  if (sums) {
    CONE_TRY(device->backend->copy(device, HAL_COMPUTE, HAL_TO_HOST, vector->host_shares,
                                   vector->shares, (size_t)blocks * sizeof *sums, error));
  }
  CONE_TRY(device->backend->drain(device, error));
  if (sums) {
    *sums = cone_hal_total(vector->host_shares, blocks);
  }
  return CONE_OK;
}

const hal_vector_stage cone_hal_cuda_vector = {needs, create, destroy, run};
