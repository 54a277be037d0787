/* The projector's choice of kernel, its buffers and its launches. */
#include "hal/cuda/project/stage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/project/kernels.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_project_fatbin[];

/* What one multiprocessor does in 40 ms, by a cautious estimate from an H100. */
#define UPDATES_A_MULTIPROCESSOR 2e8

enum {
  /* A launch cannot be interrupted, so it has at most this many tiles for each multiprocessor. */
  TILES_A_LAUNCH = 128,
  TILES_UNDER_A_WATCHDOG = 8,
  BUSY_TILES = 2, /* with fewer for each multiprocessor, smaller tiles are faster */
  BATCH_VIEWS = 2 * HAL_CUDA_RAY_VIEWS,
  /* A cell is below 2^10, so this many bits are left for the planes of a ray. */
  PLANE_BITS = 20
};

typedef struct variant {
  const char *name;
  int32_t side;
  const char *halves, *floats, *spread;
} variant;

#define VARIANT(side)                                                                              \
  {"joseph-" #side, side, "cone_project_halves_" #side, "cone_project_floats_" #side,              \
   "cone_project_spread_" #side}

/* Wider tiles set up each ray less often. */
static const variant variants[] = {VARIANT(36), VARIANT(24), VARIANT(16)};

enum { VARIANT_COUNT = sizeof variants / sizeof *variants };

struct hal_projector {
  hal_device *device;
  const variant *variant;
  hal_cuda_module *module;
  hal_cuda_kernel load, main, finish;
  hal_cuda_project_parameters parameters; /* all but the job */
};

static int by_rays(cone_operator operation) {
  return operation == CONE_OPERATOR_FORWARD || operation == CONE_OPERATOR_TRANSPOSE;
}

/* The cells, the frames and a counter. */
static int64_t shared_bytes(const variant *kernel) {
  return HAL_CUDA_RAY_CELLS((int64_t)kernel->side) * (int64_t)sizeof(float) +
         (HAL_CUDA_RAY_VIEWS + 1) * (int64_t)HAL_CUDA_RAY_FRAME_BYTES;
}

static int64_t tiles_in_a_layer(const variant *kernel, const int32_t size[3]) {
  return cone_divide_up(size[0], kernel->side) * cone_divide_up(size[1], kernel->side);
}

/* NULL if the forced kernel is unknown or does not fit the device. */
static const variant *choose(const hal_device *device, const hal_projector_setup *setup) {
  for (const variant *kernel = variants; kernel < variants + VARIANT_COUNT; ++kernel) {
    const int64_t tiles =
        tiles_in_a_layer(kernel, setup->size) * cone_divide_up(setup->size[2], HAL_CUDA_RAY_SLICES);
    const int suits = tiles >= BUSY_TILES * (int64_t)device->info.multiprocessors ||
                      kernel == variants + VARIANT_COUNT - 1;
    if (shared_bytes(kernel) <= device->info.shared_memory_per_block &&
        (setup->kernel ? strcmp(setup->kernel, kernel->name) == 0 : suits)) {
      return kernel;
    }
  }
  return NULL;
}

static int is_mixed(const hal_projector_setup *setup) {
  return setup->operation == CONE_OPERATOR_FORWARD && setup->precision == CONE_PRECISION_MIXED;
}

static cone_status advise(const hal_device *device, const hal_projector_setup *setup,
                          hal_advice *advice, cone_error *error) {
  const variant *kernel = choose(device, setup);
  if (!kernel) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the projector has no kernel \"%s\" for this GPU; the kernels are "
                          "joseph-16, and joseph-24 and joseph-36 where their tiles fit",
                          setup->kernel);
  }
  const int forward = setup->operation == CONE_OPERATOR_FORWARD;
  const int traces = by_rays(setup->operation);
  *advice =
      (hal_advice){.kernel = traces ? kernel->name : "sample",
                   .precision = is_mixed(setup) ? CONE_PRECISION_MIXED : CONE_PRECISION_SINGLE,
                   .slab_alignment = forward  ? HAL_CUDA_RAY_VIEWS
                                     : traces ? HAL_CUDA_RAY_SLICES
                                              : HAL_CUDA_SAMPLED_SLICES,
                   .batch_views = forward ? CONE_MAX_GRID_SIZE : BATCH_VIEWS,
                   .updates_per_call =
                       UPDATES_A_MULTIPROCESSOR * device->info.multiprocessors / (traces ? 1 : 4)};
  return CONE_OK;
}

