/* The one loop. While a batch is computed, the next is read and the last slab is written. */
#include <math.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/engine/engine.h"

/* The rows of `band` that are not in `earlier`. Bands move one way from slab to slab, so those rows
 * form one range. */
static hal_range without(hal_range band, hal_range earlier) {
  int64_t first = band.first;
  int64_t end = band.first + band.count;
  if (earlier.first <= first) {
    first = cone_max(first, earlier.first + earlier.count);
  } else if (earlier.count) {
    end = cone_min(end, earlier.first);
  }
  return first < end ? (hal_range){(int32_t)first, (int32_t)(end - first)}
                     : (hal_range){band.first, 0};
}

static void enter_slab(const cone_pipeline *pipeline, cone_item *item) {
  const cone_plan *plan = &pipeline->plan;
  const cone_workload *workload = pipeline->workload;
  item->slices = cone_slab_slices(&workload->volume, plan->slab_slices, item->slab);
  item->band = cone_plan_band(plan, workload, item->slab);
  item->counted =
      item->slab ? without(item->band, cone_plan_band(plan, workload, item->slab - 1)) : item->band;
  item->first_view = 0;
}

/* The band of the batch from view `first` on, for a workload whose batches have their own. */
static hal_range batch_band(const cone_pipeline *pipeline, int64_t slab, int64_t first) {
  const cone_workload *workload = pipeline->workload;
  const int64_t count = cone_min(pipeline->plan.batch_views, workload->view_count - first);
  return workload->batch_band(workload->self,
                              cone_slab_slices(&workload->volume, pipeline->plan.slab_slices, slab),
                              (hal_range){(int32_t)first, (int32_t)count});
}

/* The first view of the first batch from `view` on that the slab needs, or the number of views. */
static int32_t find_batch(const cone_pipeline *pipeline, int64_t slab, int64_t view) {
  const cone_workload *workload = pipeline->workload;
  while (workload->batch_band && view < workload->view_count &&
         !batch_band(pipeline, slab, view).count) {
    view += pipeline->plan.batch_views;
  }
  return (int32_t)cone_min(view, workload->view_count);
}

static void enter_batch(const cone_pipeline *pipeline, cone_item *item) {
  const cone_workload *workload = pipeline->workload;
  const int64_t left = workload->view_count - item->first_view;
  if (workload->batch_band && left) {
    item->counted = item->band = batch_band(pipeline, item->slab, item->first_view);
    if (item->slab) {
      item->counted = without(item->band, batch_band(pipeline, item->slab - 1, item->first_view));
    }
  }
  item->view_count = item->band.count ? (int32_t)cone_min(pipeline->plan.batch_views, left) : 0;
  item->next_view = item->view_count
                        ? find_batch(pipeline, item->slab, item->first_view + item->view_count)
                        : (int32_t)workload->view_count;
}

/* Whether this is a slab's last item. A slab that misses the detector has one, with no views. */
static int ends_slab(const cone_pipeline *pipeline, const cone_item *item) {
  return !item->view_count || item->next_view == pipeline->workload->view_count;
}

/* Moves on to the next item, and starts to read it. */
static cone_status advance(cone_pipeline *pipeline, cone_item *item, cone_error *error) {
  item->half ^= item->view_count > 0;
  if (ends_slab(pipeline, item)) {
    CONE_TRY(cone_next_slab(&pipeline->output.sink, item->slab, pipeline->plan.slab_count,
                            &item->slab, error));
    if (item->slab < 0) {
      return CONE_OK;
    }
    enter_slab(pipeline, item);
    item->next_view = item->opening_view = find_batch(pipeline, item->slab, 0);
  }
  item->first_view = item->next_view;
  enter_batch(pipeline, item);
  return item->view_count ? cone_transfer_load(pipeline, item, error) : CONE_OK;
}

static cone_status finish_writing(cone_pipeline *pipeline, cone_error *error) {
  CONE_TRY(cone_hal_pool_finish(pipeline->writer_pool, error));
  return cone_pipeline_check(pipeline, error);
}

static cone_status finish_slab(cone_pipeline *pipeline, const hal_slab *slab, int empty,
                               cone_error *error) {
  const cone_workload *workload = pipeline->workload;
  return workload->calls->finish_slab
             ? workload->calls->finish_slab(workload->self, pipeline, slab, empty, error)
             : CONE_OK;
}

static cone_status close_slab(cone_pipeline *pipeline, const cone_item *item, cone_error *error) {
  const hal_slab slab = cone_compute_slab(pipeline, item);
  CONE_TRY(finish_slab(pipeline, &slab, !item->view_count, error));
  if (pipeline->output.image) {
    return CONE_OK;
  }
  CONE_TRY(finish_writing(pipeline, error));
  CONE_TRY(cone_transfer_store(pipeline, item->slab, &slab, error));
  ++pipeline->slabs_made;
  /* With one buffer, a sink that asks for the slab again must not see it overwritten. */
  return pipeline->plan.slab_count == 1 ? finish_writing(pipeline, error) : CONE_OK;
}

