/* The hierarchical stage's buffers and launches. A batch is rectified once. Then, for each layer of
 * the slab and as many blocks as the scratch holds, three kernels find how each view sees each
 * block, make the coarse views, and backproject them. */
#include "hal/cuda/hierarchical/stage.h"

#include <string.h>

#include "hal/base.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/hierarchical/taps.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_hierarchical_fatbin[];

#define KERNEL_NAME "hierarchical"
/* The direct updates that one multiprocessor replaces in 40 ms. An H100's does more. */
#define UPDATES_A_CALL 2.4e9
/* Under a display's watchdog, the windows that a multiprocessor resamples in one launch. */
#define WINDOWS_A_LAUNCH 8192

enum {
  /* Filters, distance weights and differences raise a magnitude by less than 2^8. */
  HEADROOM = 7,
  MOST_BATCH_VIEWS = 4096,
  MOST_GRID_DEPTH = 65535,
  /* The coarse views may take this many times the bytes of the rectified batch. Launches for few
   * blocks end with idle multiprocessors, so it is as much as the plan can be expected to bear. */
  SCRATCH_SHARE = 4
};

enum { PEAK, RECTIFY, SIGHTS, RESAMPLE, ADD, KERNEL_COUNT };

enum { TAPS, VIEWS, PEAK_VALUE, RECTIFIED, SIGHT_LIST, COARSE_VIEWS, COARSE, BUFFER_COUNT };

typedef struct layout {
  int32_t most_coarse, most_blocks, most_pitch;
  int64_t bytes[BUFFER_COUNT];
} layout;

struct hal_hierarchical {
  hal_device *device;
  hal_cuda_module *module;
  hal_cuda_kernel kernels[KERNEL_COUNT];
  layout sizes;
  void *buffers[BUFFER_COUNT];
  hal_cuda_hierarchical_parameters job;
};

static cone_status advise(const hal_device *device, const hal_hierarchical_setup *setup,
                          hal_advice *advice, cone_error *error) {
  if (setup->kernel && strcmp(setup->kernel, KERNEL_NAME) != 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the hierarchical method has no kernel '%s' on a GPU; its one kernel is "
                          "'" KERNEL_NAME "'",
                          setup->kernel);
  }
  if (setup->precision == CONE_PRECISION_SINGLE) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "on a GPU the hierarchical method holds views in 16 bits, so `precision` "
                          "must be mixed");
  }
  *advice = (hal_advice){.kernel = KERNEL_NAME,
                         .precision = CONE_PRECISION_MIXED,
                         .slab_alignment = HAL_CUDA_LAYER,
                         .batch_views = MOST_BATCH_VIEWS,
                         .updates_per_call = UPDATES_A_CALL * device->info.multiprocessors};
  return CONE_OK;
}

static double coarse_steps(const hal_hierarchy *h, double angle) {
  return fabs(angle) * h->coarse_views / (2 * CONE_PI);
}

/* The ray through a block turns at most 1 / nearest times as fast as the source, and never leads or
 * lags it by more than the fan angle. */
static int32_t count_coarse_views(const hal_hierarchical_setup *setup) {
  const hal_hierarchy *h = setup->hierarchy;
  double arc = 0;
  for (int64_t first = 0; first < setup->view_count; first += setup->max_views) {
    const int64_t last = cone_min(first + setup->max_views, setup->view_count) - 1;
    arc = fmax(arc, fabs(setup->views[last].angle - setup->views[first].angle));
  }
  const double turn = fmin(arc / h->nearest, arc + 2 * asin(1 - h->nearest));
  return (int32_t)ceil(coarse_steps(h, turn)) + HAL_ANGLE_TAPS + 1;
}

/* The most views that lie within one step of the coarse views. */
static int32_t count_crowd(const hal_hierarchical_setup *setup) {
  int32_t crowd = 1;
  for (int32_t first = 0, k = 0; k < setup->view_count; ++k) {
    while (coarse_steps(setup->hierarchy, setup->views[k].angle - setup->views[first].angle) > 1) {
      ++first;
    }
    crowd = (int32_t)cone_max(crowd, k - first + 1);
  }
  return crowd;
}

