/* The one loop. While a batch is computed, the next is read and the last slab is written. */
#include <inttypes.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/engine/engine.h"

cone_status cone_next_slab(const cone_sink *sink, int64_t previous, int64_t slab_count,
                           int64_t *slab, cone_error *error) {
  if (!sink->next_slab) {
    *slab = previous + 1 < slab_count ? previous + 1 : -1;
    return CONE_OK;
  }
  *slab = sink->next_slab(sink->user);
  if (*slab < -1 || *slab >= slab_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the sink asked for slab %" PRId64 ", but there are %" PRId64, *slab,
                          slab_count);
  }
  return CONE_OK;
}

cone_status cone_report_progress(const cone_problem *problem, double fraction, cone_error *error) {
  const cone_progress *progress = &problem->settings.progress;
  return progress->update && progress->update(progress->user, fmin(fraction, 1))
             ? cone_error_set(error, CONE_CANCELLED, "cancelled")
             : CONE_OK;
}

/* Bands move one way from slab to slab, so what is left is one range. */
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
  const cone_problem *problem = pipeline->problem;
  item->slices = cone_slab_slices(problem, plan->slab_slices, item->slab);
  item->band = cone_plan_band(plan, problem, item->slab);
  item->counted =
      item->slab ? without(item->band, cone_plan_band(plan, problem, item->slab - 1)) : item->band;
  item->first_view = 0;
}

/* A slab that misses the detector is one item with no views. */
static int ends_slab(const cone_pipeline *pipeline, const cone_item *item) {
  return !item->view_count ||
         item->first_view + item->view_count == pipeline->problem->acquisition.view_count;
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
  } else {
    item->first_view += item->view_count;
  }
  const int64_t left = pipeline->problem->acquisition.view_count - item->first_view;
  item->view_count = item->band.count ? (int32_t)cone_min(pipeline->plan.batch_views, left) : 0;
  return item->view_count ? cone_transfer_load(pipeline, item, error) : CONE_OK;
}

static cone_status finish_writing(cone_pipeline *pipeline, cone_error *error) {
  CONE_TRY(cone_hal_pool_finish(pipeline->writer_pool, error));
  return cone_pipeline_check(pipeline, error);
}

static cone_status close_slab(cone_pipeline *pipeline, const cone_item *item, cone_error *error) {
  const hal_slab slab = cone_compute_slab(pipeline, item);
  CONE_TRY(cone_compute_finish(pipeline, &slab, !item->view_count, error));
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
  const cone_problem *problem = pipeline->problem;
  const double all = (double)problem->size[2] * (double)problem->acquisition.view_count;
  double done = 0;
  cone_item next = {.slab = -1, .type = pipeline->input.source.type};
  CONE_TRY(advance(pipeline, &next, error));
  while (next.slab >= 0) {
    const cone_item item = next;
    CONE_TRY(cone_report_progress(problem, done / all, error));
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
    done += (double)item.slices.count *
            (double)(item.view_count ? item.view_count : problem->acquisition.view_count);
  }
  CONE_TRY(finish_writing(pipeline, error));
  return cone_report_progress(problem, done / all, error);
}

/* Waits for the devices, and fetches the times and the counts. */
static cone_status take_stock(cone_pipeline *pipeline, cone_error *error) {
  CONE_TRY(cone_compute_collect(pipeline, 0, error));
  CONE_TRY(cone_compute_collect(pipeline, 1, error));
  CONE_TRY(CONE_ON(pipeline, CONE_FILTERING, copy, HAL_COMPUTE, HAL_TO_HOST,
                   pipeline->buffers[CONE_HOST_COUNTS], pipeline->buffers[CONE_COUNTS],
                   sizeof(hal_counts), error));
  return CONE_ON(pipeline, pipeline->gpu, drain, error);
}

/* After a failure: lets everything come to rest, and finds the cause behind a mere halt. */
static cone_status settle(cone_pipeline *pipeline, cone_status status, cone_error *error) {
  if (status == CONE_OK) {
    return CONE_OK;
  }
  __atomic_store_n(&pipeline->stopping, 1, __ATOMIC_RELAXED);
  hal_pool *const pools[] = {pipeline->reader_pool, pipeline->writer_pool};
  for (int k = 0; k < 2; ++k) {
    const int halted = status == CONE_CANCELLED;
    const cone_status failure = cone_hal_pool_finish(pools[k], halted ? error : NULL);
    status = halted && failure != CONE_OK ? failure : status;
  }
  (void)CONE_ON(pipeline, pipeline->gpu, drain, NULL);
  return status;
}

static cone_status reset_counts(cone_pipeline *pipeline, cone_error *error) {
  /* A scan that was discarded may have left work behind. */
  CONE_TRY(CONE_ON(pipeline, pipeline->gpu, drain, error));
  *(hal_counts *)pipeline->buffers[CONE_HOST_COUNTS] = (hal_counts){0, 0};
  return CONE_ON(pipeline, CONE_FILTERING, copy, HAL_COMPUTE, HAL_TO_DEVICE,
                 pipeline->buffers[CONE_COUNTS], pipeline->buffers[CONE_HOST_COUNTS],
                 sizeof(hal_counts), error);
}

