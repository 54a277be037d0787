#include "hal/cuda/filter/filter.h"

#include "hal/base.h"
#include "hal/cuda/backproject/backprojector.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/filter/tables.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_filter_fatbin[];

/* Under a display's watchdog, the work of one launch for each multiprocessor: a few milliseconds.
 */
#define POINTS_PER_LAUNCH ((int64_t)1 << 20)
#define PRODUCTS_PER_LAUNCH ((int64_t)1 << 26)

enum {
  FEWEST_THREADS = 64,
  BLOCKS_PER_MULTIPROCESSOR = 64, /* enough to even out the ends of a launch */
  SET_UP_BYTES_PER_POINT = 96     /* the tables on the host, and the transform that makes them */
};

struct hal_filter {
  hal_device *device;
  hal_cuda_module *module;
  hal_cuda_kernel peak, ramp, smooth;
  hal_cuda_ramp_parameters job; /* the part that no batch changes */
  int32_t shared_bytes;         /* 0 if the rows are in job.scratch */
  int32_t smoothing_radius;
  const float *smoothing;
  void *tables;
  void *ramped; /* a batch between the ramp and the smoothing */
};

static int64_t row_bytes(const hal_cuda_tables *tables) {
  return cone_hal_cuda_spread(tables->length) * (int64_t)sizeof(hal_cuda_complex);
}

static int64_t scratch_bytes(const hal_device *device, const hal_cuda_tables *tables) {
  return row_bytes(tables) > device->info.shared_memory_per_block
             ? row_bytes(tables) * device->info.multiprocessors
             : 0;
}

static int64_t ramped_bytes(const hal_filter_setup *setup) {
  const int64_t rows =
      cone_min(setup->max_rows + 2 * setup->smoothing_radius, setup->corrections.rows);
  return setup->smoothing_radius ? rows * setup->columns * setup->max_views * (int64_t)sizeof(float)
                                 : 0;
}

static hal_needs filter_needs(const hal_device *device, const hal_filter_setup *setup) {
  const hal_cuda_tables tables = cone_hal_cuda_plan_tables(setup);
  const int64_t table_bytes = tables.size * (int64_t)sizeof(float);
  return (hal_needs){.host = (int64_t)sizeof(hal_filter) + table_bytes +
                             (int64_t)tables.length * SET_UP_BYTES_PER_POINT,
                     .device = table_bytes + scratch_bytes(device, &tables) + ramped_bytes(setup)};
}

static cone_status allocate(hal_device *device, int64_t bytes, void **memory, cone_error *error) {
  return bytes ? device->backend->allocate(device, HAL_DEVICE, (size_t)bytes, memory, error)
               : CONE_OK;
}

static cone_status upload_tables(hal_filter *filter, const hal_filter_setup *setup,
                                 const hal_cuda_tables *tables, cone_error *error) {
  hal_device *device = filter->device;
  const cone_allocator *allocator = &device->options.allocator;
  const size_t bytes = (size_t)tables->size * sizeof(float);
  CONE_TRY(allocate(device, (int64_t)bytes, &filter->tables, error));
  float *block = cone_hal_allocate_zeros(allocator, bytes, error);
  if (!block) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = cone_hal_cuda_fill_tables(setup, tables, allocator, block, error);
  if (status == CONE_OK) {
    status = device->backend->copy(device, HAL_COMPUTE, HAL_TO_DEVICE, filter->tables, block, bytes,
                                   error);
  }
  if (status == CONE_OK) {
    status = device->backend->drain(device, error);
  }
  if (status != CONE_OK) {
    /* The copy may still be reading the block. */
    (void)device->backend->drain(device, NULL);
  }
  cone_hal_release(allocator, block);
  return status;
}

static cone_status prepare(hal_filter *filter, const hal_filter_setup *setup, cone_error *error) {
  hal_device *device = filter->device;
  const hal_cuda_tables tables = cone_hal_cuda_plan_tables(setup);
  void *scratch = NULL;
  CONE_TRY(upload_tables(filter, setup, &tables, error));
  CONE_TRY(allocate(device, ramped_bytes(setup), &filter->ramped, error));
  CONE_TRY(allocate(device, scratch_bytes(device, &tables), &scratch, error));
  const float *block = filter->tables;
  filter->job = (hal_cuda_ramp_parameters){
      .corrections = setup->corrections,
      .redundancy = setup->redundancy,
      .counts = setup->counts,
      .taper = block + tables.taper,
      .shift = setup->shift,
      .padding = setup->padding,
      .continues = setup->continues,
      .pivots = {setup->pivots[0], setup->pivots[1]},
      .transform = {filter->tables, block + tables.spectrum, tables.length, tables.outer_radix},
      .filtered = {.pitch = setup->columns,
                   .columns = setup->columns,
                   .detector_rows = setup->corrections.rows,
                   .format = HAL_CUDA_FLOAT32},
      .gain = (float)cone_hal_cuda_filter_gain(setup),
      .scratch = scratch};
  filter->shared_bytes = scratch ? 0 : (int32_t)row_bytes(&tables);
  filter->smoothing_radius = setup->smoothing_radius;
  filter->smoothing = block + tables.smoothing;

  CONE_TRY(cone_hal_cuda_load(device, cone_cuda_filter_fatbin, &filter->module, error));
  CONE_TRY(cone_hal_cuda_find(device, filter->module, "cone_filter_peak", 0, &filter->peak, error));
  CONE_TRY(
      cone_hal_cuda_find(device, filter->module, "cone_filter_smooth", 0, &filter->smooth, error));
  return cone_hal_cuda_find(device, filter->module,
                            scratch ? "cone_filter_ramp_wide" : "cone_filter_ramp",
                            (size_t)filter->shared_bytes, &filter->ramp, error);
}