static cone_status loop(cone_pipeline *pipeline, cone_error *error) {
  const cone_workload *workload = pipeline->workload;
  const double all = (double)workload->volume.size[2] * (double)workload->view_count;
  double done = 0;
  cone_item next = {.slab = -1, .type = pipeline->input.source.type};
  CONE_TRY(advance(pipeline, &next, error));
  while (next.slab >= 0) {
    const cone_item item = next;
    CONE_TRY(cone_report_progress(&workload->progress, done / all, error));
    CONE_TRY(cone_hal_pool_finish(pipeline->reader_pool, error));
    CONE_TRY(cone_pipeline_check(pipeline, error));
    if (item.view_count) {
      CONE_TRY(cone_transfer_commit(pipeline, &item, error));
    }
    CONE_TRY(advance(pipeline, &next, error));
    if (item.view_count) {
      CONE_TRY(cone_compute_batch(pipeline, &item, error));
    }
    if (ends_slab(pipeline, &item)) {
      CONE_TRY(close_slab(pipeline, &item, error));
    }
    const int32_t passed = item.first_view == item.opening_view ? 0 : item.first_view;
    done += (double)item.slices.count * (item.next_view - passed);
  }
  CONE_TRY(finish_writing(pipeline, error));
  return cone_report_progress(&workload->progress, done / all, error);
}

/* Waits for the devices, and collects the stages' times and the workload's results. */
static cone_status end_run(cone_pipeline *pipeline, cone_error *error) {
  CONE_TRY(cone_compute_collect(pipeline, 0, error));
  CONE_TRY(cone_compute_collect(pipeline, 1, error));
  const cone_workload *workload = pipeline->workload;
  CONE_TRY(workload->calls->end ? workload->calls->end(workload->self, pipeline, error) : CONE_OK);
  return CONE_ON(pipeline, pipeline->gpu, drain, error);
}

/* After a failure, waits for all queues and threads. Returns the first real error, not the
 * cancellations that it caused. */
static cone_status stop_if_failed(cone_pipeline *pipeline, cone_status status, cone_error *error) {
  if (status == CONE_OK) {
    return CONE_OK;
  }
  __atomic_store_n(&pipeline->stopping, 1, __ATOMIC_RELAXED);
  cone_backlog_drop(pipeline);
  hal_pool *const pools[] = {pipeline->reader_pool, pipeline->writer_pool};
  for (int k = 0; k < 2; ++k) {
    const int halted = status == CONE_CANCELLED;
    const cone_status failure = cone_hal_pool_finish(pools[k], halted ? error : NULL);
    status = halted && failure != CONE_OK ? failure : status;
  }
  (void)CONE_ON(pipeline, pipeline->gpu, drain, NULL);
  return status;
}

static cone_status begin_workload(cone_pipeline *pipeline, cone_error *error) {
  /* A scan that was discarded may have left work behind. */
  CONE_TRY(CONE_ON(pipeline, pipeline->gpu, drain, error));
  return pipeline->workload->calls->begin(pipeline->workload->self, pipeline, error);
}

cone_status cone_engine_begin(cone_pipeline *pipeline, cone_error *error) {
  __atomic_store_n(&pipeline->stopping, 0, __ATOMIC_RELAXED);
  pipeline->input = (cone_input){0};
  pipeline->output = (cone_output){0};
  pipeline->untimed[0] = pipeline->untimed[1] = 0;
  pipeline->stage_seconds[CONE_VIEW_STAGE] = pipeline->stage_seconds[CONE_VOLUME_STAGE] = 0;
  for (int32_t thread = 0; thread < pipeline->plan.readers + pipeline->plan.writers; ++thread) {
    pipeline->readers[thread].seconds = 0;
  }
  pipeline->pushed = (cone_item){0};
  enter_slab(pipeline, &pipeline->pushed);
  return stop_if_failed(pipeline, begin_workload(pipeline, error), error);
}

static cone_status run_all(cone_pipeline *pipeline, cone_error *error) {
  CONE_TRY(cone_pipeline_adopt(pipeline, pipeline->input.image, error));
  CONE_TRY(cone_pipeline_adopt(pipeline, pipeline->output.image, error));
  CONE_TRY(loop(pipeline, error));
  return end_run(pipeline, error);
}

cone_status cone_engine_run(cone_pipeline *pipeline, const cone_input *input,
                            const cone_output *output, cone_error *error) {
  pipeline->input = *input;
  pipeline->output = *output;
  return stop_if_failed(pipeline, run_all(pipeline, error), error);
}

