/* FDK as a job's method. */
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/job/methods/method.h"

static cone_status plan(const cone_runner *runner, cone_fdk_report *report, cone_error *error) {
  const cone_io_scan *data = &runner->scan->data;
  return cone_fdk_plan(data->geometry, &data->stack.detector, runner->grid, &runner->settings,
                       report, error);
}

static cone_status create(cone_runner *runner, cone_fdk_report *report, cone_error *error) {
  const cone_io_scan *data = &runner->scan->data;
  cone_fdk *fdk;
  CONE_TRY(cone_fdk_create(data->geometry, &data->stack.detector, runner->grid, &runner->settings,
                           &fdk, error));
  runner->state = fdk;
  return cone_fdk_get_report(fdk, report, error);
}

/* Adds each view to the volume as soon as the stack has it. */
static cone_status push_views(const cone_runner *runner, const cone_source *source,
                              const cone_sink *sink, cone_error *error) {
  const cone_io_stack *stack = &runner->scan->data.stack;
  const int64_t columns = stack->detector.size[0], rows = stack->detector.size[1];
  void *pixels =
      cone_hal_allocate(&stack->allocator, columns * rows * cone_pixel_size(source->type), error);
  const cone_image frame = cone_image_packed(pixels, source->type, columns, rows, 1);
  cone_status status = pixels ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t view = 0; view < stack->view_count && status == CONE_OK; view++) {
    status =
        source->read(source->user, &(cone_region){{0, 0, view}, {columns, rows, 1}}, pixels, error);
    if (status == CONE_OK) {
      status = cone_fdk_push(runner->state, view, &frame, NULL, error);
    }
    cone_io_stage_update(runner->stage, (double)(view + 1) / (double)stack->view_count, NULL);
  }
  cone_hal_release(&stack->allocator, pixels);
  return status == CONE_OK ? cone_fdk_finish_to_sink(runner->state, sink, error) : status;
}

static cone_status run(cone_runner *runner, const cone_sink *sink, cone_fdk_report *report,
                       cone_error *error) {
  cone_runner_source views;
  cone_runner_source_init(&views, runner, &runner->scan->data.stack.source);
  const cone_status status = runner->settings.streaming
                                 ? push_views(runner, &views.source, sink, error)
                                 : cone_fdk_run(runner->state, &views.source, sink, error);
  cone_fdk_get_report(runner->state, report, NULL);
  return status;
}

static void destroy(void *state) {
  cone_fdk_destroy(state);
}

const cone_job_method cone_fdk_job = {"reconstructing", plan, create, run, destroy, NULL};