static int64_t sums_bytes(const hal_beam *beam, int64_t views) {
  return cone_min(views, HAL_CUDA_RAY_VIEWS) * beam->columns *
         cone_round_up(beam->rows, HAL_ROW_GROUP) * (int64_t)sizeof(int32_t);
}

static hal_needs needs(const hal_device *device, const hal_projector_setup *setup) {
  (void)device;
  const int forward = setup->operation == CONE_OPERATOR_FORWARD;
  return (hal_needs){sizeof(hal_projector),
                     (int64_t)sizeof(uint32_t) +
                         (forward ? sums_bytes(&setup->beam, setup->max_views) : 0)};
}

static void destroy(hal_projector *projector) {
  if (projector) {
    hal_device *device = projector->device;
    device->backend->release(device, HAL_DEVICE, projector->parameters.sums);
    device->backend->release(device, HAL_DEVICE, projector->parameters.peak);
    cone_hal_cuda_unload(device, projector->module);
    cone_hal_release(&device->options.allocator, projector);
  }
}

static cone_status prepare(hal_projector *self, const hal_projector_setup *setup,
                           cone_error *error) {
  hal_device *device = self->device;
  const int forward = setup->operation == CONE_OPERATOR_FORWARD;
  const char *traces = !forward          ? self->variant->spread
                       : is_mixed(setup) ? self->variant->halves
                                         : self->variant->floats;
  CONE_TRY(cone_hal_cuda_load(device, cone_cuda_project_fatbin, &self->module, error));
  CONE_TRY(cone_hal_cuda_find(device, self->module,
                              forward ? "cone_project_peak" : "cone_project_load", 0, &self->load,
                              error));
  CONE_TRY(
      by_rays(setup->operation)
          ? cone_hal_cuda_find(device, self->module, traces, (size_t)shared_bytes(self->variant),
                               &self->main, error)
          : cone_hal_cuda_find(device, self->module, "cone_project_sample", 0, &self->main, error));
  void *memory = NULL;
  CONE_TRY(device->backend->allocate(device, HAL_DEVICE, sizeof(uint32_t), &memory, error));
  self->parameters.peak = memory;
  if (forward) {
    CONE_TRY(
        cone_hal_cuda_find(device, self->module, "cone_project_finish", 0, &self->finish, error));
    CONE_TRY(device->backend->allocate(
        device, HAL_DEVICE, (size_t)sums_bytes(&setup->beam, setup->max_views), &memory, error));
    self->parameters.sums = memory;
  }
  return CONE_OK;
}