static void destroy_filter(hal_filter *filter) {
  if (filter) {
    hal_device *device = filter->device;
    device->backend->release(device, HAL_DEVICE, filter->job.scratch);
    device->backend->release(device, HAL_DEVICE, filter->ramped);
    device->backend->release(device, HAL_DEVICE, filter->tables);
    cone_hal_cuda_unload(device, filter->module);
    cone_hal_release(&device->options.allocator, filter);
  }
}

static cone_status create_filter(hal_device *device, const hal_filter_setup *setup,
                                 hal_filter **filter, cone_error *error) {
  *filter = NULL;
  hal_filter *made = cone_hal_allocate_zeros(&device->options.allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = device;
  const cone_status status = prepare(made, setup, error);
  if (status != CONE_OK) {
    destroy_filter(made);
    return status;
  }
  *filter = made;
  return CONE_OK;
}

static hal_cuda_layout plain_layout(const hal_filter *filter, void *data, hal_range rows,
                                    int32_t view_count) {
  hal_cuda_layout layout = filter->job.filtered;
  layout.data = data;
  layout.rows = rows;
  layout.view_count = view_count;
  layout.view_stride = (int64_t)layout.pitch * rows.count;
  return layout;
}

/* How many of `items`, each of which costs `work`, go into one launch. */
static int64_t items_per_launch(const hal_device *device, int64_t items, int64_t work,
                                int64_t limit) {
  return device->info.watchdog ? cone_max(limit / work, 1) * device->info.multiprocessors : items;
}

/* A block takes a pair of rows at a time, with a thread for every 16 points of the transform. */
static cone_status launch_pairs(hal_filter *filter, const hal_cuda_kernel *kernel,
                                hal_cuda_ramp_parameters job, cone_error *error) {
  const cone_device_info *info = &filter->device->info;
  const int ramps = kernel == &filter->ramp;
  const int64_t threads = cone_min(cone_max(job.transform.length / HAL_CUDA_RADIX, FEWEST_THREADS),
                                   kernel->max_threads);
  const int64_t blocks =
      (int64_t)info->multiprocessors * (ramps && job.scratch ? 1 : BLOCKS_PER_MULTIPROCESSOR);
  const int64_t items = (int64_t)job.pair_count * job.filtered.view_count;
  const int64_t step =
      items_per_launch(filter->device, items, job.transform.length, POINTS_PER_LAUNCH);
  for (int64_t first = 0; first < items; first += step) {
    job.first_item = (int32_t)first;
    job.end_item = (int32_t)cone_min(first + step, items);
    const hal_cuda_shape shape = {
        .grid = {(uint32_t)cone_min(cone_min(blocks, info->blocks_per_grid[0]),
                                    job.end_item - first),
                 1, 1},
        .block = {(uint32_t)threads, 1, 1},
        .shared_bytes = ramps ? (uint32_t)filter->shared_bytes : 0};
    CONE_TRY(cone_hal_cuda_launch(filter->device, kernel, &shape, &job, error));
  }
  return CONE_OK;
}

static cone_status launch_smoothing(hal_filter *filter, const hal_cuda_layout *ramped,
                                    const hal_cuda_layout *filtered, cone_error *error) {
  hal_cuda_smooth_parameters job = {*ramped, *filtered, filter->smoothing, filter->smoothing_radius,
                                    0,       0};
  const int64_t items = cone_divide_up(filtered->rows.count, HAL_CUDA_SMOOTHED_ROWS) *
                        filtered->columns * filtered->view_count;
  const int64_t products = (2 * (int64_t)job.radius + 1) * HAL_CUDA_SMOOTHED_ROWS;
  const int64_t step = items_per_launch(filter->device, items, products, PRODUCTS_PER_LAUNCH);
  for (; job.first_item < items; job.first_item += step) {
    job.end_item = cone_min(job.first_item + step, items);
    const hal_cuda_shape shape =
        cone_hal_cuda_strided_shape(filter->device, &filter->smooth, job.end_item - job.first_item);
    CONE_TRY(cone_hal_cuda_launch(filter->device, &filter->smooth, &shape, &job, error));
  }
  return CONE_OK;
}

static cone_status filter_batch(hal_filter *filter, const hal_batch *batch, const hal_raw *raw,
                                hal_backprojector *backprojector, float *plain, cone_error *error) {
  const hal_cuda_layout filtered =
      backprojector ? cone_hal_cuda_begin_batch(backprojector, batch)
                    : plain_layout(filter, plain, batch->rows, batch->view_count);
  const int32_t radius = filter->smoothing_radius;
  const int32_t first = (int32_t)cone_max(batch->rows.first - radius, 0);
  const int32_t end =
      (int32_t)cone_min(batch->rows.first + batch->rows.count + radius, filtered.detector_rows);
  hal_cuda_ramp_parameters job = filter->job;
  job.raw = *raw;
  job.views = batch->views;
  job.filtered = radius ? plain_layout(filter, filter->ramped, (hal_range){first, end - first},
                                       batch->view_count)
                        : filtered;
  job.pair_count = (end + 1) / 2 - first / 2;
  job.peak = filtered.peak;
  if (job.peak) {
    CONE_TRY(cone_hal_cuda_fill(filter->device, job.peak, 0, sizeof *job.peak, error));
    CONE_TRY(launch_pairs(filter, &filter->peak, job, error));
  }
  CONE_TRY(launch_pairs(filter, &filter->ramp, job, error));
  return radius ? launch_smoothing(filter, &job.filtered, &filtered, error) : CONE_OK;
}

const hal_filter_stage cone_hal_cuda_filter = {
    .needs = filter_needs, .create = create_filter, .destroy = destroy_filter, .run = filter_batch};
