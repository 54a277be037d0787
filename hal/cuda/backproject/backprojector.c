/* The backprojection stage's buffers and launches. choice.c picks its kernel. */
#include "hal/cuda/backproject/backprojector.h"

#include "hal/base.h"
#include "hal/cuda/backproject/choice.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/motion/launch.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_general_fatbin[];
extern const unsigned char cone_cuda_tensor_fatbin[];
extern const unsigned char cone_cuda_tile_fatbin[];

/* Kernels count the chunks of a launch's images in 32 bits, and step some way past them. */
#define MOST_LAUNCH_CHUNKS ((int64_t)1 << 30)
/* Under a display's watchdog, the voxels that a multiprocessor masks in one launch. */
#define MASKED_PER_LAUNCH ((int64_t)1 << 19)

enum {
  SECTOR_BYTES = 32, /* the unit of a device's caches; rows start on one */
  FEW_VIEWS = 32
};

struct hal_backprojector {
  hal_device *device;
  hal_backprojector_setup setup; /* without its pointers to the host */
  const hal_cuda_variant *variant;
  hal_cuda_path least_path;
  hal_cuda_module *general_module, *other_module;
  hal_cuda_kernel kernel, fallback, load_peak, load_batch, mask, clear, pack;
  hal_cuda_mover mover;     /* takes the place of `kernel` if the object moves */
  hal_cuda_layout filtered; /* the batch that it holds */
  void *pixels;             /* the border before the first view, and then filtered.data */
  void *cells;              /* NULL if the kernel reads none */
  int packed;               /* nonzero: the cells are those of the batch */
  int32_t cleared_rows;     /* the height of the band for which the pixels' borders are zero */
};

static hal_cuda_format format_of(const hal_cuda_variant *variant) {
  if (variant->precision != CONE_PRECISION_MIXED) {
    return HAL_CUDA_FLOAT32;
  }
  return variant->tiling.element == HAL_CUDA_PIXEL_PAIRS ? HAL_CUDA_BINARY16_PAIRS
                                                         : HAL_CUDA_BINARY16;
}

static int64_t pixel_bytes(const hal_cuda_variant *variant) {
  return format_of(variant) == HAL_CUDA_BINARY16 ? sizeof(uint16_t) : sizeof(float);
}

static int has_cells(const hal_cuda_variant *variant) {
  return cone_hal_cuda_is_cell(variant->tiling.element);
}

/* A row takes an odd number of sectors, so that those below it lie in other banks of a cache. */
static hal_cuda_images images_of(int64_t row_bytes, int32_t rows) {
  const int64_t sectors = cone_divide_up(row_bytes, SECTOR_BYTES) | 1;
  return (hal_cuda_images){.chunks = (int32_t)(sectors * SECTOR_BYTES / HAL_CUDA_CHUNK_BYTES),
                           .rows = rows};
}

static hal_cuda_images pixel_images(const hal_cuda_variant *variant, int32_t columns,
                                    int32_t rows) {
  return images_of((columns + HAL_CUDA_BORDER) * pixel_bytes(variant), rows + HAL_CUDA_BORDER);
}

/* A cell holds the row below it too, so the last row of the border needs none. */
static hal_cuda_images cell_images(const hal_cuda_variant *variant, int32_t columns, int32_t rows) {
  return images_of((int64_t)(columns + 2 * HAL_CUDA_BORDER) * variant->tiling.element_bytes,
                   rows + 2 * HAL_CUDA_BORDER - 1);
}

static int64_t bytes_of(hal_cuda_images images, int32_t views) {
  return (int64_t)images.chunks * HAL_CUDA_CHUNK_BYTES * images.rows * views;
}

/* The border before the first view: its rows, and the end of the row before those. */
static int64_t leading_bytes(const hal_cuda_variant *variant, int32_t columns) {
  return bytes_of(pixel_images(variant, columns, 0), 1) + SECTOR_BYTES;
}