static cone_status begin(void *engine, cone_error *error) {
  cone_pipeline *pipeline = engine;
  __atomic_store_n(&pipeline->stopping, 0, __ATOMIC_RELAXED);
  pipeline->input = (cone_input){0};
  pipeline->output = (cone_output){0};
  pipeline->untimed[0] = pipeline->untimed[1] = 0;
  pipeline->stage_seconds[CONE_FILTERING] = pipeline->stage_seconds[CONE_PROJECTING] = 0;
  for (int32_t lane = 0; lane < pipeline->plan.readers + pipeline->plan.writers; ++lane) {
    pipeline->readers[lane].seconds = 0;
  }
  pipeline->pushed = (cone_item){0};
  enter_slab(pipeline, &pipeline->pushed);
  return settle(pipeline, reset_counts(pipeline, error), error);
}

static cone_status run_all(cone_pipeline *pipeline, cone_error *error) {
  CONE_TRY(cone_pipeline_adopt(pipeline, pipeline->input.image, error));
  CONE_TRY(cone_pipeline_adopt(pipeline, pipeline->output.image, error));
  CONE_TRY(loop(pipeline, error));
  return take_stock(pipeline, error);
}

static cone_status run(void *engine, const cone_input *input, const cone_output *output,
                       cone_error *error) {
  cone_pipeline *pipeline = engine;
  pipeline->input = *input;
  pipeline->output = *output;
  return settle(pipeline, run_all(pipeline, error), error);
}

/* Pushed frames are the items of one slab, put together as the frames come. */

static cone_status flush(cone_pipeline *pipeline, cone_error *error) {
  cone_item *item = &pipeline->pushed;
  if (item->view_count) {
    CONE_TRY(cone_transfer_commit(pipeline, item, error));
    CONE_TRY(cone_compute_batch(pipeline, item, error));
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
  CONE_TRY(CONE_ON(pipeline, CONE_FILTERING, copy, HAL_UPLOAD, HAL_ON_DEVICE, place, frame->data,
                   bytes, error));
  CONE_TRY(CONE_ON(pipeline, CONE_FILTERING, record, HAL_UPLOAD, copied, error));
  return CONE_ON(pipeline, CONE_FILTERING, wait, copied, error);
}

static cone_status add_frame(cone_pipeline *pipeline, const cone_exposure *exposure,
                             const cone_input *input, cone_error *error) {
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
  views[item->view_count++] = exposure->view;
  return item->view_count == pipeline->plan.batch_views ? flush(pipeline, error) : CONE_OK;
}

static cone_status push(void *engine, const cone_exposure *exposure, const cone_input *input,
                        cone_error *error) {
  return settle(engine, add_frame(engine, exposure, input, error), error);
}

static cone_status write_pushed(cone_pipeline *pipeline, const cone_output *output,
                                cone_error *error) {
  CONE_TRY(flush(pipeline, error));
  const hal_slab slab = cone_compute_slab(pipeline, &pipeline->pushed);
  CONE_TRY(cone_compute_finish(pipeline, &slab, slab.overwrite, error));
  if (output->image && output->image->memory != CONE_MEMORY_HOST) {
    size_t bytes = 0;
    (void)cone_image_extent(output->image, &bytes);
    CONE_TRY(CONE_ON(pipeline, CONE_PROJECTING, copy, HAL_COMPUTE, HAL_ON_DEVICE,
                     output->image->data, slab.data, bytes, error));
  } else {
    pipeline->output.sink = output->sink;
    CONE_TRY(cone_transfer_store(pipeline, 0, &slab, error));
    CONE_TRY(finish_writing(pipeline, error));
  }
  return take_stock(pipeline, error);
}

static cone_status deliver(void *engine, const cone_output *output, cone_error *error) {
  return settle(engine, write_pushed(engine, output, error), error);
}

static double longest(const cone_lane *lanes, int32_t count) {
  double seconds = 0;
  for (int32_t lane = 0; lane < count; ++lane) {
    seconds = fmax(seconds, lanes[lane].seconds);
  }
  return seconds;
}

static void describe(const void *engine, cone_fdk_report *report) {
  const cone_pipeline *pipeline = engine;
  const hal_counts *counts = cone_pipeline_part(pipeline, CONE_HOST_COUNTS, 0);
  report->replaced_pixels = (int64_t)counts->replaced;
  report->clamped_pixels = (int64_t)counts->clamped;
  report->read_seconds = longest(pipeline->readers, pipeline->plan.readers);
  report->filter_seconds = pipeline->stage_seconds[CONE_FILTERING];
  report->backprojection_seconds = pipeline->stage_seconds[CONE_PROJECTING];
  report->write_seconds = longest(pipeline->writers, pipeline->plan.writers);
}

const cone_engine_calls cone_scheduler_calls = {begin, run, push, deliver, describe};