static cone_status create(hal_device *device, const hal_projector_setup *setup,
                          hal_projector **projector, cone_error *error) {
  *projector = NULL;
  hal_projector *made = cone_hal_allocate(&device->options.allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  const double planes = fmax(setup->size[0], fmax(setup->size[1], setup->size[2]));
  *made = (hal_projector){.device = device,
                          .variant = choose(device, setup),
                          .parameters = {.beam = setup->beam,
                                         .operation = setup->operation,
                                         .gain = (float)exp2(PLANE_BITS - ceil(log2(planes)))}};
  const cone_status status = prepare(made, setup, error);
  if (status != CONE_OK) {
    destroy(made);
    return status;
  }
  *projector = made;
  return CONE_OK;
}

static hal_cuda_project_parameters parameters_of(const hal_projector *self,
                                                 const hal_projection *job) {
  hal_cuda_project_parameters all = self->parameters;
  all.job = *job;
  all.pitch = (int32_t)cone_round_up(job->pixels.size[1], HAL_ROW_GROUP);
  return all;
}

static cone_status launch_strided(const hal_projector *self, const hal_cuda_kernel *kernel,
                                  int64_t items, const hal_cuda_project_parameters *all,
                                  cone_error *error) {
  const hal_cuda_shape shape = cone_hal_cuda_strided_shape(self->device, kernel, items);
  return cone_hal_cuda_launch(self->device, kernel, &shape, all, error);
}

/* Brings the index with the shortest stride to the front. */
static void put_packed_first(hal_block *block) {
  for (int m = 1; m < 3; ++m) {
    if (block->size[m] > 1 &&
        (block->size[0] == 1 || llabs(block->stride[m]) < llabs(block->stride[0]))) {
      const hal_block before = *block;
      block->stride[0] = before.stride[m], block->stride[m] = before.stride[0];
      block->size[0] = before.size[m], block->size[m] = before.size[0];
    }
  }
}

static cone_status load(hal_projector *self, const hal_projection *job, cone_error *error) {
  hal_cuda_project_parameters all = parameters_of(self, job);
  CONE_TRY(cone_hal_cuda_fill(self->device, all.peak, 0, sizeof *all.peak, error));
  if (all.operation != CONE_OPERATOR_FORWARD) {
    return launch_strided(self, &self->load, cone_hal_cuda_row_groups(&all), &all, error);
  }
  put_packed_first(&all.job.voxels);
  const int64_t lines = (int64_t)all.job.voxels.size[1] * all.job.voxels.size[2];
  return launch_strided(self, &self->load, lines * HAL_CUDA_RAY_COLUMN, &all, error);
}

static cone_status trace(const hal_projector *self, hal_cuda_project_parameters all,
                         cone_error *error) {
  const cone_device_info *info = &self->device->info;
  const hal_block whole = all.job.voxels;
  const int64_t tiles =
      (int64_t)info->multiprocessors * (info->watchdog ? TILES_UNDER_A_WATCHDOG : TILES_A_LAUNCH);
  const int64_t step =
      cone_max(tiles / tiles_in_a_layer(self->variant, whole.size), 1) * HAL_CUDA_RAY_SLICES;
  for (int64_t z = 0; z < whole.size[2]; z += step) {
    hal_block *part = &all.job.voxels;
    part->data = whole.data + z * whole.stride[2];
    part->first[2] = whole.first[2] + (int32_t)z;
    part->size[2] = (int32_t)cone_min(whole.size[2] - z, step);
    const hal_cuda_shape shape = {.grid = {cone_divide_up(part->size[0], self->variant->side),
                                           cone_divide_up(part->size[1], self->variant->side),
                                           cone_divide_up(part->size[2], HAL_CUDA_RAY_SLICES)},
                                  .block = {HAL_CUDA_RAY_THREADS, 1, 1},
                                  .shared_bytes = shared_bytes(self->variant)};
    CONE_TRY(cone_hal_cuda_launch(self->device, &self->main, &shape, &all, error));
  }
  return CONE_OK;
}

static cone_status run(hal_projector *self, const hal_projection *job, cone_error *error) {
  hal_cuda_project_parameters all = parameters_of(self, job);
  if (!by_rays(all.operation)) {
    return launch_strided(self, &self->main, cone_hal_cuda_voxel_runs(&job->voxels), &all, error);
  }
  for (int32_t first = 0; first < job->pixels.size[2]; first += HAL_CUDA_RAY_VIEWS) {
    const int32_t views = (int32_t)cone_min(job->pixels.size[2] - first, HAL_CUDA_RAY_VIEWS);
    all.job.rays = job->rays + first;
    all.job.pixels.size[2] = views;
    if (all.operation == CONE_OPERATOR_TRANSPOSE) {
      all.job.loaded = job->loaded + (int64_t)first * all.beam.columns * all.pitch;
      all.job.overwrite = job->overwrite && first == 0;
      CONE_TRY(trace(self, all, error));
      continue;
    }
    all.job.pixels.data = job->pixels.data + first * job->pixels.stride[2];
    CONE_TRY(
        cone_hal_cuda_fill(self->device, all.sums, 0, (size_t)sums_bytes(&all.beam, views), error));
    CONE_TRY(trace(self, all, error));
    CONE_TRY(launch_strided(self, &self->finish, cone_hal_cuda_row_groups(&all), &all, error));
  }
  return CONE_OK;
}

const hal_project_stage cone_hal_cuda_project = {.advise = advise,
                                                 .needs = needs,
                                                 .create = create,
                                                 .destroy = destroy,
                                                 .load = load,
                                                 .run = run};