static int64_t filtered_bytes(const hal_cuda_variant *variant,
                              const hal_backprojector_setup *setup) {
  return leading_bytes(variant, setup->columns) +
         bytes_of(pixel_images(variant, setup->columns, setup->max_rows), setup->max_views);
}

static int64_t cell_bytes(const hal_cuda_variant *variant, const hal_backprojector_setup *setup) {
  return has_cells(variant)
             ? bytes_of(cell_images(variant, setup->columns, setup->max_rows), setup->max_views)
             : 0;
}

static hal_needs backprojector_needs(const hal_device *device, const hal_backprojector_setup *setup,
                                     const hal_advice *advice) {
  (void)device;
  const hal_cuda_variant *variant = cone_hal_cuda_advised_variant(advice);
  return (hal_needs){.host = sizeof(hal_backprojector),
                     .device = filtered_bytes(variant, setup) + cell_bytes(variant, setup) +
                               (int64_t)sizeof(float)};
}

static cone_status find_small_kernels(hal_backprojector *backprojector, cone_error *error) {
  hal_device *device = backprojector->device;
  CONE_TRY(
      cone_hal_cuda_load(device, cone_cuda_general_fatbin, &backprojector->general_module, error));
  hal_cuda_module *module = backprojector->general_module;
  CONE_TRY(
      cone_hal_cuda_find(device, module, "cone_clear_borders", 0, &backprojector->clear, error));
  CONE_TRY(
      cone_hal_cuda_find(device, module, "cone_load_peak", 0, &backprojector->load_peak, error));
  CONE_TRY(
      cone_hal_cuda_find(device, module, "cone_load_batch", 0, &backprojector->load_batch, error));
  if (has_cells(backprojector->variant)) {
    CONE_TRY(cone_hal_cuda_find(device, module, "cone_pack_cells", 0, &backprojector->pack, error));
  }
  return cone_hal_cuda_find(device, module, "cone_mask_field", 0, &backprojector->mask, error);
}

static cone_status find_backprojection_kernels(hal_backprojector *backprojector,
                                               cone_error *error) {
  hal_device *device = backprojector->device;
  const hal_cuda_variant *variant = backprojector->variant;
  hal_cuda_module *general = backprojector->general_module;
  if (variant->module == HAL_CUDA_GENERAL_MODULE) {
    return cone_hal_cuda_find(device, general, variant->function, 0, &backprojector->kernel, error);
  }
  if (variant->module == HAL_CUDA_TENSOR_MODULE) {
    CONE_TRY(cone_hal_cuda_find(device, general, cone_hal_cuda_fallback_variant()->function, 0,
                                &backprojector->fallback, error));
  }
  CONE_TRY(cone_hal_cuda_load(device,
                              variant->module == HAL_CUDA_TILE_MODULE ? cone_cuda_tile_fatbin
                                                                      : cone_cuda_tensor_fatbin,
                              &backprojector->other_module, error));
  /* Pushed views may need larger windows than the planned ones. */
  return cone_hal_cuda_find(device, backprojector->other_module, variant->function,
                            (size_t)device->info.shared_memory_per_block, &backprojector->kernel,
                            error);
}

static cone_status allocate(hal_backprojector *backprojector, int64_t bytes, void **memory,
                            cone_error *error) {
  hal_device *device = backprojector->device;
  return device->backend->allocate(device, HAL_DEVICE, (size_t)bytes, memory, error);
}

