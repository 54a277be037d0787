#include "hal/cpu/backprojector.h"

#include <string.h>

#include "hal/base.h"
#include "hal/correct.h"
#include "hal/cpu/simd/variants.h"
#include "hal/os/memory.h"

/* Each batch reads and writes the whole slab once, which costs as much as a few views. */
enum { BATCH_VIEWS = 64 };

/* Threads idle at the end of a call, so each should have this many tiles in it. */
enum { TILES_A_THREAD = 8 };

/* What one lane of one thread does in 40 ms on the general path. */
#define UPDATES_A_LANE 2e6

/* The tiles that a slab meets are numbered along x, then y, then z, so that those in work at one
 * time share a few rows of the views. */
int64_t cone_hal_cpu_count_tiles(const hal_slab *slab) {
  const int64_t layers = cone_divide_up(slab->slices.first + slab->slices.count, CPU_TILE_Z) -
                         slab->slices.first / CPU_TILE_Z;
  return cone_divide_up(slab->size[0], CPU_TILE_X) * cone_divide_up(slab->size[1], CPU_TILE_Y) *
         layers;
}

static cone_status advise(const hal_device *device, const hal_backprojector_setup *setup,
                          hal_advice *advice, cone_error *error) {
  const cpu_variant *variant = NULL;
  CONE_TRY(cone_hal_cpu_find_variant(setup->kernel, &variant, error));
  const hal_slab volume = {.size = {setup->size[0], setup->size[1]}, .slices = {0, setup->size[2]}};
  const int32_t threads = device->options.threads;
  const int64_t shares =
      cone_hal_cpu_count_tiles(&volume) / (threads > 1 ? TILES_A_THREAD * threads : 1);
  *advice = (hal_advice){.kernel = variant->name,
                         .shares = (int32_t)cone_min(shares, BATCH_VIEWS),
                         .precision = CONE_PRECISION_SINGLE,
                         .slab_alignment = CPU_TILE_Z,
                         .batch_views = setup->motion.frames ? HAL_MOTION_VIEWS : BATCH_VIEWS,
                         .updates_per_call =
                             UPDATES_A_LANE * variant->kernels()->lanes * device->options.threads};
  return CONE_OK;
}

static size_t store_bytes(const hal_backprojector_setup *setup) {
  const cpu_layout layout = cone_hal_cpu_layout(setup->columns, (hal_range){0, setup->max_rows});
  return (size_t)(layout.view_pitch * setup->max_views) * sizeof(float);
}

static size_t sums_bytes(const hal_device *device) {
  return (size_t)device->options.threads * CPU_TILE_VOXELS * sizeof(float);
}

static size_t lines_bytes(const hal_device *device, const hal_backprojector_setup *setup) {
  return setup->motion.frames ? (size_t)device->options.threads * sizeof(cpu_moving_line) : 0;
}

static hal_needs backprojector_needs(const hal_device *device, const hal_backprojector_setup *setup,
                                     const hal_advice *advice) {
  (void)advice;
  return (hal_needs){(int64_t)(sizeof(cpu_backprojector) + store_bytes(setup) + sums_bytes(device) +
                               lines_bytes(device, setup)),
                     0};
}

static void destroy_backprojector(hal_backprojector *backprojector) {
  cpu_backprojector *self = (cpu_backprojector *)backprojector;
  if (self) {
    const cone_allocator *allocator = &self->device->base.options.allocator;
    cone_hal_release(allocator, self->lines);
    cone_hal_release(allocator, self->sums);
    cone_hal_release(allocator, self->store.memory);
    cone_hal_release(allocator, self);
  }
}