static int32_t apron_of(const hal_hierarchy *h, int32_t layer) {
  return cone_hal_apron(h, (hal_range){layer, HAL_CUDA_LAYER});
}

/* The two words more put the four pairs that a warp reads in different banks. */
static int32_t pitch_of(int32_t apron) {
  return (int32_t)cone_round_up(HAL_CUDA_LAYER + 2 * apron, HAL_CUDA_RESAMPLE_ROWS) + 2;
}

static int64_t shared_bytes(int32_t pitch, int32_t stage_views) {
  return (HAL_CUDA_TILE_PAIRS * (int64_t)sizeof(uint32_t) * pitch + HAL_CUDA_ADD_ENTRY_BYTES) * 2 *
         stage_views;
}

static int32_t cells_of(int32_t pixels) {
  return (int32_t)cone_divide_up(pixels + HAL_CUDA_PATCH, HAL_CUDA_CELL);
}

static layout lay_out(const hal_device *device, const hal_hierarchical_setup *setup) {
  const hal_hierarchy *h = setup->hierarchy;
  const int32_t last_layer = (setup->size[2] - 1) / HAL_CUDA_LAYER * HAL_CUDA_LAYER;
  layout sizes = {.most_coarse = count_coarse_views(setup),
                  .most_pitch =
                      pitch_of((int32_t)cone_max(apron_of(h, 0), apron_of(h, last_layer)))};
  const int64_t rectified = (int64_t)sizeof(uint16_t) * HAL_CUDA_CELL * HAL_CUDA_CELL *
                            cells_of(h->size[0]) * cells_of(setup->max_rows) * setup->max_views;
  const int64_t pair = sizes.most_pitch * (int64_t)sizeof(uint32_t);
  const int64_t block = pair * cone_hal_window_width(h->side) / 2 * sizes.most_coarse;
  int64_t blocks = cone_min(SCRATCH_SHARE * rectified / block, MOST_GRID_DEPTH);
  if (device->info.watchdog) {
    blocks = cone_min(blocks, (int64_t)WINDOWS_A_LAUNCH * device->info.multiprocessors /
                                  cone_max(setup->max_views, sizes.most_coarse));
  }
  const int64_t all = (int64_t)h->blocks[0] * h->blocks[1];
  blocks = cone_divide_up(all, cone_divide_up(all, cone_max(blocks, 1)));
  sizes.most_blocks = (int32_t)blocks;
  sizes.bytes[TAPS] = sizeof(hal_cuda_taps);
  sizes.bytes[VIEWS] = setup->view_count * (int64_t)sizeof(hal_upright_view);
  sizes.bytes[PEAK_VALUE] = sizeof(float);
  sizes.bytes[RECTIFIED] = rectified;
  sizes.bytes[SIGHT_LIST] = blocks * setup->max_views * (int64_t)sizeof(hal_cuda_sight);
  sizes.bytes[COARSE_VIEWS] = blocks * sizes.most_coarse * (int64_t)sizeof(hal_coarse_view);
  sizes.bytes[COARSE] = blocks * block + pair * 2 * HAL_CUDA_TILE_PAIRS;
  return sizes;
}

static hal_needs needs(const hal_device *device, const hal_hierarchical_setup *setup) {
  const layout sizes = lay_out(device, setup);
  hal_needs sum = {sizeof(hal_hierarchical) + sizeof(hal_cuda_taps), 0};
  for (int name = 0; name < BUFFER_COUNT; ++name) {
    sum.device += sizes.bytes[name];
  }
  return sum;
}

static cone_status upload_tables(hal_hierarchical *stage, const hal_hierarchical_setup *setup,
                                 hal_cuda_taps *taps, cone_error *error) {
  hal_device *device = stage->device;
  const int64_t *bytes = stage->sizes.bytes;
  cone_hal_cuda_pack_taps(setup->filters, taps);
  CONE_TRY(device->backend->copy(device, HAL_COMPUTE, HAL_TO_DEVICE, stage->buffers[TAPS], taps,
                                 sizeof *taps, error));
  CONE_TRY(device->backend->copy(device, HAL_COMPUTE, HAL_TO_DEVICE, stage->buffers[VIEWS],
                                 setup->views, (size_t)bytes[VIEWS], error));
  return cone_hal_cuda_fill(device, stage->buffers[COARSE], 0, (size_t)bytes[COARSE], error);
}

