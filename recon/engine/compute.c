/* One batch through the filter and the backprojector. */
#include "hal/base.h"
#include "recon/engine/pipeline.h"

hal_slab cone_compute_slab(const cone_pipeline *pipeline, const cone_item *item) {
  const cone_problem *problem = pipeline->problem;
  const cone_region region = cone_problem_region(problem, item->slices);
  const int64_t part = pipeline->slabs_made % pipeline->plan.buffers[CONE_SLABS].parts;
  const cone_image own =
      cone_image_packed(cone_pipeline_part(pipeline, CONE_SLABS, part), CONE_FLOAT32,
                        region.size[0], region.size[1], region.size[2]);
  const cone_image *image = pipeline->output.image ? pipeline->output.image : &own;
  hal_slab slab = {.data = image->data,
                   .size = {problem->size[0], problem->size[1]},
                   .slices = item->slices,
                   .overwrite = item->first_view == 0,
                   .background = problem->background};
  for (int k = 0; k < 3; ++k) {
    slab.stride[k] = image->stride[problem->axes[k]] / (int64_t)sizeof(float);
  }
  if (pipeline->output.image) {
    slab.data += item->slices.first * slab.stride[2];
  }
  return slab;
}

static hal_raw raw_of(const cone_pipeline *pipeline, const cone_item *item) {
  const cone_problem *problem = pipeline->problem;
  const hal_range rows = cone_raw_band(problem, item->band);
  hal_raw raw = cone_corrector_packed(
      &problem->corrector, cone_pipeline_part(pipeline, CONE_RAW, item->half), item->type, rows);
  raw.counted = item->counted;
  const cone_image *image = pipeline->input.image;
  if (image) {
    const int turned = problem->acquisition.turned;
    const int64_t pixel = cone_pixel_size(image->type);
    raw.data = (const char *)image->data + rows.first * image->stride[!turned] +
               item->first_view * image->stride[2];
    raw.stride[0] = image->stride[turned] / pixel;
    raw.stride[1] = image->stride[!turned] / pixel;
    raw.stride[2] = image->stride[2] / pixel;
  }
  return raw;
}

static hal_batch batch_for(const cone_pipeline *pipeline, const cone_item *item, cone_stage stage) {
  const cone_buffer_name views =
      cone_stage_is_remote(pipeline, stage) ? CONE_DEVICE_VIEWS : CONE_HOST_VIEWS;
  return (hal_batch){cone_pipeline_part(pipeline, views, item->half),
                     cone_pipeline_part(pipeline, CONE_HOST_VIEWS, item->half), item->view_count,
                     item->band};
}

/* Stages on different back ends exchange plain float32, one batch at a time. */
static cone_status filter_and_hand_over(cone_pipeline *pipeline, const cone_item *item,
                                        const hal_raw *raw, cone_error *error) {
  const hal_batch filtered = batch_for(pipeline, item, CONE_FILTERING);
  const hal_batch projected = batch_for(pipeline, item, CONE_PROJECTING);
  const int downwards = cone_stage_is_remote(pipeline, CONE_FILTERING);
  float *from = cone_pipeline_part(pipeline, downwards ? CONE_PLAIN_DEVICE : CONE_PLAIN_HOST, 0);
  float *to = cone_pipeline_part(pipeline, downwards ? CONE_PLAIN_HOST : CONE_PLAIN_DEVICE, 0);
  const int64_t pixels = (int64_t)item->view_count * item->band.count * pipeline->problem->columns;
  CONE_TRY(pipeline->plan.devices[CONE_FILTERING]->backend->filter->run(pipeline->filter, &filtered,
                                                                        raw, NULL, from, error));
  CONE_TRY(CONE_ON(pipeline, pipeline->gpu, copy, HAL_COMPUTE,
                   downwards ? HAL_TO_HOST : HAL_TO_DEVICE, to, from,
                   (size_t)pixels * sizeof(float), error));
  CONE_TRY(CONE_ON(pipeline, pipeline->gpu, drain, error));
  return pipeline->plan.devices[CONE_PROJECTING]->backend->backproject->load(
      pipeline->backprojector, &projected, to, error);
}

static cone_status filter(cone_pipeline *pipeline, const cone_item *item, cone_error *error) {
  const hal_raw raw = raw_of(pipeline, item);
  const hal_device *device = pipeline->plan.devices[CONE_FILTERING];
  if (device != pipeline->plan.devices[CONE_PROJECTING]) {
    return filter_and_hand_over(pipeline, item, &raw, error);
  }
  const hal_batch batch = batch_for(pipeline, item, CONE_FILTERING);
  return device->backend->filter->run(pipeline->filter, &batch, &raw, pipeline->backprojector, NULL,
                                      error);
}

/* A GPU gets calls of bounded length, and at most two at a time, which bounds the wait for a
 * cancel. The CPU polls the flag itself. */
static cone_status backproject(cone_pipeline *pipeline, const cone_item *item, cone_error *error) {
  const hal_advice *advice = &pipeline->plan.advice;
  const hal_batch batch = batch_for(pipeline, item, CONE_PROJECTING);
  const hal_slab whole = cone_compute_slab(pipeline, item);
  int64_t step = whole.slices.count;
  if (cone_stage_is_remote(pipeline, CONE_PROJECTING)) {
    const double per_slice = (double)whole.size[0] * whole.size[1] * item->view_count;
    const double blocks = floor(advice->updates_per_call / per_slice / advice->slab_alignment);
    step = (int64_t)fmin((double)step, fmax(blocks, 1) * advice->slab_alignment);
  }
  for (int64_t done = 0; done < whole.slices.count; done += step) {
    hal_fence *called = pipeline->fences[CONE_CALLED][pipeline->calls++ % 2];
    CONE_TRY(CONE_ON(pipeline, CONE_PROJECTING, wait, called, error));
    CONE_TRY(cone_pipeline_check(pipeline, error));
    hal_slab part = whole;
    part.data += done * whole.stride[2];
    part.slices = (hal_range){whole.slices.first + (int32_t)done,
                              (int32_t)cone_min(step, whole.slices.count - done)};
    CONE_TRY(pipeline->plan.devices[CONE_PROJECTING]->backend->backproject->run(
        pipeline->backprojector, &batch, &part, error));
    CONE_TRY(CONE_ON(pipeline, CONE_PROJECTING, record, HAL_COMPUTE, called, error));
  }
  return CONE_OK;
}

static const struct {
  cone_batch_fence begun, ended;
  cone_status (*run)(cone_pipeline *pipeline, const cone_item *item, cone_error *error);
} stages[CONE_STAGE_COUNT] = {{CONE_FILTER_BEGUN, CONE_FILTER_ENDED, filter},
                              {CONE_PROJECTION_BEGUN, CONE_PROJECTION_ENDED, backproject}};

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

cone_status cone_compute_finish(cone_pipeline *pipeline, const hal_slab *slab, int empty,
                                cone_error *error) {
  const cone_problem *problem = pipeline->problem;
  if (!empty && !problem->settings.mask_field_of_view) {
    return CONE_OK;
  }
  return pipeline->plan.devices[CONE_PROJECTING]->backend->backproject->mask(
      pipeline->backprojector, empty ? NULL : &problem->field, slab, error);
}
