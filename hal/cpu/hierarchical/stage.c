/* The CPU's hierarchical stage. A task takes one layer of one block through a whole batch. The
 * views come in the order of their angles, so it needs only a ring of a few coarse views: those
 * that are still being summed, and those that wait to be backprojected together. */
#include <string.h>

#include "hal/base.h"
#include "hal/cpu/device.h"
#include "hal/cpu/hierarchical/rectify.h"
#include "hal/cpu/simd/variants.h"
#include "hal/os/memory.h"

enum {
  RING = 16,
  /* A batch backprojects six coarse views more than its arc holds, so it should hold many. */
  BATCH_COARSE_VIEWS = 48
};

_Static_assert(RING >= CPU_GROUP + HAL_ANGLE_TAPS, "the ring must hold both kinds");

typedef struct cpu_hierarchical {
  cpu_device *device;
  const cpu_kernels *kernels;
  hal_hierarchical_setup setup;
  hal_filtered_batch batch;
  float *rectified;
  float *workspaces; /* one for each worker */
} cpu_hierarchical;

static cone_status advise(const hal_device *device, const hal_hierarchical_setup *setup,
                          hal_advice *advice, cone_error *error) {
  (void)device;
  const cpu_variant *variant = NULL;
  CONE_TRY(cone_hal_cpu_find_variant(setup->kernel, &variant, error));
  const double arc = fabs(setup->views[setup->view_count - 1].angle - setup->views[0].angle);
  const double steps = fmax(arc / (2 * CONE_PI) * setup->hierarchy->coarse_views, 1);
  *advice = (hal_advice){.kernel = variant->name,
                         .precision = CONE_PRECISION_SINGLE,
                         .slab_alignment = CPU_LAYER / 2,
                         .batch_views =
                             (int32_t)ceil(setup->view_count * fmin(BATCH_COARSE_VIEWS / steps, 1)),
                         .updates_per_call = INFINITY};
  return CONE_OK;
}

static int32_t rectified_width(const hal_hierarchical_setup *setup) {
  return (int32_t)cone_round_up(setup->hierarchy->size[0], CPU_STRIP);
}

static int64_t view_floats(const hal_hierarchical_setup *setup, int32_t rows) {
  return (int64_t)rectified_width(setup) * (rows + 2 * CPU_ZERO_ROWS);
}

static size_t rectified_bytes(const hal_hierarchical_setup *setup) {
  return (size_t)(view_floats(setup, setup->max_rows) * setup->max_views) * sizeof(float);
}

/* A layer starts and ends at multiples of the widest vector. */
static int64_t most_slices(const hal_hierarchical_setup *setup) {
  return cone_min(cone_round_up(setup->max_slices + CPU_MOST_LANES - 1, CPU_MOST_LANES), CPU_LAYER);
}

static int64_t most_height(const hal_hierarchical_setup *setup) {
  const hal_range all = {0, (int32_t)cone_round_up(setup->size[2], CPU_MOST_LANES)};
  return cone_round_up(most_slices(setup) + 2 * (int64_t)cone_hal_apron(setup->hierarchy, all),
                       CPU_MOST_LANES);
}

/* The ring, a group of windows, the scratch for resampling, and the sums. */
static int64_t workspace_floats(const hal_hierarchical_setup *setup) {
  const int32_t side = setup->hierarchy->side, width = cone_hal_window_width(side);
  const int64_t height = most_height(setup);
  return (RING + CPU_GROUP) * height * width +
         (height + CPU_MOST_LANES) * cone_hal_cpu_resampled_columns(width) +
         most_slices(setup) * side * side;
}

static size_t workspaces_bytes(const hal_device *device, const hal_hierarchical_setup *setup) {
  return (size_t)(device->options.threads * workspace_floats(setup)) * sizeof(float);
}

static hal_needs needs(const hal_device *device, const hal_hierarchical_setup *setup) {
  return (hal_needs){(int64_t)(sizeof(cpu_hierarchical) + rectified_bytes(setup) +
                               workspaces_bytes(device, setup)),
                     0};
}

static void destroy(hal_hierarchical *stage) {
  cpu_hierarchical *self = (cpu_hierarchical *)stage;
  if (self) {
    const cone_allocator *allocator = &self->device->base.options.allocator;
    cone_hal_release(allocator, self->workspaces);
    cone_hal_release(allocator, self->rectified);
    cone_hal_release(allocator, self);
  }
}