static cone_status find_kernels(hal_hierarchical *stage, cone_error *error) {
  static const char *const names[KERNEL_COUNT] = {
      "cone_hierarchical_peak", "cone_hierarchical_rectify", "cone_hierarchical_sights",
      "cone_hierarchical_resample", "cone_hierarchical_add"};
  const int64_t shared = shared_bytes(stage->sizes.most_pitch, stage->job.stage_views);
  CONE_TRY(cone_hal_cuda_load(stage->device, cone_cuda_hierarchical_fatbin, &stage->module, error));
  for (int name = 0; name < KERNEL_COUNT; ++name) {
    CONE_TRY(cone_hal_cuda_find(stage->device, stage->module, names[name],
                                name == ADD ? (size_t)shared : 0, &stage->kernels[name], error));
  }
  return CONE_OK;
}

static cone_status prepare(hal_hierarchical *stage, const hal_hierarchical_setup *setup,
                           cone_error *error) {
  hal_device *device = stage->device;
  const layout *sizes = &stage->sizes;
  void **buffers = stage->buffers;
  for (int name = 0; name < BUFFER_COUNT; ++name) {
    CONE_TRY(device->backend->allocate(device, HAL_DEVICE, (size_t)sizes->bytes[name],
                                       &buffers[name], error));
  }
  stage->job = (hal_cuda_hierarchical_parameters){
      .hierarchy = *setup->hierarchy,
      .taps = buffers[TAPS],
      .columns = setup->columns,
      .peak = buffers[PEAK_VALUE],
      .headroom = HEADROOM - (int32_t)ceil(log2(count_crowd(setup))),
      .rectified = buffers[RECTIFIED],
      .cells = {cells_of(setup->hierarchy->size[0]), 0},
      .sights = buffers[SIGHT_LIST],
      .coarse_views = buffers[COARSE_VIEWS],
      .most_coarse = sizes->most_coarse,
      .coarse = (uint32_t *)buffers[COARSE] + (int64_t)HAL_CUDA_TILE_PAIRS * sizes->most_pitch,
      .stage_views = shared_bytes(sizes->most_pitch, HAL_CUDA_STAGE_VIEWS) <=
                             device->info.shared_memory_per_block
                         ? HAL_CUDA_STAGE_VIEWS
                         : HAL_CUDA_STAGE_VIEWS / 2};
  CONE_TRY(find_kernels(stage, error));

  hal_cuda_taps *taps = cone_hal_allocate(&device->options.allocator, sizeof *taps, error);
  if (!taps) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status = upload_tables(stage, setup, taps, error);
  /* Even after a failure, a copy may still be reading the taps. */
  const cone_status drained = device->backend->drain(device, status == CONE_OK ? error : NULL);
  cone_hal_release(&device->options.allocator, taps);
  return status == CONE_OK ? drained : status;
}

static void destroy(hal_hierarchical *stage) {
  if (stage) {
    hal_device *device = stage->device;
    for (int name = 0; name < BUFFER_COUNT; ++name) {
      device->backend->release(device, HAL_DEVICE, stage->buffers[name]);
    }
    cone_hal_cuda_unload(device, stage->module);
    cone_hal_release(&device->options.allocator, stage);
  }
}

