/* The backprojection stage's buffers and launches. choice.c picks its kernel. */
#include "hal/cuda/backproject/backprojector.h"

#include "hal/base.h"
#include "hal/cuda/backproject/choice.h"
#include "hal/cuda/driver/launch.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_general_fatbin[];
extern const unsigned char cone_cuda_tensor_fatbin[];
extern const unsigned char cone_cuda_tile_fatbin[];

/* Kernels count the chunks of a launch's images in 32 bits, and step some way past them. */
#define MOST_LAUNCH_CHUNKS ((int64_t)1 << 30)
/* Under a display's watchdog, the voxels that a multiprocessor masks in one launch. */
#define MASKED_PER_LAUNCH ((int64_t)1 << 19)

enum { SECTOR_BYTES = 32 }; /* the unit of a device's caches; rows start on one */

struct hal_backprojector {
  hal_device *device;
  hal_backprojector_setup setup; /* without its pointers */
  const hal_cuda_variant *variant;
  hal_cuda_module *general_module, *fast_module;
  hal_cuda_kernel general, load_peak, load_batch, mask, fast, pack;
  hal_cuda_layout filtered; /* the batch that it holds */
  void *cells;              /* NULL if the kernel reads none */
  int packed;               /* nonzero: the cells are those of the batch */
};

static int64_t pixel_bytes(const hal_cuda_variant *variant) {
  return variant->precision == CONE_PRECISION_MIXED ? sizeof(uint16_t) : sizeof(float);
}

static int has_cells(const hal_cuda_variant *variant) {
  return variant->tiling.element != HAL_CUDA_PIXELS;
}

static hal_cuda_images images_of(int64_t row_bytes, int32_t rows) {
  return (hal_cuda_images){
      .chunks = (int32_t)(cone_round_up(row_bytes, SECTOR_BYTES) / HAL_CUDA_CHUNK_BYTES),
      .rows = rows};
}

static hal_cuda_images pixel_images(const hal_cuda_variant *variant, int32_t columns,
                                    int32_t rows) {
  return images_of(columns * pixel_bytes(variant), rows);
}

/* There are cells for the points just before the first column and the first row too. */
static hal_cuda_images cell_images(const hal_cuda_variant *variant, int32_t columns, int32_t rows) {
  return images_of((int64_t)(columns + 1) * variant->tiling.element_bytes, rows + 1);
}

static int64_t bytes_of(hal_cuda_images images, int32_t views) {
  return (int64_t)images.chunks * HAL_CUDA_CHUNK_BYTES * images.rows * views;
}