/* Pushed frames are the items of one slab, put together as the frames come. */

static cone_status flush(cone_pipeline *pipeline, cone_error *error) {
  cone_item *item = &pipeline->pushed;
  if (item->view_count) {
    CONE_TRY(cone_transfer_commit(pipeline, item, error));
    if (pipeline->backlog.pool) {
      CONE_TRY(cone_backlog_keep_pace(pipeline, 1, error));
      cone_backlog_start(pipeline, item);
    } else {
      CONE_TRY(cone_compute_batch(pipeline, item, error));
    }
    item->first_view += item->view_count;
    item->view_count = 0;
    item->half ^= 1;
  }
  return CONE_OK;
}

static cone_status copy_device_frame(cone_pipeline *pipeline, const cone_image *frame,
                                     cone_error *error) {
  size_t bytes = 0;
  void *place =
      cone_transfer_place(pipeline, &pipeline->pushed, pipeline->pushed.view_count, &bytes);
  hal_fence *copied = pipeline->readers->copied[0];
  CONE_TRY(CONE_ON(pipeline, CONE_VIEW_STAGE, copy, HAL_UPLOAD, HAL_ON_DEVICE, place, frame->data,
                   bytes, error));
  CONE_TRY(CONE_ON(pipeline, CONE_VIEW_STAGE, record, HAL_UPLOAD, copied, error));
  return CONE_ON(pipeline, CONE_VIEW_STAGE, wait, copied, error);
}

static cone_status add_frame(cone_pipeline *pipeline, const hal_view *view, const cone_input *input,
                             cone_error *error) {
  cone_item *item = &pipeline->pushed;
  if (item->type != input->source.type) {
    CONE_TRY(flush(pipeline, error));
    item->type = input->source.type;
  }
  if (!item->view_count) {
    CONE_TRY(cone_transfer_claim(pipeline, item->half, error));
  }
  CONE_TRY(input->image && input->image->memory != CONE_MEMORY_HOST
               ? copy_device_frame(pipeline, input->image, error)
               : cone_transfer_view(pipeline, item, item->view_count, &input->source, 0, 0, error));
  hal_view *views = cone_pipeline_part(pipeline, CONE_HOST_VIEWS, item->half);
  views[item->view_count++] = *view;
  const double filled = (double)item->view_count / pipeline->plan.batch_views;
  CONE_TRY(filled < 1 ? cone_backlog_keep_pace(pipeline, filled, error) : flush(pipeline, error));
  return cone_report_pushed(pipeline, error);
}

cone_status cone_engine_push(cone_pipeline *pipeline, const hal_view *view, const cone_input *input,
                             cone_error *error) {
  return stop_if_failed(pipeline, add_frame(pipeline, view, input, error), error);
}

static cone_status write_pushed(cone_pipeline *pipeline, const cone_output *output,
                                cone_error *error) {
  CONE_TRY(flush(pipeline, error));
  CONE_TRY(cone_backlog_keep_pace(pipeline, 1, error));
  CONE_TRY(cone_report_pushed(pipeline, error));
  const hal_slab slab = cone_compute_slab(pipeline, &pipeline->pushed);
  CONE_TRY(finish_slab(pipeline, &slab, slab.overwrite, error));
  if (output->image && output->image->memory != CONE_MEMORY_HOST) {
    size_t bytes = 0;
    (void)cone_image_extent(output->image, &bytes);
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, copy, HAL_COMPUTE, HAL_ON_DEVICE,
                     output->image->data, slab.data, bytes, error));
  } else {
    pipeline->output.sink = output->sink;
    CONE_TRY(cone_transfer_store(pipeline, 0, &slab, error));
    CONE_TRY(finish_writing(pipeline, error));
  }
  return end_run(pipeline, error);
}

cone_status cone_engine_deliver(cone_pipeline *pipeline, const cone_output *output,
                                cone_error *error) {
  return stop_if_failed(pipeline, write_pushed(pipeline, output, error), error);
}

void cone_engine_discard(cone_pipeline *pipeline) {
  cone_backlog_drop(pipeline);
}

static double longest(const cone_io_thread *threads, int32_t count) {
  double seconds = 0;
  for (int32_t thread = 0; thread < count; ++thread) {
    seconds = fmax(seconds, threads[thread].seconds);
  }
  return seconds;
}

cone_engine_times cone_engine_get_times(const cone_pipeline *pipeline) {
  return (cone_engine_times){.read = longest(pipeline->readers, pipeline->plan.readers),
                             .stages = {pipeline->stage_seconds[CONE_VIEW_STAGE],
                                        pipeline->stage_seconds[CONE_VOLUME_STAGE]},
                             .write = longest(pipeline->writers, pipeline->plan.writers)};
}
