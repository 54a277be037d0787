/* The CPU's filter stage. A task takes a block of rows of one view from its readings to the store.
 *
 * Smoothing across rows commutes with the ramp along them, so it comes first here, while rows are
 * still contiguous. It needs all weighted rows of a view, which are then made beforehand.
 */
#include <string.h>

#include "hal/base.h"
#include "hal/correct.h"
#include "hal/cpu/backprojector.h"
#include "hal/cpu/device.h"
#include "hal/cpu/ramp.h"
#include "hal/cpu/simd/variants.h"
#include "hal/os/memory.h"

typedef struct cpu_filter {
  cpu_device *device;
  hal_filter_setup setup; /* without its pointers to the host */
  cpu_ramp ramp;
  float *workspaces; /* one for each worker */
  float *weighted;   /* for smoothing: the rows that a band reaches, then the taps */
  float *smoothing;
} cpu_filter;

typedef struct workspace {
  float *rows; /* one for each lane */
  float *scratch;
  float *transform;
} workspace;

static int64_t workspace_floats(const hal_filter_setup *setup) {
  return (CPU_MOST_LANES + CPU_SCRATCH_ROWS) * cone_hal_cpu_row_pitch(setup->columns) +
         (int64_t)cone_hal_cpu_ramp_length(setup) * 2 * CPU_MOST_LANES;
}

static workspace find_workspace(const cpu_filter *self, int32_t worker) {
  const int64_t pitch = cone_hal_cpu_row_pitch(self->setup.columns);
  float *const rows = self->workspaces + worker * workspace_floats(&self->setup);
  float *const scratch = rows + CPU_MOST_LANES * pitch;
  return (workspace){rows, scratch, scratch + CPU_SCRATCH_ROWS * pitch};
}

static size_t workspaces_bytes(const hal_device *device, const hal_filter_setup *setup) {
  return (size_t)(device->options.threads * workspace_floats(setup)) * sizeof(float);
}

static int64_t weighted_floats(const hal_filter_setup *setup) {
  const int64_t rows = setup->max_rows + 2 * (int64_t)setup->smoothing_radius;
  return cone_min(rows, setup->corrections.rows) * cone_hal_cpu_row_pitch(setup->columns);
}

static size_t smoothing_bytes(const hal_filter_setup *setup) {
  const int32_t radius = setup->smoothing_radius;
  return radius ? (size_t)(weighted_floats(setup) + radius + 1) * sizeof(float) : 0;
}

static hal_needs filter_needs(const hal_device *device, const hal_filter_setup *setup) {
  const size_t own = sizeof(cpu_filter) + workspaces_bytes(device, setup) + smoothing_bytes(setup);
  return (hal_needs){(int64_t)own + cone_hal_cpu_ramp_needs(setup), 0};
}

static cone_status fill_filter(cpu_filter *self, const hal_filter_setup *setup, cone_error *error) {
  const hal_device *device = &self->device->base;
  const cone_allocator *allocator = &device->options.allocator;
  CONE_TRY(cone_hal_cpu_ramp_create(setup, allocator, &self->ramp, error));
  /* Kernels compute whole vectors, so the floats beside a row must be zeros and not garbage. */
  self->workspaces = cone_hal_allocate_zeros(allocator, workspaces_bytes(device, setup), error);
  if (!self->workspaces) {
    return CONE_OUT_OF_MEMORY;
  }
  if (setup->smoothing_radius) {
    self->weighted = cone_hal_allocate_zeros(allocator, smoothing_bytes(setup), error);
    if (!self->weighted) {
      return CONE_OUT_OF_MEMORY;
    }
    self->smoothing = self->weighted + weighted_floats(setup);
    for (int32_t d = 0; d <= setup->smoothing_radius; ++d) {
      self->smoothing[d] = (float)setup->smoothing[d];
    }
  }
  return CONE_OK;
}

static void destroy_filter(hal_filter *filter) {
  cpu_filter *self = (cpu_filter *)filter;
  if (self) {
    const cone_allocator *allocator = &self->device->base.options.allocator;
    cone_hal_release(allocator, self->weighted);
    cone_hal_release(allocator, self->workspaces);
    cone_hal_release(allocator, self->ramp.roots);
    cone_hal_release(allocator, self);
  }
}

