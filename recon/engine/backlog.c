/* A batch of pushed frames that the CPU computes while the next one is pushed.
 *
 * The batch is cut into steps: the first prepares it, and each of the others adds it to a share of
 * the volume. A thread of its own takes them in order, and a push waits only if frames come faster
 * than they are added. A filter that may start no thread takes a few steps in each push.
 */
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/engine/pipeline.h"

/* Between two looks at the cancel flag. */
#define WAIT_SECONDS 0.01

static int has_thread(const cone_pipeline *pipeline) {
  return pipeline->workload->limits.threads > 1;
}

static int32_t count_shares(const cone_pipeline *pipeline) {
  return (int32_t)cone_min(cone_max(pipeline->plan.advice.shares, 1), pipeline->plan.batch_views);
}

static cone_status take_step(void *user, int64_t step, int32_t thread, cone_error *error) {
  (void)thread;
  cone_pipeline *pipeline = user;
  const cone_workload *workload = pipeline->workload;
  const cone_item *item = &pipeline->backlog.item;
  const double start = cone_hal_now();
  if (step == 0) {
    CONE_TRY(cone_compute_prepare(pipeline, item, error));
  } else {
    hal_batch batch = cone_compute_views(pipeline, item, CONE_VOLUME_STAGE);
    const hal_slab slab = cone_compute_slab(pipeline, item);
    batch.share = (int32_t)step - 1;
    batch.shares = count_shares(pipeline);
    CONE_TRY(workload->calls->accumulate(workload->self, pipeline, &batch, &slab, error));
  }
  pipeline->stage_seconds[step ? CONE_VOLUME_STAGE : CONE_VIEW_STAGE] += cone_hal_now() - start;
  return CONE_OK;
}

/* A cancel is meant for a call in progress, and must not end the work that goes on between calls.
 * So that work polls only the flag that a failed call sets. */
static void poll_flag(cone_pipeline *pipeline, const int *flag) {
  for (int stage = 0; stage < CONE_STAGE_COUNT; ++stage) {
    pipeline->plan.devices[stage]->options.cancelled = flag;
  }
}

void cone_backlog_start(cone_pipeline *pipeline, const cone_item *item) {
  cone_backlog *backlog = &pipeline->backlog;
  backlog->item = *item;
  backlog->steps = 1 + count_shares(pipeline);
  backlog->done = 0;
  if (has_thread(pipeline)) {
    poll_flag(pipeline, &pipeline->stopping);
    cone_hal_pool_start(backlog->pool, backlog->steps, 1, take_step, pipeline);
  }
}

static cone_status end(cone_pipeline *pipeline, cone_error *error) {
  const cone_status status = cone_hal_pool_finish(pipeline->backlog.pool, error);
  poll_flag(pipeline, pipeline->cancelled);
  pipeline->backlog.steps = 0;
  return status;
}

static double views_left(const cone_pipeline *pipeline) {
  const cone_backlog *backlog = &pipeline->backlog;
  return backlog->steps ? backlog->item.view_count * (1 - (double)backlog->done / backlog->steps)
                        : 0;
}

cone_status cone_backlog_keep_pace(cone_pipeline *pipeline, double filled, cone_error *error) {
  cone_backlog *backlog = &pipeline->backlog;
  if (!backlog->steps) {
    return CONE_OK;
  }
  /* With a thread, the first half of a batch never waits, so a burst of frames is taken at once. */
  const double due = (has_thread(pipeline) ? 2 * filled - 1 : filled) * backlog->steps;
  if (has_thread(pipeline)) {
    backlog->done = (int32_t)cone_hal_pool_await(backlog->pool, 0, 0);
  }
  while (backlog->done < due) {
    CONE_TRY(cone_pipeline_check(pipeline, error));
    if (has_thread(pipeline)) {
      backlog->done = (int32_t)cone_hal_pool_await(backlog->pool, backlog->done + 1, WAIT_SECONDS);
    } else {
      CONE_TRY(take_step(pipeline, backlog->done++, 0, error));
    }
    CONE_TRY(cone_report_pushed(pipeline, error));
  }
  return backlog->done == backlog->steps ? end(pipeline, error) : CONE_OK;
}

cone_status cone_report_pushed(const cone_pipeline *pipeline, cone_error *error) {
  const cone_workload *workload = pipeline->workload;
  const double added = pipeline->pushed.first_view - views_left(pipeline);
  return cone_report_progress(&workload->progress, added / (double)workload->view_count, error);
}

void cone_backlog_drop(cone_pipeline *pipeline) {
  if (pipeline->backlog.steps) {
    __atomic_store_n(&pipeline->stopping, 1, __ATOMIC_RELAXED);
    (void)end(pipeline, NULL);
  }
}