static int64_t filtered_bytes(const hal_cuda_variant *variant,
                              const hal_backprojector_setup *setup) {
  return bytes_of(pixel_images(variant, setup->columns, setup->max_rows), setup->max_views);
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

static cone_status find_general_kernels(hal_backprojector *backprojector, cone_error *error) {
  hal_device *device = backprojector->device;
  CONE_TRY(
      cone_hal_cuda_load(device, cone_cuda_general_fatbin, &backprojector->general_module, error));
  hal_cuda_module *module = backprojector->general_module;
  CONE_TRY(cone_hal_cuda_find(device, module, cone_hal_cuda_general_variant()->function, 0,
                              &backprojector->general, error));
  CONE_TRY(
      cone_hal_cuda_find(device, module, "cone_load_peak", 0, &backprojector->load_peak, error));
  CONE_TRY(
      cone_hal_cuda_find(device, module, "cone_load_batch", 0, &backprojector->load_batch, error));
  return cone_hal_cuda_find(device, module, "cone_mask_field", 0, &backprojector->mask, error);
}

static cone_status find_fast_kernels(hal_backprojector *backprojector, cone_error *error) {
  hal_device *device = backprojector->device;
  const hal_cuda_variant *variant = backprojector->variant;
  if (variant->module == HAL_CUDA_GENERAL_MODULE) {
    return CONE_OK;
  }
  CONE_TRY(cone_hal_cuda_load(device,
                              variant->module == HAL_CUDA_TILE_MODULE ? cone_cuda_tile_fatbin
                                                                      : cone_cuda_tensor_fatbin,
                              &backprojector->fast_module, error));
  if (has_cells(variant)) {
    CONE_TRY(cone_hal_cuda_find(device, backprojector->fast_module, "cone_pack_cells", 0,
                                &backprojector->pack, error));
  }
  /* Pushed views may need larger windows than the planned ones. */
  return cone_hal_cuda_find(device, backprojector->fast_module, variant->function,
                            (size_t)device->info.shared_memory_per_block, &backprojector->fast,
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
  CONE_TRY(find_general_kernels(backprojector, error));
  CONE_TRY(find_fast_kernels(backprojector, error));
  filtered->columns = setup->columns;
  filtered->detector_rows = setup->rows;
  filtered->pitch =
      (int32_t)(bytes_of(pixel_images(variant, setup->columns, 1), 1) / pixel_bytes(variant));
  CONE_TRY(allocate(backprojector, filtered_bytes(variant, setup), &filtered->data, error));
  if (has_cells(variant)) {
    CONE_TRY(allocate(backprojector, cell_bytes(variant, setup), &backprojector->cells, error));
  }
  if (variant->precision == CONE_PRECISION_MIXED) {
    void *peak = NULL;
    CONE_TRY(allocate(backprojector, sizeof(float), &peak, error));
    filtered->peak = peak;
    filtered->format = HAL_CUDA_BINARY16;
  }
  if (variant->module == HAL_CUDA_TENSOR_MODULE) {
    /* It reads the ends of the rows, which no batch ever writes. */
    CONE_TRY(cone_hal_cuda_fill(backprojector->device, filtered->data, 0,
                                (size_t)filtered_bytes(variant, setup), error));
    return backprojector->device->backend->drain(backprojector->device, error);
  }
  return CONE_OK;
}

static void destroy_backprojector(hal_backprojector *backprojector) {
  if (backprojector) {
    hal_device *device = backprojector->device;
    device->backend->release(device, HAL_DEVICE, backprojector->filtered.peak);
    device->backend->release(device, HAL_DEVICE, backprojector->cells);
    device->backend->release(device, HAL_DEVICE, backprojector->filtered.data);
    cone_hal_cuda_unload(device, backprojector->fast_module);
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
  made->setup = *setup;
  made->setup.kernel = NULL;
  made->setup.views = NULL;
  const cone_status status = prepare(made, error);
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
  filtered->view_stride = (int64_t)filtered->pitch * batch->rows.count;
  backprojector->packed = 0;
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
  const int64_t cells = (int64_t)job->images.chunks * HAL_CUDA_CHUNK_BYTES / tiling->element_bytes;
  const hal_cuda_shape shape = {.grid = {cone_divide_up(cells, HAL_CUDA_PACK_THREADS),
                                         cone_divide_up(job->images.rows, HAL_CUDA_PACK_ROWS),
                                         job->filtered.view_count},
                                .block = {HAL_CUDA_PACK_THREADS, 1, 1}};
  return cone_hal_cuda_launch(backprojector->device, &backprojector->pack, &shape, &pack, error);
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

static cone_status backproject_batch(hal_backprojector *backprojector, const hal_batch *batch,
                                     const hal_slab *slab, cone_error *error) {
  const hal_cuda_variant *advised = backprojector->variant,
                         *general = cone_hal_cuda_general_variant();
  hal_backprojector_setup setup = backprojector->setup;
  setup.views = batch->host_views;
  setup.view_count = batch->view_count;
  const hal_cuda_fit fit = cone_hal_cuda_fit(advised, &backprojector->device->info, &setup);
  const hal_cuda_variant *variant = fit.objection ? general : advised;
  const hal_cuda_kernel *kernel =
      variant == general ? &backprojector->general : &backprojector->fast;
  const hal_cuda_shape shape =
      shape_of(&variant->tiling, slab, fit.objection ? 0 : fit.shared_bytes);

  const hal_cuda_images pixels = pixel_images(advised, setup.columns, batch->rows.count);
  hal_cuda_backproject_parameters job = {
      .filtered = backprojector->filtered,
      .slab = *slab,
      .images = has_cells(variant) ? cell_images(variant, setup.columns, pixels.rows) : pixels,
      .window_rows = fit.window_rows};
  /* A slower kernel than was advised takes fewer views at once, so that no launch gets longer. */
  const int32_t step = (int32_t)cone_max(
      cone_min((int64_t)(variant->rate / advised->rate * HAL_CUDA_LAUNCH_VIEWS),
               MOST_LAUNCH_CHUNKS / ((int64_t)job.images.chunks * job.images.rows)),
      1);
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

const hal_backproject_stage cone_hal_cuda_backproject = {.advise = cone_hal_cuda_advise,
                                                         .needs = backprojector_needs,
                                                         .create = create_backprojector,
                                                         .destroy = destroy_backprojector,
                                                         .load = load_batch,
                                                         .run = backproject_batch,
                                                         .mask = mask_slab};
