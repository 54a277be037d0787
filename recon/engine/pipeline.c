#include "recon/engine/pipeline.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"

static cone_stage stage_of(const cone_pipeline *pipeline, int fence) {
  switch (fence) {
  case CONE_UPLOADED:
  case CONE_RELEASED:
    return pipeline->gpu;
  case CONE_PREPARE_BEGUN:
  case CONE_PREPARE_ENDED:
    return CONE_VIEW_STAGE;
  default:
    return CONE_VOLUME_STAGE;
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

static cone_stage stage_of_thread(const cone_pipeline *pipeline, int32_t thread) {
  return thread < pipeline->plan.readers ? CONE_VIEW_STAGE : CONE_VOLUME_STAGE;
}

static cone_status start_threads(cone_pipeline *pipeline, cone_stage *blamed, cone_error *error) {
  const cone_plan *plan = &pipeline->plan;
  const cone_allocator *allocator = &pipeline->workload->allocator;
  const int32_t threads = plan->readers + plan->writers;
  pipeline->readers =
      cone_hal_allocate_zeros(allocator, (size_t)threads * sizeof(cone_io_thread), error);
  if (!pipeline->readers) {
    return CONE_OUT_OF_MEMORY;
  }
  pipeline->writers = pipeline->readers + plan->readers;
  for (int32_t thread = 0; thread < threads; ++thread) {
    const cone_stage stage = stage_of_thread(pipeline, thread);
    if (cone_stage_is_remote(pipeline, stage)) {
      CONE_TRY(create_fences(pipeline, stage, pipeline->readers[thread].copied, blamed, error));
    }
  }
  const int threaded = pipeline->workload->limits.threads > 1;
  if (cone_plan_has_backlog(plan, pipeline->workload)) {
    CONE_TRY(cone_hal_pool_create(threaded, allocator, &pipeline->backlog.pool, error));
  }
  CONE_TRY(
      cone_hal_pool_create(threaded ? plan->readers : 0, allocator, &pipeline->reader_pool, error));
  return cone_hal_pool_create(threaded ? plan->writers : 0, allocator, &pipeline->writer_pool,
                              error);
}

cone_status cone_pipeline_open(cone_pipeline *pipeline, const cone_workload *workload,
                               const cone_plan *plan, const int *cancelled, cone_stage *blamed,
                               cone_error *error) {
  *pipeline = (cone_pipeline){.workload = workload, .plan = *plan, .cancelled = cancelled};
  pipeline->gpu = cone_plan_gpu_stage(plan);
  CONE_TRY(allocate_buffers(pipeline, blamed, error));
  for (int fence = 0; fence < CONE_BATCH_FENCE_COUNT; ++fence) {
    CONE_TRY(
        create_fences(pipeline, stage_of(pipeline, fence), pipeline->fences[fence], blamed, error));
  }
  CONE_TRY(start_threads(pipeline, blamed, error));
  return workload->calls->open(workload->self, pipeline, blamed, error);
}

void cone_pipeline_close(cone_pipeline *pipeline) {
  if (!pipeline->workload) {
    return;
  }
  const cone_plan *plan = &pipeline->plan;
  cone_backlog_drop(pipeline);
  cone_hal_pool_destroy(pipeline->backlog.pool);
  cone_hal_pool_destroy(pipeline->reader_pool);
  cone_hal_pool_destroy(pipeline->writer_pool);
  (void)CONE_ON(pipeline, pipeline->gpu, drain, NULL);
  pipeline->workload->calls->close(pipeline->workload->self, pipeline);
  for (int32_t thread = 0; pipeline->readers && thread < plan->readers + plan->writers; ++thread) {
    destroy_fences(pipeline, stage_of_thread(pipeline, thread), pipeline->readers[thread].copied);
  }
  cone_hal_release(&pipeline->workload->allocator, pipeline->readers);
  for (int fence = 0; fence < CONE_BATCH_FENCE_COUNT; ++fence) {
    destroy_fences(pipeline, stage_of(pipeline, fence), pipeline->fences[fence]);
  }
  for (int name = 0; name < CONE_BUFFER_COUNT; ++name) {
    CONE_ON(pipeline, plan->buffers[name].stage, release, plan->buffers[name].space,
            pipeline->buffers[name]);
  }
  memset(pipeline, 0, sizeof *pipeline);
}
