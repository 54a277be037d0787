/* The CPU's resampling stage. A task corrects one view, and resamples it while it is in the cache.
 */
#include "hal/base.h"
#include "hal/cpu/device.h"
#include "hal/cpu/simd/variants.h"
#include "hal/os/memory.h"

typedef struct cpu_resampler {
  cpu_device *device;
  hal_resampler_setup setup;
  float *workspaces; /* for each worker: the kernel's scratch, and then a corrected view */
  float *resampled;
} cpu_resampler;

static int64_t scratch_floats(const hal_resampler_setup *setup) {
  return CPU_SCRATCH_ROWS * cone_hal_cpu_row_pitch(setup->corrections.columns);
}

static int64_t workspace_floats(const hal_resampler_setup *setup) {
  const int64_t pitch = cone_hal_corrected_pitch(setup->corrections.columns);
  return scratch_floats(setup) + cone_round_up(pitch * setup->max_stored_rows, CPU_MOST_LANES);
}

static size_t workspaces_bytes(const hal_device *device, const hal_resampler_setup *setup) {
  return (size_t)(device->options.threads * workspace_floats(setup)) * sizeof(float);
}

static size_t resampled_bytes(const hal_resampler_setup *setup) {
  return (size_t)setup->columns * (size_t)setup->max_rows * (size_t)setup->max_views *
         sizeof(float);
}

static hal_needs resampler_needs(const hal_device *device, const hal_resampler_setup *setup) {
  return (hal_needs){
      (int64_t)(sizeof(cpu_resampler) + workspaces_bytes(device, setup) + resampled_bytes(setup)),
      0};
}

static void destroy_resampler(hal_resampler *resampler) {
  cpu_resampler *self = (cpu_resampler *)resampler;
  if (self) {
    const cone_allocator *allocator = &self->device->base.options.allocator;
    cone_hal_release(allocator, self->resampled);
    cone_hal_release(allocator, self->workspaces);
    cone_hal_release(allocator, self);
  }
}

static cone_status create_resampler(hal_device *device, const hal_resampler_setup *setup,
                                    hal_resampler **resampler, cone_error *error) {
  const cone_allocator *allocator = &device->options.allocator;
  cpu_resampler *made = cone_hal_allocate(allocator, sizeof *made, error);
  *resampler = NULL;
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  *made = (cpu_resampler){.device = (cpu_device *)device, .setup = *setup};
  if (!(made->workspaces =
            cone_hal_allocate_zeros(allocator, workspaces_bytes(device, setup), error)) ||
      !(made->resampled = cone_hal_allocate(allocator, resampled_bytes(setup), error))) {
    destroy_resampler((hal_resampler *)made);
    return CONE_OUT_OF_MEMORY;
  }
  *resampler = (hal_resampler *)made;
  return CONE_OK;
}

typedef struct resampling_job {
  const cpu_resampler *resampler;
  const hal_batch *batch;
  const hal_raw *raw;
  const hal_resampling *work;
} resampling_job;

/* The filter's kernel does the correcting, for a view whose weight is 1 everywhere. */
static void correct_view(const resampling_job *job, int32_t index, float *scratch, float *to) {
  const hal_resampler_setup *setup = &job->resampler->setup;
  const cpu_kernels *kernels = cone_hal_cpu_best_variant()->kernels();
  const hal_view unweighted = {.scale = 1,
                               .open_beam = job->batch->views[index].open_beam,
                               .flat_position = job->batch->views[index].flat_position};
  const hal_frame frame = {&setup->corrections, job->raw, &unweighted, index};
  const int32_t columns = setup->corrections.columns, pitch = cone_hal_corrected_pitch(columns);
  const hal_range rows = job->work->stored, counted = job->raw->counted;
  hal_counts counts = {0, 0}, ignored = {0, 0};
  for (int32_t j = rows.first; j < rows.first + rows.count; ++j, to += pitch) {
    float *const row = to + HAL_RESAMPLING_BEFORE;
    const int is_counted = j >= counted.first && j < counted.first + counted.count;
    kernels->weight_row(&frame, j, NULL, scratch, row, is_counted ? &counts : &ignored);
    for (int32_t d = 1; d <= HAL_RESAMPLING_BEFORE; ++d) {
      row[-d] = row[0];
    }
    for (int32_t d = 0; d < HAL_RESAMPLING_AFTER; ++d) {
      row[columns + d] = row[columns - 1];
    }
  }
  __atomic_fetch_add(&setup->counts->replaced, counts.replaced, __ATOMIC_RELAXED);
  __atomic_fetch_add(&setup->counts->clamped, counts.clamped, __ATOMIC_RELAXED);
}

static cone_status resample_view(void *user, int64_t index, int32_t worker, cone_error *error) {
  const resampling_job *job = user;
  const cpu_resampler *self = job->resampler;
  const hal_resampling *work = job->work;
  const int32_t columns = self->setup.columns;
  float *const scratch = self->workspaces + worker * workspace_floats(&self->setup);
  float *const corrected = scratch + scratch_floats(&self->setup);
  CONE_TRY(cone_hal_cpu_poll(self->device, error));
  correct_view(job, (int32_t)index, scratch, corrected);
  const hal_corrected view = {corrected, self->setup.corrections.columns, work->stored};
  const hal_resampling_map *map = &work->maps[job->batch->host_views[index].redundancy_row];
  const hal_range runs = cone_hal_resampling_runs(work->rows);
  float *const band = self->resampled + index * columns * work->rows.count;
  for (int32_t run = runs.first; run < runs.first + runs.count; ++run) {
    CONE_TRY(cone_hal_cpu_poll(self->device, error));
    for (int32_t i = 0; i < columns; ++i) {
      cone_hal_resample_run(map, &view, i, run, work->rows, columns, band);
    }
  }
  return CONE_OK;
}

static cone_status resample_batch(hal_resampler *resampler, const hal_batch *batch,
                                  const hal_raw *raw, const hal_resampling *work,
                                  const float **resampled, cone_error *error) {
  const cpu_resampler *self = (cpu_resampler *)resampler;
  resampling_job job = {self, batch, raw, work};
  *resampled = self->resampled;
  return cone_hal_pool_run(self->device->pool, batch->view_count, resample_view, &job, error);
}

const hal_resample_stage cone_hal_cpu_resample = {.needs = resampler_needs,
                                                  .create = create_resampler,
                                                  .destroy = destroy_resampler,
                                                  .run = resample_batch};