static cone_status create(hal_device *device, const hal_hierarchical_setup *setup,
                          hal_hierarchical **stage, cone_error *error) {
  *stage = NULL;
  hal_hierarchical *made = cone_hal_allocate_zeros(&device->options.allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = device;
  made->sizes = lay_out(device, setup);
  const cone_status status = prepare(made, setup, error);
  if (status != CONE_OK) {
    destroy(made);
    return status;
  }
  *stage = made;
  return CONE_OK;
}

static cone_status launch(hal_hierarchical *stage, int name, hal_cuda_shape shape,
                          cone_error *error) {
  return cone_hal_cuda_launch(stage->device, &stage->kernels[name], &shape, &stage->job, error);
}

static cone_status launch_strided(hal_hierarchical *stage, int name, int64_t items,
                                  cone_error *error) {
  return launch(stage, name,
                cone_hal_cuda_strided_shape(stage->device, &stage->kernels[name], items), error);
}

static cone_status rectify(hal_hierarchical *stage, const hal_filtered_batch *batch,
                           cone_error *error) {
  hal_cuda_hierarchical_parameters *job = &stage->job;
  job->batch = *batch;
  job->views = (const hal_upright_view *)stage->buffers[VIEWS] + batch->views.first;
  job->cells[1] = cells_of(batch->rectified_rows.count);
  CONE_TRY(cone_hal_cuda_fill(stage->device, job->peak, 0, sizeof *job->peak, error));
  CONE_TRY(launch_strided(stage, PEAK,
                          (int64_t)job->columns * batch->rows.count * batch->views.count, error));
  const hal_cuda_shape shape = {
      .grid = {(uint32_t)cone_divide_up(job->cells[0], HAL_CUDA_RECTIFY_COLUMNS / HAL_CUDA_CELL),
               (uint32_t)cone_divide_up(job->cells[1], HAL_CUDA_RECTIFY_ROWS / HAL_CUDA_CELL),
               (uint32_t)batch->views.count},
      .block = {HAL_CUDA_RECTIFY_THREADS, 1, 1}};
  return launch(stage, RECTIFY, shape, error);
}

/* Takes job.blocks through job.layer. */
static cone_status add_blocks(hal_hierarchical *stage, cone_error *error) {
  const hal_cuda_hierarchical_parameters *job = &stage->job;
  const int32_t side = job->hierarchy.side;
  const int64_t blocks = job->blocks.count;
  CONE_TRY(launch_strided(stage, SIGHTS, blocks * cone_hal_cuda_sight_items(job), error));
  const int64_t warps = blocks * job->row_tiles.count *
                        cone_divide_up(cone_hal_window_width(side), HAL_CUDA_RESAMPLE_SAMPLES);
  const hal_cuda_shape resampling = {
      .grid = {(uint32_t)cone_divide_up(warps * stage->device->info.warp_size,
                                        HAL_CUDA_RESAMPLE_THREADS),
               1, 1},
      .block = {HAL_CUDA_RESAMPLE_THREADS, 1, 1}};
  CONE_TRY(launch(stage, RESAMPLE, resampling, error));
  const uint32_t tiles = (uint32_t)side / HAL_CUDA_ADD_SIDE;
  const hal_cuda_shape adding = {.grid = {tiles, tiles, (uint32_t)blocks},
                                 .block = {HAL_CUDA_ADD_THREADS, 1, 1},
                                 .shared_bytes =
                                     (uint32_t)shared_bytes(job->pitch, job->stage_views)};
  return launch(stage, ADD, adding, error);
}

static cone_status run(hal_hierarchical *stage, const hal_slab *slab, cone_error *error) {
  hal_cuda_hierarchical_parameters *job = &stage->job;
  const hal_hierarchy *h = &job->hierarchy;
  const int32_t end = slab->slices.first + slab->slices.count, all = h->blocks[0] * h->blocks[1];
  job->slab = *slab;
  for (job->layer = slab->slices.first / HAL_CUDA_LAYER * HAL_CUDA_LAYER; job->layer < end;
       job->layer += HAL_CUDA_LAYER) {
    job->apron = apron_of(h, job->layer);
    job->pitch = pitch_of(job->apron);
    const int64_t first_row = cone_max(slab->slices.first - job->layer, 0);
    const int64_t end_row = cone_min(end - job->layer, HAL_CUDA_LAYER) + 2 * (int64_t)job->apron;
    job->row_tiles.first = (int32_t)(first_row / HAL_CUDA_RESAMPLE_ROWS);
    job->row_tiles.count =
        (int32_t)cone_divide_up(end_row, HAL_CUDA_RESAMPLE_ROWS) - job->row_tiles.first;
    for (int32_t first = 0; first < all; first += stage->sizes.most_blocks) {
      job->blocks = (hal_range){first, (int32_t)cone_min(all - first, stage->sizes.most_blocks)};
      CONE_TRY(add_blocks(stage, error));
    }
  }
  return CONE_OK;
}

const hal_hierarchical_stage cone_hal_cuda_hierarchical = {.advise = advise,
                                                           .needs = needs,
                                                           .create = create,
                                                           .destroy = destroy,
                                                           .rectify = rectify,
                                                           .run = run};