static cone_status create_backprojector(hal_device *device, const hal_backprojector_setup *setup,
                                        const hal_advice *advice, hal_backprojector **backprojector,
                                        cone_error *error) {
  *backprojector = NULL;
  const cpu_variant *variant = NULL;
  CONE_TRY(cone_hal_cpu_find_variant(advice->kernel, &variant, error));
  const cone_allocator *allocator = &device->options.allocator;
  cpu_backprojector *made = cone_hal_allocate(allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  *made = (cpu_backprojector){.device = (cpu_device *)device,
                              .kernels = variant->kernels(),
                              .fastest = variant->fastest,
                              .size = {setup->size[0], setup->size[1], setup->size[2]},
                              .store.layout.columns = setup->columns,
                              .motion = setup->motion};
  if (!(made->store.memory = cone_hal_allocate(allocator, store_bytes(setup), error)) ||
      !(made->sums = cone_hal_allocate(allocator, sums_bytes(device), error)) ||
      (made->motion.frames &&
       !(made->lines = cone_hal_allocate(allocator, lines_bytes(device, setup), error)))) {
    destroy_backprojector((hal_backprojector *)made);
    return CONE_OUT_OF_MEMORY;
  }
  *backprojector = (hal_backprojector *)made;
  return CONE_OK;
}

static cone_status load_batch(hal_backprojector *backprojector, const hal_batch *batch,
                              const float *plain, cone_error *error) {
  cpu_backprojector *self = (cpu_backprojector *)backprojector;
  return cone_hal_cpu_store_load(&self->store, self->device, batch, plain, error);
}

typedef struct slab_job {
  const cpu_backprojector *backprojector;
  const hal_slab *slab;
  const hal_batch *batch; /* to add */
  const hal_field *field; /* to mask */
  int64_t first_tile;
} slab_job;

cpu_tile cone_hal_cpu_find_tile(const cpu_backprojector *self, const hal_slab *slab, int64_t index,
                                int32_t worker) {
  const int64_t across = cone_divide_up(slab->size[0], CPU_TILE_X);
  const int64_t down = cone_divide_up(slab->size[1], CPU_TILE_Y);
  const int64_t x = index % across * CPU_TILE_X;
  const int64_t y = index / across % down * CPU_TILE_Y;
  const int64_t z = (index / across / down + slab->slices.first / CPU_TILE_Z) * CPU_TILE_Z;
  const int thin = self->size[2] <= CPU_THIN_SLICES;
  const int64_t depth = cone_round_up(self->size[2] - z, thin ? 1 : self->kernels->lanes);
  const int64_t first = cone_max(slab->slices.first - z, 0);
  const int64_t end = cone_min(slab->slices.first + slab->slices.count - z, CPU_TILE_Z);
  return (cpu_tile){.first = {(int32_t)x, (int32_t)y, (int32_t)z},
                    .size = {(int32_t)cone_min(slab->size[0] - x, CPU_TILE_X),
                             (int32_t)cone_min(slab->size[1] - y, CPU_TILE_Y),
                             (int32_t)cone_min(depth, CPU_TILE_Z)},
                    .slices = {(int32_t)first, (int32_t)(end - first)},
                    .thin = thin,
                    .sums = self->sums + (int64_t)worker * CPU_TILE_VOXELS};
}

/* The first view from `view` on that the tile does not miss, or the number of views. */
static int32_t next_view(const slab_job *job, const cpu_tile *tile, int32_t view,
                         cpu_footprint *footprint) {
  const cpu_backprojector *self = job->backprojector;
  for (; view < job->batch->view_count; ++view) {
    cone_hal_cpu_footprint(tile, &job->batch->views[view], &self->store.layout,
                           self->kernels->lanes, self->fastest, footprint);
    if (footprint->path != CPU_MISSED) {
      break;
    }
  }
  return view;
}

static cone_status backproject_tile(void *user, int64_t index, int32_t worker, cone_error *error) {
  const slab_job *job = user;
  const cpu_backprojector *self = job->backprojector;
  const cpu_store *store = &self->store;
  const int32_t view_count = job->batch->view_count;
  CONE_TRY(cone_hal_cpu_poll(self->device, error));
  const cpu_tile tile =
      cone_hal_cpu_find_tile(job->backprojector, job->slab, job->first_tile + index, worker);
  memset(tile.sums, 0, CPU_TILE_VOXELS * sizeof *tile.sums);
  if (self->lines) {
    CONE_TRY(cone_hal_cpu_add_moving(self, job->batch, &tile, &self->lines[worker], error));
    self->kernels->write_tile(&tile, job->slab);
    return CONE_OK;
  }
  cpu_footprint coming;
  for (int32_t view = next_view(job, &tile, 0, &coming); view < view_count;) {
    const cpu_footprint footprint = coming;
    const float *const pixels = cone_hal_cpu_view(store, view);
    view = next_view(job, &tile, view + 1, &coming);
    const cpu_window next = view < view_count
                                ? cone_hal_cpu_window(store, view, coming.columns, coming.rows)
                                : (cpu_window){NULL, 0, 0};
    self->kernels->add_view(&tile, &store->layout, &footprint, pixels, next);
    CONE_TRY(cone_hal_cpu_poll(self->device, error));
  }
  self->kernels->write_tile(&tile, job->slab);
  return CONE_OK;
}

static cone_status backproject_batch(hal_backprojector *backprojector, const hal_batch *batch,
                                     const hal_slab *slab, cone_error *error) {
  const cpu_backprojector *self = (cpu_backprojector *)backprojector;
  const int64_t shares = cone_max(batch->shares, 1);
  slab_job job = {self, slab, batch, NULL, cone_hal_cpu_count_tiles(slab) * batch->share / shares};
  const int64_t end = cone_hal_cpu_count_tiles(slab) * (batch->share + 1) / shares;
  return cone_hal_pool_run(self->device->pool, end - job.first_tile, backproject_tile, &job, error);
}

static cone_status mask_tile(void *user, int64_t index, int32_t worker, cone_error *error) {
  const slab_job *job = user;
  const hal_slab *slab = job->slab;
  CONE_TRY(cone_hal_cpu_poll(job->backprojector->device, error));
  const cpu_tile tile = cone_hal_cpu_find_tile(job->backprojector, job->slab, index, worker);
  const int32_t first = tile.first[2] + tile.slices.first;
  for (int32_t z = first; z < first + tile.slices.count; ++z) {
    float *const slice = slab->data + (z - slab->slices.first) * slab->stride[2];
    for (int32_t y = tile.first[1]; y < tile.first[1] + tile.size[1]; ++y) {
      for (int32_t x = tile.first[0]; x < tile.first[0] + tile.size[0]; ++x) {
        if (!job->field || !cone_hal_in_field(job->field, x, y, z)) {
          slice[x * slab->stride[0] + y * slab->stride[1]] = slab->background;
        }
      }
    }
  }
  return CONE_OK;
}

static cone_status mask_slab(hal_backprojector *backprojector, const hal_field *field,
                             const hal_slab *slab, cone_error *error) {
  const cpu_backprojector *self = (cpu_backprojector *)backprojector;
  slab_job job = {self, slab, NULL, field, 0};
  return cone_hal_pool_run(self->device->pool, cone_hal_cpu_count_tiles(slab), mask_tile, &job,
                           error);
}

const hal_backproject_stage cone_hal_cpu_backproject = {.advise = advise,
                                                        .needs = backprojector_needs,
                                                        .create = create_backprojector,
                                                        .destroy = destroy_backprojector,
                                                        .load = load_batch,
                                                        .run = backproject_batch,
                                                        .mask = mask_slab};
