#include "recon/engine/pipeline.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/geometry/weights.h"

static cone_stage stage_of(const cone_pipeline *pipeline, int fence) {
  switch (fence) {
  case CONE_UPLOADED:
  case CONE_RELEASED:
    return pipeline->gpu;
  case CONE_FILTER_BEGUN:
  case CONE_FILTER_ENDED:
    return CONE_FILTERING;
  default:
    return CONE_PROJECTING;
  }
}

static cone_status allocate_buffers(cone_pipeline *pipeline, cone_stage *blamed,
                                    cone_error *error) {
  for (int name = 0; name < CONE_BUFFER_COUNT; ++name) {
    const cone_buffer *buffer = &pipeline->plan.buffers[name];
    void *memory = NULL;
    *blamed = buffer->stage;
    if (buffer->parts) {
      CONE_TRY(CONE_ON(pipeline, buffer->stage, allocate, buffer->space,
                       (size_t)(buffer->parts * buffer->part_bytes), &memory, error));
    }
    pipeline->buffers[name] = memory;
  }
  return CONE_OK;
}

static cone_status create_fences(cone_pipeline *pipeline, cone_stage stage, hal_fence *fences[2],
                                 cone_stage *blamed, cone_error *error) {
  *blamed = stage;
  CONE_TRY(CONE_ON(pipeline, stage, fence_create, &fences[0], error));
  return CONE_ON(pipeline, stage, fence_create, &fences[1], error);
}

static void destroy_fences(cone_pipeline *pipeline, cone_stage stage, hal_fence *fences[2]) {
  CONE_ON(pipeline, stage, fence_destroy, fences[0]);
  CONE_ON(pipeline, stage, fence_destroy, fences[1]);
}

static cone_stage stage_of_lane(const cone_pipeline *pipeline, int32_t lane) {
  return lane < pipeline->plan.readers ? CONE_FILTERING : CONE_PROJECTING;
}

static cone_status start_threads(cone_pipeline *pipeline, cone_stage *blamed, cone_error *error) {
  const cone_plan *plan = &pipeline->plan;
  const cone_fdk_settings *settings = &pipeline->problem->settings;
  const int32_t lanes = plan->readers + plan->writers;
  pipeline->readers =
      cone_hal_allocate_zeros(&settings->allocator, (size_t)lanes * sizeof(cone_lane), error);
  if (!pipeline->readers) {
    return CONE_OUT_OF_MEMORY;
  }
  pipeline->writers = pipeline->readers + plan->readers;
  for (int32_t lane = 0; lane < lanes; ++lane) {
    const cone_stage stage = stage_of_lane(pipeline, lane);
    if (cone_stage_is_remote(pipeline, stage)) {
      CONE_TRY(create_fences(pipeline, stage, pipeline->readers[lane].copied, blamed, error));
    }
  }
  const int threaded = settings->threads > 1;
  CONE_TRY(cone_hal_pool_create(threaded ? plan->readers : 0, &settings->allocator,
                                &pipeline->reader_pool, error));
  return cone_hal_pool_create(threaded ? plan->writers : 0, &settings->allocator,
                              &pipeline->writer_pool, error);
}

/* Computes one view's row of weights. It takes the way to a GPU that the view's readings take. */
static cone_status weigh_view(void *user, int64_t view, int32_t lane, cone_error *error) {
  cone_pipeline *pipeline = user;
  const cone_acquisition *acquisition = &pipeline->problem->acquisition;
  float *row = (float *)pipeline->buffers[CONE_REDUNDANCY] + view * acquisition->columns;
  void *slot = NULL;
  CONE_TRY(cone_transfer_slot(pipeline, lane, row, &slot, error));
  for (int32_t column = 0; column < acquisition->columns; ++column) {
    ((float *)slot)[column] =
        (float)cone_redundancy_weight(acquisition, &acquisition->views[view], column);
  }
  return cone_transfer_send(pipeline, lane, row, (size_t)acquisition->columns * sizeof *row, error);
}

/* Gives a GPU its copy of `count` images, if there are any. */
static cone_status upload_images(cone_pipeline *pipeline, cone_buffer_name name, const void *images,
                                 int64_t count, cone_error *error) {
  const hal_corrections *c = &pipeline->problem->corrector.hal;
  const size_t bytes = (size_t)(count * c->columns * c->rows) * sizeof(float);
  return images ? CONE_ON(pipeline, CONE_FILTERING, copy, HAL_UPLOAD, HAL_TO_DEVICE,
                          pipeline->buffers[name], images, bytes, error)
                : CONE_OK;
}