static cone_status create(hal_device *device, const hal_hierarchical_setup *setup,
                          hal_hierarchical **stage, cone_error *error) {
  *stage = NULL;
  const cpu_variant *variant = NULL;
  CONE_TRY(cone_hal_cpu_find_variant(setup->kernel, &variant, error));
  const cone_allocator *allocator = &device->options.allocator;
  cpu_hierarchical *made = cone_hal_allocate(allocator, sizeof *made, error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  *made = (cpu_hierarchical){
      .device = (cpu_device *)device, .kernels = variant->kernels(), .setup = *setup};
  if (!(made->rectified = cone_hal_allocate(allocator, rectified_bytes(setup), error)) ||
      !(made->workspaces =
            cone_hal_allocate_zeros(allocator, workspaces_bytes(device, setup), error))) {
    destroy((hal_hierarchical *)made);
    return CONE_OUT_OF_MEMORY;
  }
  *stage = (hal_hierarchical *)made;
  return CONE_OK;
}

/* `view` counts from the start of the batch. */
static cpu_rectified rectified_view(const cpu_hierarchical *self, int64_t view) {
  const hal_range rows = self->batch.rectified_rows;
  return (cpu_rectified){self->rectified + view * view_floats(&self->setup, rows.count) +
                             (int64_t)CPU_ZERO_ROWS * CPU_STRIP,
                         rectified_width(&self->setup),
                         (rows.count + 2 * CPU_ZERO_ROWS) * CPU_STRIP, rows};
}

static cone_status rectify_view(void *user, int64_t view, int32_t worker, cone_error *error) {
  (void)worker;
  const cpu_hierarchical *self = user;
  const hal_hierarchical_setup *setup = &self->setup;
  const hal_filtered_batch *batch = &self->batch;
  CONE_TRY(cone_hal_cpu_poll(self->device, error));
  const cpu_rectified to = rectified_view(self, view);
  cone_hal_cpu_rectify(setup->filters, &setup->views[batch->views.first + view],
                       batch->plain + view * batch->rows.count * setup->columns, setup->columns,
                       batch->rows, setup->hierarchy->size[0], &to);
  return CONE_OK;
}

static cone_status rectify(hal_hierarchical *stage, const hal_filtered_batch *batch,
                           cone_error *error) {
  cpu_hierarchical *self = (cpu_hierarchical *)stage;
  self->batch = *batch;
  return cone_hal_pool_run(self->device->pool, batch->views.count, rectify_view, self, error);
}

/* One layer of one block. */
typedef struct block_task {
  const cpu_hierarchical *stage;
  int32_t number;
  cpu_block block;
  cpu_windows windows;
  int64_t window_floats;
  float *ring, *group, *scratch;
  /* The coarse views from `added` up to `cleared` are in the ring. */
  int32_t added, cleared;
  /* The windows in `group` all go to the coarse views from `target` on. */
  int32_t grouped, target;
  const float *shares[CPU_GROUP];
} block_task;

static float *coarse_view(const block_task *task, int32_t number) {
  return task->ring + (number & (RING - 1)) * task->window_floats;
}

/* Backprojects the oldest coarse views of the ring. */
static void add_oldest(block_task *task) {
  const int32_t count = (int32_t)cone_min(task->cleared - task->added, CPU_GROUP);
  hal_coarse_view views[CPU_GROUP];
  float *coarse[CPU_GROUP];
  for (int32_t n = 0; n < count; ++n) {
    views[n] = cone_hal_coarse_view(task->stage->setup.hierarchy, task->number, task->added + n);
    coarse[n] = coarse_view(task, task->added + n);
  }
  task->stage->kernels->add_coarse_views(&task->block, &task->windows, views, coarse, count);
  task->added += count;
}

static void spread_group(block_task *task) {
  /* A view that turns back may need one coarse view before its forerunner's; that stays too. */
  while (task->added < task->cleared && task->added + CPU_GROUP < task->target) {
    add_oldest(task);
  }
  if (task->added == task->cleared) {
    task->added = task->cleared = task->target - 1;
  }
  for (; task->cleared < task->target + HAL_ANGLE_TAPS; ++task->cleared) {
    memset(coarse_view(task, task->cleared), 0, (size_t)task->window_floats * sizeof(float));
  }
  float *coarse[HAL_ANGLE_TAPS];
  for (int32_t n = 0; n < HAL_ANGLE_TAPS; ++n) {
    coarse[n] = coarse_view(task, task->target + n);
  }
  task->stage->kernels->spread_windows(task->group, task->shares, task->grouped,
                                       task->window_floats, coarse);
  task->grouped = 0;
}

static void add_view(block_task *task, int32_t view) {
  const cpu_hierarchical *self = task->stage;
  const hal_hierarchical_setup *setup = &self->setup;
  const hal_sight sight =
      cone_hal_sight(setup->hierarchy, &setup->views[self->batch.views.first + view], task->number);
  const int64_t steps = cone_hal_cpu_steps(sight.place);
  const int32_t target = (int32_t)cone_hal_cpu_first_tap(steps, HAL_ANGLE_TAPS);
  if (task->grouped == CPU_GROUP || (task->grouped && target != task->target)) {
    spread_group(task);
  }
  const cpu_rectified rectified = rectified_view(self, view);
  const cpu_rectified next = rectified_view(self, cone_min(view + 1, self->batch.views.count - 1));
  self->kernels->resample_window(&rectified, next.pixels, &sight, setup->filters, &task->windows,
                                 task->scratch, task->group + task->grouped * task->window_floats);
  task->target = target;
  task->shares[task->grouped++] = setup->filters->angle[steps & (HAL_PHASES - 1)];
}

typedef struct slab_job {
  const cpu_hierarchical *stage;
  const hal_slab *slab;
  int32_t first, end; /* the slab's slices, rounded outwards to whole vectors */
} slab_job;

static block_task find_task(const slab_job *job, int64_t index, int32_t worker, int32_t corner[2]) {
  const hal_hierarchical_setup *setup = &job->stage->setup;
  const hal_hierarchy *h = setup->hierarchy;
  const int64_t blocks = (int64_t)h->blocks[0] * h->blocks[1];
  block_task task = {.stage = job->stage, .number = (int32_t)(index % blocks)};
  corner[0] = task.number % h->blocks[0] * h->side;
  corner[1] = task.number / h->blocks[0] * h->side;
  const int32_t first = job->first + (int32_t)(index / blocks) * CPU_LAYER;
  const hal_range slices = {first, (int32_t)cone_min(job->end - first, CPU_LAYER)};
  const int32_t apron = cone_hal_apron(h, slices);
  task.windows = (cpu_windows){cone_hal_window_width(h->side),
                               (int32_t)cone_round_up(slices.count + 2 * apron, CPU_MOST_LANES),
                               first - apron};
  task.window_floats = (int64_t)task.windows.width * task.windows.height;
  task.ring = job->stage->workspaces + worker * workspace_floats(setup);
  task.group = task.ring + RING * task.window_floats;
  task.scratch = task.group + CPU_GROUP * task.window_floats;

  const double radius = cone_hal_block_radius(h->side);
  const double distance =
      hypot(cone_hal_block_centre(h, task.number, 0), cone_hal_block_centre(h, task.number, 1));
  const double drift = h->curvature * radius / (1 - h->curvature * (distance + radius));
  const int32_t run = (int32_t)(1 + 1 / fmax(drift, 1.0 / CPU_LAYER));
  task.block =
      (cpu_block){.sums = task.scratch + (task.windows.height + CPU_MOST_LANES) *
                                             cone_hal_cpu_resampled_columns(task.windows.width),
                  .side = h->side,
                  .size = {(int32_t)cone_min(setup->size[0] - corner[0], h->side),
                           (int32_t)cone_min(setup->size[1] - corner[1], h->side)},
                  .slices = slices,
                  .run = run / CPU_MOST_LANES * CPU_MOST_LANES,
                  .curvature = h->curvature,
                  .slope = h->slope};
  return task;
}

static cone_status add_block(void *user, int64_t index, int32_t worker, cone_error *error) {
  const slab_job *job = user;
  const cpu_hierarchical *self = job->stage;
  int32_t corner[2];
  block_task task = find_task(job, index, worker, corner);
  const cpu_block *block = &task.block;
  memset(block->sums, 0,
         (size_t)block->size[1] * (size_t)(block->side * block->slices.count) * sizeof(float));
  for (int32_t view = 0; view < self->batch.views.count; ++view) {
    CONE_TRY(cone_hal_cpu_poll(self->device, error));
    add_view(&task, view);
  }
  spread_group(&task);
  while (task.added < task.cleared) {
    add_oldest(&task);
  }
  self->kernels->write_block(block, corner, job->slab);
  return CONE_OK;
}

static cone_status run(hal_hierarchical *stage, const hal_slab *slab, cone_error *error) {
  const cpu_hierarchical *self = (cpu_hierarchical *)stage;
  const hal_hierarchy *h = self->setup.hierarchy;
  slab_job job = {self, slab, slab->slices.first / CPU_MOST_LANES * CPU_MOST_LANES,
                  (int32_t)cone_round_up(slab->slices.first + slab->slices.count, CPU_MOST_LANES)};
  const int64_t layers = cone_divide_up(job.end - job.first, CPU_LAYER);
  return cone_hal_pool_run(self->device->pool, layers * h->blocks[0] * h->blocks[1], add_block,
                           &job, error);
}

const hal_hierarchical_stage cone_hal_cpu_hierarchical = {.advise = advise,
                                                          .needs = needs,
                                                          .create = create,
                                                          .destroy = destroy,
                                                          .rectify = rectify,
                                                          .run = run};