static cone_status create_filter(hal_device *device, const hal_filter_setup *setup,
                                 hal_filter **filter, cone_error *error) {
  *filter = NULL;
  cpu_filter *made = cone_hal_allocate(&device->options.allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  *made = (cpu_filter){.device = (cpu_device *)device, .setup = *setup};
  made->setup.taper = made->setup.taps = made->setup.smoothing = NULL;
  const cone_status status = fill_filter(made, setup, error);
  if (status != CONE_OK) {
    destroy_filter((hal_filter *)made);
    return status;
  }
  *filter = (hal_filter *)made;
  return CONE_OK;
}

typedef struct filter_job {
  const cpu_filter *filter;
  const cpu_kernels *kernels;
  const hal_batch *batch;
  const hal_raw *raw;
  const cpu_store *store; /* or NULL, and the result goes to `plain` */
  float *plain;
  int32_t first_view; /* of the tasks in hand */
  int32_t blocks;     /* in a view */
  hal_range reached;  /* the rows of the detector that smoothing needs */
} filter_job;

/* The rows of the detector within the smoothing radius of these. */
static hal_range reach(const hal_filter_setup *setup, hal_range rows) {
  const int64_t first = cone_max(rows.first - setup->smoothing_radius, 0);
  const int64_t end =
      cone_min(rows.first + rows.count + setup->smoothing_radius, setup->corrections.rows);
  return (hal_range){(int32_t)first, (int32_t)(end - first)};
}

/* The redundancy weights of row j, or NULL. Those of a tilted view are made in `room`. */
static const float *redundancy_of(const hal_filter_setup *setup, const hal_view *view, int32_t j,
                                  float *room) {
  const int32_t columns = setup->corrections.columns;
  const float *weights =
      setup->redundancy ? setup->redundancy + (int64_t)view->redundancy_row * columns : NULL;
  if (!weights || (view->shear == 0 && view->convergence == 0)) {
    return weights;
  }
  const hal_column_map map = cone_hal_column_map(view, setup->corrections.rows, j);
  for (int32_t i = 0; i < columns; ++i) {
    room[i] = cone_hal_redundancy(weights, columns, map, i);
  }
  return room;
}

/* cpu_kernels.weight_row for a levelled view, whose row crosses many of the detector's. */
static void weight_levelled_row(const hal_frame *frame, int32_t j, const float *redundancy,
                                float *row, hal_counts *counts) {
  for (int32_t i = 0; i < frame->corrections->columns; ++i) {
    int events = 0;
    const float weight = cone_hal_view_weight(frame->view, i, j) * (redundancy ? redundancy[i] : 1);
    row[i] = cone_hal_level(frame, i, j, &events) * weight;
    counts->replaced += (events & HAL_PIXEL_REPLACED) != 0;
    counts->clamped += (events & HAL_PIXEL_CLAMPED) != 0;
  }
}

/* Steps 1 and 2. The columns beside the raw ones are never written, and stay zero. */
static void weight_row(const filter_job *job, int32_t view, int32_t j, float *scratch, float *row) {
  const hal_filter_setup *setup = &job->filter->setup;
  const hal_frame frame = {&setup->corrections, job->raw, &job->batch->views[view], view};
  float *const to = row + setup->shift;
  const float *redundancy = redundancy_of(setup, frame.view, j, to);
  hal_counts counts = {0, 0};
  if (frame.view->level_slope != 0) {
    weight_levelled_row(&frame, j, redundancy, to, &counts);
  } else {
    job->kernels->weight_row(&frame, j, redundancy, scratch, to, &counts);
  }
  const hal_range counted = job->raw->counted;
  if ((counts.replaced || counts.clamped) && j >= counted.first &&
      j < counted.first + counted.count) {
    __atomic_fetch_add(&setup->counts->replaced, counts.replaced, __ATOMIC_RELAXED);
    __atomic_fetch_add(&setup->counts->clamped, counts.clamped, __ATOMIC_RELAXED);
  }
}

static float *weighted_row(const filter_job *job, int32_t j) {
  return job->filter->weighted +
         (j - job->reached.first) * cone_hal_cpu_row_pitch(job->filter->setup.columns);
}

static cone_status weight_block(void *user, int64_t index, int32_t worker, cone_error *error) {
  const filter_job *job = user;
  CONE_TRY(cone_hal_cpu_poll(job->filter->device, error));
  const workspace space = find_workspace(job->filter, worker);
  const int64_t end = cone_min((index + 1) * CPU_BLOCK_ROWS, job->reached.count);
  for (int64_t row = index * CPU_BLOCK_ROWS; row < end; ++row) {
    const int32_t j = job->reached.first + (int32_t)row;
    weight_row(job, job->first_view, j, space.scratch, weighted_row(job, j));
  }
  return CONE_OK;
}

/* Makes a row of the band ready for the ramp. One beyond the band is zero. */
static void prepare_row(const filter_job *job, int32_t view, int32_t row, float *scratch,
                        float *to) {
  const hal_filter_setup *setup = &job->filter->setup;
  const int32_t j = job->batch->rows.first + row;
  if (row >= job->batch->rows.count) {
    memset(to, 0, (size_t)setup->columns * sizeof *to);
  } else if (setup->smoothing_radius) {
    const hal_range rows = reach(setup, (hal_range){j, 1});
    job->kernels->smooth_row(weighted_row(job, j), setup->columns, job->filter->smoothing,
                             (hal_range){rows.first - j, rows.count}, to);
  } else {
    weight_row(job, view, j, scratch, to);
  }
}

/* Copies the rows first, first + 2 and so on out of the lanes of `columns`. */
static void write_plain(const filter_job *job, int32_t view, int32_t first, const float *columns) {
  const int64_t width = job->filter->setup.columns;
  const int64_t height = job->batch->rows.count;
  const int64_t lanes = job->kernels->lanes;
  for (int64_t lane = 0; lane < lanes && first + 2 * lane < height; ++lane) {
    float *const row = job->plain + (view * height + first + 2 * lane) * width;
    for (int64_t i = 0; i < width; ++i) {
      row[i] = columns[i * lanes + lane];
    }
  }
}

/* Filters the rows first, first + 2 and so on, which are one vector of a plane. */
static void filter_rows(const filter_job *job, int32_t view, int32_t first,
                        const workspace *space) {
  const cpu_ramp *ramp = &job->filter->ramp;
  const cpu_kernels *kernels = job->kernels;
  const hal_view *described = &job->batch->views[view];
  for (int32_t lane = 0; lane < kernels->lanes; ++lane) {
    prepare_row(job, view, first + 2 * lane, space->scratch,
                space->rows + lane * cone_hal_cpu_row_pitch(ramp->columns));
  }
  if (job->store) {
    const cpu_layout *layout = &job->store->layout;
    float *const to = cone_hal_cpu_view(job->store, view) + cone_hal_cpu_row_offset(layout, first);
    kernels->convolve_rows(ramp, described, space->rows, space->transform, to,
                           layout->column_pitch);
  } else {
    kernels->convolve_rows(ramp, described, space->rows, space->transform, space->transform,
                           kernels->lanes);
    write_plain(job, view, first, space->transform);
  }
}

static cone_status filter_block(void *user, int64_t index, int32_t worker, cone_error *error) {
  const filter_job *job = user;
  const workspace space = find_workspace(job->filter, worker);
  const int32_t view = job->first_view + (int32_t)(index / job->blocks);
  const int32_t first = (int32_t)(index % job->blocks) * CPU_BLOCK_ROWS;
  for (int32_t plane = 0; plane < 2; ++plane) {
    for (int32_t row = plane; row < CPU_BLOCK_ROWS; row += 2 * job->kernels->lanes) {
      CONE_TRY(cone_hal_cpu_poll(job->filter->device, error));
      filter_rows(job, view, first + row, &space);
    }
  }
  return CONE_OK;
}

static cone_status filter_batch(hal_filter *filter, const hal_batch *batch, const hal_raw *raw,
                                hal_backprojector *backprojector, float *plain, cone_error *error) {
  const cpu_filter *self = (cpu_filter *)filter;
  cpu_backprojector *target = (cpu_backprojector *)backprojector;
  filter_job job = {.filter = self,
                    .kernels = target ? target->kernels : cone_hal_cpu_best_variant()->kernels(),
                    .batch = batch,
                    .raw = raw,
                    .store = target ? &target->store : NULL,
                    .plain = plain,
                    .blocks = (int32_t)cone_divide_up(batch->rows.count, CPU_BLOCK_ROWS),
                    .reached = reach(&self->setup, batch->rows)};
  if (target) {
    CONE_TRY(cone_hal_cpu_store_prepare(&target->store, self->device, batch, error));
  }
  hal_pool *pool = self->device->pool;
  if (!self->setup.smoothing_radius) {
    return cone_hal_pool_run(pool, (int64_t)batch->view_count * job.blocks, filter_block, &job,
                             error);
  }
  for (; job.first_view < batch->view_count; ++job.first_view) {
    CONE_TRY(cone_hal_pool_run(pool, cone_divide_up(job.reached.count, CPU_BLOCK_ROWS),
                               weight_block, &job, error));
    CONE_TRY(cone_hal_pool_run(pool, job.blocks, filter_block, &job, error));
  }
  return CONE_OK;
}

const hal_filter_stage cone_hal_cpu_filter = {
    .needs = filter_needs, .create = create_filter, .destroy = destroy_filter, .run = filter_batch};