static cone_status prepare(hal_backprojector *backprojector, cone_error *error) {
  const hal_cuda_variant *variant = backprojector->variant;
  const hal_backprojector_setup *setup = &backprojector->setup;
  hal_cuda_layout *filtered = &backprojector->filtered;
  CONE_TRY(find_small_kernels(backprojector, error));
  CONE_TRY(find_backprojection_kernels(backprojector, error));
  filtered->format = format_of(variant);
  filtered->columns = setup->columns;
  filtered->detector_rows = setup->rows;
  filtered->pitch = (int32_t)(pixel_images(variant, setup->columns, 0).chunks *
                              (HAL_CUDA_CHUNK_BYTES / pixel_bytes(variant)));
  CONE_TRY(allocate(backprojector, filtered_bytes(variant, setup), &backprojector->pixels, error));
  filtered->data = (char *)backprojector->pixels + leading_bytes(variant, setup->columns);
  if (has_cells(variant)) {
    CONE_TRY(allocate(backprojector, cell_bytes(variant, setup), &backprojector->cells, error));
  }
  if (variant->precision == CONE_PRECISION_MIXED) {
    void *peak = NULL;
    CONE_TRY(allocate(backprojector, sizeof(float), &peak, error));
    filtered->peak = peak;
  }
  /* No batch ever writes the ends of the rows, or the border before the first view. */
  CONE_TRY(cone_hal_cuda_fill(backprojector->device, backprojector->pixels, 0,
                              (size_t)filtered_bytes(variant, setup), error));
  return backprojector->device->backend->drain(backprojector->device, error);
}

static void destroy_backprojector(hal_backprojector *backprojector) {
  if (backprojector) {
    hal_device *device = backprojector->device;
    device->backend->release(device, HAL_DEVICE, backprojector->filtered.peak);
    device->backend->release(device, HAL_DEVICE, backprojector->cells);
    device->backend->release(device, HAL_DEVICE, backprojector->pixels);
    cone_hal_cuda_unload(device, backprojector->mover.module);
    cone_hal_cuda_unload(device, backprojector->other_module);
    cone_hal_cuda_unload(device, backprojector->general_module);
    cone_hal_release(&device->options.allocator, backprojector);
  }
}

