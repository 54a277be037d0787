/* The resampling stage's buffers and launches. */
#include "hal/base.h"
#include "hal/cuda/driver/launch.h"
#include "hal/cuda/orbits/kernels.h"
#include "hal/cuda/orbits/stages.h"
#include "hal/os/memory.h"

extern const unsigned char cone_cuda_orbits_fatbin[];

struct hal_resampler {
  hal_device *device;
  hal_cuda_module *module;
  hal_cuda_kernel correct, resample;
  hal_cuda_resample_parameters job;
};

static int64_t corrected_bytes(const hal_resampler_setup *setup) {
  return cone_min(setup->max_views, HAL_CUDA_RESAMPLED_VIEWS) * setup->max_stored_rows *
         cone_hal_corrected_pitch(setup->corrections.columns) * (int64_t)sizeof(float);
}

static int64_t resampled_bytes(const hal_resampler_setup *setup) {
  return (int64_t)setup->max_views * setup->max_rows * setup->columns * (int64_t)sizeof(float);
}

static hal_needs resampler_needs(const hal_device *device, const hal_resampler_setup *setup) {
  (void)device;
  return (hal_needs){sizeof(hal_resampler), corrected_bytes(setup) + resampled_bytes(setup)};
}

static void destroy_resampler(hal_resampler *resampler) {
  if (resampler) {
    hal_device *device = resampler->device;
    device->backend->release(device, HAL_DEVICE, resampler->job.resampled);
    device->backend->release(device, HAL_DEVICE, resampler->job.corrected);
    cone_hal_cuda_unload(device, resampler->module);
    cone_hal_release(&device->options.allocator, resampler);
  }
}

static cone_status prepare(hal_resampler *self, const hal_resampler_setup *setup,
                           cone_error *error) {
  hal_device *device = self->device;
  void *memory = NULL;
  CONE_TRY(device->backend->allocate(device, HAL_DEVICE, (size_t)corrected_bytes(setup), &memory,
                                     error));
  self->job.corrected = memory;
  CONE_TRY(device->backend->allocate(device, HAL_DEVICE, (size_t)resampled_bytes(setup), &memory,
                                     error));
  self->job.resampled = memory;
  self->job.corrections = setup->corrections;
  self->job.counts = setup->counts;
  self->job.columns = setup->columns;
  CONE_TRY(cone_hal_cuda_load(device, cone_cuda_orbits_fatbin, &self->module, error));
  CONE_TRY(
      cone_hal_cuda_find(device, self->module, "cone_resample_correct", 0, &self->correct, error));
  return cone_hal_cuda_find(device, self->module, "cone_resample", 0, &self->resample, error);
}

static cone_status create_resampler(hal_device *device, const hal_resampler_setup *setup,
                                    hal_resampler **resampler, cone_error *error) {
  hal_resampler *made = cone_hal_allocate_zeros(&device->options.allocator, sizeof *made, error);
  *resampler = NULL;
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = device;
  const cone_status status = prepare(made, setup, error);
  if (status != CONE_OK) {
    destroy_resampler(made);
    return status;
  }
  *resampler = made;
  return CONE_OK;
}

static cone_status launch(hal_resampler *self, const hal_cuda_kernel *kernel, int32_t columns,
                          int32_t rows, int32_t views, cone_error *error) {
  const hal_cuda_shape shape = {
      .grid = {cone_divide_up(columns, HAL_CUDA_ORBIT_THREADS), rows, views},
      .block = {HAL_CUDA_ORBIT_THREADS, 1, 1}};
  return cone_hal_cuda_launch(self->device, kernel, &shape, &self->job, error);
}

static cone_status resample_batch(hal_resampler *self, const hal_batch *batch, const hal_raw *raw,
                                  const hal_resampling *work, const float **resampled,
                                  cone_error *error) {
  hal_cuda_resample_parameters *job = &self->job;
  job->raw = *raw;
  job->views = batch->views;
  job->rows = work->rows;
  job->stored = work->stored;
  *resampled = job->resampled;
  for (int32_t first = 0; first < batch->view_count; first += HAL_CUDA_RESAMPLED_VIEWS) {
    const int32_t views = (int32_t)cone_min(batch->view_count - first, HAL_CUDA_RESAMPLED_VIEWS);
    job->first_view = first;
    for (int32_t view = 0; view < views; ++view) {
      job->maps[view] = work->maps[batch->host_views[first + view].redundancy_row];
    }
    CONE_TRY(launch(self, &self->correct, cone_hal_corrected_pitch(job->corrections.columns),
                    work->stored.count, views, error));
    CONE_TRY(launch(self, &self->resample, job->columns, cone_hal_resampling_runs(work->rows).count,
                    views, error));
  }
  return CONE_OK;
}

const hal_resample_stage cone_hal_cuda_resample = {.needs = resampler_needs,
                                                   .create = create_resampler,
                                                   .destroy = destroy_resampler,
                                                   .run = resample_batch};
