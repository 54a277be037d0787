/* One batch through the workload's two stages. */
#include <math.h>

#include "hal/base.h"
#include "recon/engine/pipeline.h"

hal_slab cone_compute_slab(const cone_pipeline *pipeline, const cone_item *item) {
  const cone_workload *workload = pipeline->workload;
  const cone_region region = cone_slab_region(&workload->volume, item->slices);
  const int64_t part = pipeline->slabs_made % pipeline->plan.buffers[CONE_SLABS].parts;
  const cone_image own =
      cone_image_packed(cone_pipeline_part(pipeline, CONE_SLABS, part), CONE_FLOAT32,
                        region.size[0], region.size[1], region.size[2]);
  const cone_image *image = pipeline->output.image ? pipeline->output.image : &own;
  hal_slab slab = {.data = image->data,
                   .size = {workload->volume.size[0], workload->volume.size[1]},
                   .slices = item->slices,
                   .overwrite = item->first_view == item->opening_view,
                   .background = workload->background};
  for (int k = 0; k < 3; ++k) {
    slab.stride[k] = image->stride[workload->volume.axes[k]] / (int64_t)sizeof(float);
  }
  if (pipeline->output.image) {
    slab.data += item->slices.first * slab.stride[2];
  }
  return slab;
}

static hal_raw raw_of(const cone_pipeline *pipeline, const cone_item *item) {
  const cone_workload *workload = pipeline->workload;
  const hal_range rows = cone_raw_band(workload, item->band);
  hal_raw raw = cone_corrector_packed(
      workload->corrector, cone_pipeline_part(pipeline, CONE_RAW, item->half), item->type, rows);
  raw.counted = (hal_range){item->counted.first - workload->prepared_offset, item->counted.count};
  const cone_image *image = pipeline->input.image;
  if (image) {
    const int turned = workload->corrector->turned;
    const int64_t pixel = cone_pixel_size(image->type);
    raw.data = (const char *)image->data + rows.first * image->stride[!turned] +
               item->first_view * image->stride[2];
    raw.stride[0] = image->stride[turned] / pixel;
    raw.stride[1] = image->stride[!turned] / pixel;
    raw.stride[2] = image->stride[2] / pixel;
  }
  return raw;
}

hal_batch cone_compute_views(const cone_pipeline *pipeline, const cone_item *item,
                             cone_stage stage) {
  const cone_buffer_name views =
      cone_stage_is_remote(pipeline, stage) ? CONE_DEVICE_VIEWS : CONE_HOST_VIEWS;
  return (hal_batch){.views = cone_pipeline_part(pipeline, views, item->half),
                     .host_views = cone_pipeline_part(pipeline, CONE_HOST_VIEWS, item->half),
                     .view_count = item->view_count,
                     .rows = item->band};
}

cone_status cone_compute_prepare(cone_pipeline *pipeline, const cone_item *item,
                                 cone_error *error) {
  const cone_workload *workload = pipeline->workload;
  const hal_raw raw = raw_of(pipeline, item);
  return workload->calls->prepare(workload->self, pipeline, item, &raw, error);
}

/* A GPU gets calls of bounded length, and at most two at a time, which bounds the wait for a
 * cancel. The CPU polls the flag itself. */
static cone_status accumulate(cone_pipeline *pipeline, const cone_item *item, cone_error *error) {
  const hal_advice *advice = &pipeline->plan.advice;
  const hal_batch batch = cone_compute_views(pipeline, item, CONE_VOLUME_STAGE);
  const hal_slab whole = cone_compute_slab(pipeline, item);
  int64_t step = whole.slices.count;
  if (cone_stage_is_remote(pipeline, CONE_VOLUME_STAGE)) {
    const double per_slice = (double)whole.size[0] * whole.size[1] * item->view_count;
    const double blocks = floor(advice->updates_per_call / per_slice / advice->slab_alignment);
    step = (int64_t)fmin((double)step, fmax(blocks, 1) * advice->slab_alignment);
  }
  for (int64_t done = 0; done < whole.slices.count; done += step) {
    hal_fence *called = pipeline->fences[CONE_CALLED][pipeline->calls++ % 2];
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, wait, called, error));
    CONE_TRY(cone_pipeline_check(pipeline, error));
    hal_slab part = whole;
    part.data += done * whole.stride[2];
    part.slices = (hal_range){whole.slices.first + (int32_t)done,
                              (int32_t)cone_min(step, whole.slices.count - done)};
    CONE_TRY(pipeline->workload->calls->accumulate(pipeline->workload->self, pipeline, &batch,
                                                   &part, error));
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, record, HAL_COMPUTE, called, error));
  }
  return CONE_OK;
}

static const struct {
  cone_batch_fence begun, ended;
  cone_status (*run)(cone_pipeline *pipeline, const cone_item *item, cone_error *error);
} stages[CONE_STAGE_COUNT] = {{CONE_PREPARE_BEGUN, CONE_PREPARE_ENDED, cone_compute_prepare},
                              {CONE_ACCUMULATE_BEGUN, CONE_ACCUMULATE_ENDED, accumulate}};

cone_status cone_compute_collect(cone_pipeline *pipeline, int half, cone_error *error) {
  for (int stage = 0; pipeline->untimed[half] && stage < CONE_STAGE_COUNT; ++stage) {
    hal_fence *ended = pipeline->fences[stages[stage].ended][half];
    double seconds = 0;
    CONE_TRY(CONE_ON(pipeline, stage, wait, ended, error));
    CONE_TRY(CONE_ON(pipeline, stage, elapsed, pipeline->fences[stages[stage].begun][half], ended,
                     &seconds, error));
    pipeline->stage_seconds[stage] += seconds;
  }
  pipeline->untimed[half] = 0;
  return CONE_OK;
}

cone_status cone_compute_batch(cone_pipeline *pipeline, const cone_item *item, cone_error *error) {
  const int half = item->half;
  CONE_TRY(cone_compute_collect(pipeline, half, error));
  for (int stage = 0; stage < CONE_STAGE_COUNT; ++stage) {
    CONE_TRY(cone_pipeline_check(pipeline, error));
    CONE_TRY(CONE_ON(pipeline, stage, record, HAL_COMPUTE,
                     pipeline->fences[stages[stage].begun][half], error));
    CONE_TRY(stages[stage].run(pipeline, item, error));
    CONE_TRY(CONE_ON(pipeline, stage, record, HAL_COMPUTE,
                     pipeline->fences[stages[stage].ended][half], error));
  }
  pipeline->untimed[half] = 1;
  return CONE_ON(pipeline, pipeline->gpu, record, HAL_COMPUTE,
                 pipeline->fences[CONE_RELEASED][half], error);
}