static cone_status create_backprojector(hal_device *device, const hal_backprojector_setup *setup,
                                        const hal_advice *advice, hal_backprojector **backprojector,
                                        cone_error *error) {
  *backprojector = NULL;
  hal_backprojector *made =
      cone_hal_allocate_zeros(&device->options.allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = device;
  made->variant = cone_hal_cuda_advised_variant(advice);
  made->least_path = cone_hal_cuda_advised_path(advice);
  made->setup = *setup;
  made->setup.kernel = NULL;
  made->setup.views = NULL;
  cone_status status = prepare(made, error);
  if (status == CONE_OK && setup->motion.frames) {
    status = cone_hal_cuda_motion_load(device, advice, &made->mover, error);
  }
  if (status != CONE_OK) {
    destroy_backprojector(made);
    return status;
  }
  *backprojector = made;
  return CONE_OK;
}

hal_cuda_layout cone_hal_cuda_begin_batch(hal_backprojector *backprojector,
                                          const hal_batch *batch) {
  hal_cuda_layout *filtered = &backprojector->filtered;
  filtered->rows = batch->rows;
  filtered->view_count = batch->view_count;
  filtered->view_stride = (int64_t)filtered->pitch * (batch->rows.count + HAL_CUDA_BORDER);
  backprojector->packed = 0;
  if (backprojector->cleared_rows != batch->rows.count) {
    backprojector->cleared_rows = 0;
  }
  return *filtered;
}

static cone_status launch_strided(hal_backprojector *backprojector, const hal_cuda_kernel *kernel,
                                  int64_t items, const void *parameters, cone_error *error) {
  const hal_cuda_shape shape = cone_hal_cuda_strided_shape(backprojector->device, kernel, items);
  return cone_hal_cuda_launch(backprojector->device, kernel, &shape, parameters, error);
}

static cone_status load_batch(hal_backprojector *backprojector, const hal_batch *batch,
                              const float *plain, cone_error *error) {
  const hal_cuda_load_parameters job = {cone_hal_cuda_begin_batch(backprojector, batch), plain};
  const int64_t pixels = (int64_t)job.filtered.columns * batch->rows.count * batch->view_count;
  if (job.filtered.peak) {
    CONE_TRY(cone_hal_cuda_fill(backprojector->device, job.filtered.peak, 0, sizeof(float), error));
    CONE_TRY(launch_strided(backprojector, &backprojector->load_peak, pixels, &job, error));
  }
  return launch_strided(backprojector, &backprojector->load_batch, pixels, &job, error);
}

static cone_status pack_cells(hal_backprojector *backprojector,
                              const hal_cuda_backproject_parameters *job, cone_error *error) {
  const hal_cuda_tiling *tiling = &backprojector->variant->tiling;
  const hal_cuda_pack_parameters pack = {job->filtered, job->images, tiling->element};
  const int64_t items = job->images.chunks * cone_divide_up(job->images.rows, HAL_CUDA_PACK_ROWS);
  const hal_cuda_shape shape = {
      .grid = {cone_divide_up(items, HAL_CUDA_PACK_THREADS), job->filtered.view_count, 1},
      .block = {HAL_CUDA_PACK_THREADS, 1, 1}};
  return cone_hal_cuda_launch(backprojector->device, &backprojector->pack, &shape, &pack, error);
}

/* The borders between the views move when the band's height changes. */
static cone_status clear_borders(hal_backprojector *backprojector, hal_cuda_images pixels,
                                 cone_error *error) {
  if (has_cells(backprojector->variant) ||
      backprojector->cleared_rows == backprojector->filtered.rows.count) {
    return CONE_OK;
  }
  pixels.data = backprojector->filtered.data;
  const hal_cuda_border_parameters job = {pixels, backprojector->setup.max_views,
                                          backprojector->filtered.format};
  const int64_t words =
      pixels.chunks * (int64_t)(HAL_CUDA_CHUNK_BYTES / sizeof(uint32_t)) * job.view_count;
  CONE_TRY(launch_strided(backprojector, &backprojector->clear, words, &job, error));
  backprojector->cleared_rows = backprojector->filtered.rows.count;
  return CONE_OK;
}

static hal_cuda_shape shape_of(const hal_cuda_tiling *tiling, const hal_slab *slab,
                               int32_t shared_bytes) {
  const int32_t *tile = tiling->tile;
  return (hal_cuda_shape){
      .grid = {cone_divide_up(slab->size[0], tile[0]), cone_divide_up(slab->size[1], tile[1]),
               cone_divide_up(slab->slices.first % tile[2] + slab->slices.count, tile[2])},
      .block = {HAL_CUDA_BLOCK_THREADS, 1, 1},
      .shared_bytes = shared_bytes};
}

static int32_t views_per_launch(const hal_backprojector *backprojector,
                                const hal_cuda_variant *variant, hal_cuda_images images) {
  const hal_backprojector_setup *setup = &backprojector->setup;
  const double view_bytes = (double)setup->columns * setup->rows * variant->tiling.element_bytes;
  const double voxels = (double)setup->size[0] * setup->size[1] * setup->size[2];
  /* Blocks that drift far apart among large views lose each other's rows from the L2 cache, which
   * then costs more than passes over the volume do. And a slower kernel than was advised takes
   * fewer views at once, so that no launch gets longer. */
  const int few = variant != backprojector->variant ||
                  (variant->module == HAL_CUDA_GENERAL_MODULE && variant->tiling.tile[2] > 1 &&
                   view_bytes * FEW_VIEWS > 2 * sizeof(float) * voxels);
  const int64_t most = MOST_LAUNCH_CHUNKS / ((int64_t)images.chunks * images.rows);
  return (int32_t)cone_max(cone_min(few ? FEW_VIEWS : HAL_CUDA_LAUNCH_VIEWS, most), 1);
}

static cone_status backproject_batch(hal_backprojector *backprojector, const hal_batch *batch,
                                     const hal_slab *slab, cone_error *error) {
  const hal_cuda_variant *advised = backprojector->variant;
  hal_backprojector_setup setup = backprojector->setup;
  setup.views = batch->host_views;
  setup.view_count = batch->view_count;
  const hal_cuda_fit fit = cone_hal_cuda_fit(advised, &backprojector->device->info, &setup);
  const hal_cuda_variant *variant = fit.objection ? cone_hal_cuda_fallback_variant() : advised;
  const hal_cuda_kernel *kernel = fit.objection ? &backprojector->fallback : &backprojector->kernel;
  const hal_cuda_shape shape =
      shape_of(&variant->tiling, slab, fit.objection ? 0 : fit.shared_bytes);

  const hal_cuda_images pixels = pixel_images(advised, setup.columns, batch->rows.count);
  CONE_TRY(clear_borders(backprojector, pixels, error));
  if (setup.motion.frames) {
    return cone_hal_cuda_motion_run(backprojector->device, &backprojector->mover, &setup.motion,
                                    &backprojector->filtered, batch, slab, error);
  }
  hal_cuda_backproject_parameters job = {
      .filtered = backprojector->filtered,
      .slab = *slab,
      .images =
          has_cells(variant) ? cell_images(variant, setup.columns, batch->rows.count) : pixels,
      .window_rows = fit.window_rows,
      .least_path = backprojector->least_path};
  const int32_t step = views_per_launch(backprojector, variant, job.images);
  for (int32_t first = 0; first < batch->view_count; first += step) {
    job.views = batch->views + first;
    job.filtered.view_count = (int32_t)cone_min(batch->view_count - first, step);
    job.filtered.data = (char *)backprojector->filtered.data + bytes_of(pixels, first);
    job.images.data = has_cells(variant)
                          ? (char *)backprojector->cells + bytes_of(job.images, first)
                          : job.filtered.data;
    if (has_cells(variant) && !backprojector->packed) {
      CONE_TRY(pack_cells(backprojector, &job, error));
    }
    CONE_TRY(cone_hal_cuda_launch(backprojector->device, kernel, &shape, &job, error));
    job.slab.overwrite = 0;
  }
  backprojector->packed = has_cells(variant);
  return CONE_OK;
}

static cone_status mask_slab(hal_backprojector *backprojector, const hal_field *field,
                             const hal_slab *slab, cone_error *error) {
  const cone_device_info *info = &backprojector->device->info;
  const int64_t slice = (int64_t)slab->size[0] * slab->size[1];
  const int64_t step = info->watchdog
                           ? cone_max(MASKED_PER_LAUNCH * info->multiprocessors / slice, 1)
                           : slab->slices.count;
  hal_cuda_mask_parameters job = {.slab = *slab, .everything = !field};
  if (field) {
    job.field = *field;
  }
  for (int64_t done = 0; done < slab->slices.count; done += step) {
    job.slab.data = slab->data + done * slab->stride[2];
    job.slab.slices = (hal_range){slab->slices.first + (int32_t)done,
                                  (int32_t)cone_min(step, slab->slices.count - done)};
    CONE_TRY(launch_strided(backprojector, &backprojector->mask, slice * job.slab.slices.count,
                            &job, error));
  }
  return CONE_OK;
}

static cone_status advise(const hal_device *device, const hal_backprojector_setup *setup,
                          hal_advice *advice, cone_error *error) {
  if (!setup->motion.frames) {
    return cone_hal_cuda_advise(device, setup, advice, error);
  }
  hal_backprojector_setup still = *setup;
  still.kernel = "general:fallback";
  CONE_TRY(cone_hal_cuda_advise(device, &still, advice, error));
  return cone_hal_cuda_motion_advise(setup, advice, error);
}

const hal_backproject_stage cone_hal_cuda_backproject = {.advise = advise,
                                                         .needs = backprojector_needs,
                                                         .create = create_backprojector,
                                                         .destroy = destroy_backprojector,
                                                         .load = load_batch,
                                                         .run = backproject_batch,
                                                         .mask = mask_slab};