static cone_status upload_corrections(cone_pipeline *pipeline, hal_corrections *c,
                                      cone_error *error) {
  _Static_assert(sizeof(hal_repair) == sizeof(float), "all images have pixels of one size");
  CONE_TRY(upload_images(pipeline, CONE_DARK, c->dark, 1, error));
  CONE_TRY(upload_images(pipeline, CONE_FLATS, c->flats, c->flat_count, error));
  CONE_TRY(upload_images(pipeline, CONE_REPAIRS, c->repairs, 1, error));
  CONE_TRY(upload_images(pipeline, CONE_RINGS, c->rings, 1, error));
  c->dark = (const float *)pipeline->buffers[CONE_DARK];
  c->flats = (const float *)pipeline->buffers[CONE_FLATS];
  c->repairs = (const hal_repair *)pipeline->buffers[CONE_REPAIRS];
  c->rings = (const float *)pipeline->buffers[CONE_RINGS];
  return CONE_OK;
}

static cone_status create_filter(cone_pipeline *pipeline, cone_error *error) {
  hal_filter_setup setup = cone_plan_filter(&pipeline->plan, pipeline->problem);
  setup.counts = (hal_counts *)pipeline->buffers[CONE_COUNTS];
  setup.redundancy = (const float *)pipeline->buffers[CONE_REDUNDANCY];
  if (setup.redundancy) {
    CONE_TRY(cone_hal_pool_run(pipeline->reader_pool, pipeline->problem->acquisition.view_count,
                               weigh_view, pipeline, error));
  }
  if (cone_stage_is_remote(pipeline, CONE_FILTERING)) {
    CONE_TRY(upload_corrections(pipeline, &setup.corrections, error));
  }
  CONE_TRY(CONE_ON(pipeline, CONE_FILTERING, filter->create, &setup, &pipeline->filter, error));
  return CONE_ON(pipeline, CONE_FILTERING, drain, error);
}

cone_status cone_pipeline_open(cone_pipeline *pipeline, const cone_problem *problem,
                               const cone_plan *plan, const int *cancelled, cone_stage *blamed,
                               cone_error *error) {
  *pipeline = (cone_pipeline){.problem = problem, .plan = *plan, .cancelled = cancelled};
  pipeline->gpu = plan->buffers[CONE_HOST_VIEWS].stage;
  CONE_TRY(allocate_buffers(pipeline, blamed, error));
  for (int fence = 0; fence < CONE_BATCH_FENCE_COUNT; ++fence) {
    CONE_TRY(
        create_fences(pipeline, stage_of(pipeline, fence), pipeline->fences[fence], blamed, error));
  }
  CONE_TRY(start_threads(pipeline, blamed, error));
  *blamed = CONE_FILTERING;
  CONE_TRY(create_filter(pipeline, error));
  *blamed = CONE_PROJECTING;
  const hal_backprojector_setup setup = cone_plan_backprojector(plan, problem);
  CONE_TRY(CONE_ON(pipeline, CONE_PROJECTING, backproject->create, &setup, &plan->advice,
                   &pipeline->backprojector, error));
  return CONE_ON(pipeline, CONE_PROJECTING, drain, error);
}

void cone_pipeline_close(cone_pipeline *pipeline) {
  if (!pipeline->problem) {
    return;
  }
  const cone_plan *plan = &pipeline->plan;
  cone_hal_pool_destroy(pipeline->reader_pool);
  cone_hal_pool_destroy(pipeline->writer_pool);
  (void)CONE_ON(pipeline, pipeline->gpu, drain, NULL);
  plan->devices[CONE_FILTERING]->backend->filter->destroy(pipeline->filter);
  plan->devices[CONE_PROJECTING]->backend->backproject->destroy(pipeline->backprojector);
  for (int32_t lane = 0; pipeline->readers && lane < plan->readers + plan->writers; ++lane) {
    destroy_fences(pipeline, stage_of_lane(pipeline, lane), pipeline->readers[lane].copied);
  }
  cone_hal_release(&pipeline->problem->settings.allocator, pipeline->readers);
  for (int fence = 0; fence < CONE_BATCH_FENCE_COUNT; ++fence) {
    destroy_fences(pipeline, stage_of(pipeline, fence), pipeline->fences[fence]);
  }
  for (int name = 0; name < CONE_BUFFER_COUNT; ++name) {
    CONE_ON(pipeline, plan->buffers[name].stage, release, plan->buffers[name].space,
            pipeline->buffers[name]);
  }
  memset(pipeline, 0, sizeof *pipeline);
}
