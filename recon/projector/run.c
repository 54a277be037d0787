/* The projector's calls that compute, and their checks. */
#include <inttypes.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/image.h"
#include "recon/engine/engine.h"
#include "recon/engine/floats.h"
#include "recon/projector/projector.h"

static cone_status enter(cone_projector *projector, cone_operator operation, cone_error *error) {
  if (!projector) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the projector is NULL");
  }
  if ((unsigned)operation >= CONE_OPERATOR_COUNT) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the operator is %d; it must be a cone_operator", (int)operation);
  }
  if (!cone_projector_has(projector, (int)operation)) {
    return cone_error_set(error, CONE_INVALID_STATE,
                          "operator %d was not among `operators` when the projector was created",
                          (int)operation);
  }
  return cone_guard_enter(&projector->guard, "projector", error);
}

void cone_projector_cancel(cone_projector *projector) {
  if (projector) {
    cone_guard_cancel(&projector->guard);
  }
}

cone_status cone_projector_get_report_sized(cone_projector *projector, cone_operator operation,
                                            cone_projector_report *report, size_t size,
                                            cone_error *error) {
  if (!report) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the report is NULL");
  }
  CONE_TRY(enter(projector, operation, error));
  cone_hal_copy_out(report, size, &projector->parts[operation].report, sizeof *report);
  return cone_guard_leave(&projector->guard, CONE_OK);
}

static cone_status select_views(cone_projector_part *part, const cone_subset *subset,
                                cone_error *error) {
  const int64_t all = part->workload.problem->view_count;
  if (subset && !(subset->views && subset->count >= 1 && subset->count <= all)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the subset has %" PRId64 " views; it must list 1 to %" PRId64,
                          subset->views ? subset->count : 0, all);
  }
  for (int64_t k = 0; subset && k < subset->count; ++k) {
    if (subset->views[k] < 0 || subset->views[k] >= all) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the subset has view %" PRId64 ", but the geometry has %" PRId64,
                            subset->views[k], all);
    }
  }
  cone_projector_workload_select(&part->workload, subset ? *subset : (cone_subset){NULL, all});
  return CONE_OK;
}

static cone_status run(cone_projector_part *part, cone_input input, const cone_output *output,
                       cone_error *error) {
  const cone_source given = input.source;
  input.source = cone_source_of_floats(&given);
  const double start = cone_hal_now();
  cone_pipeline *pipeline = &part->pipeline;
  const cone_plan planned = pipeline->plan;
  pipeline->plan.slab_count =
      (int32_t)cone_divide_up(part->workload.base.volume.size[2], planned.slab_slices);
  if (input.image && part->workload.operation == CONE_OPERATOR_FORWARD &&
      !part->workload.base.limits.batch_views) {
    /* A volume that is used where it lies needs no buffer, so it is one batch. */
    pipeline->plan.batch_views = (int32_t)part->workload.base.view_count;
  }
  cone_status status = cone_engine_begin(pipeline, error);
  if (status == CONE_OK) {
    status = cone_engine_run(pipeline, &input, output, error);
  }
  pipeline->plan = planned;
  const cone_engine_times times = cone_engine_get_times(pipeline);
  part->report.read_seconds = times.read;
  part->report.compute_seconds = times.stages[CONE_VIEW_STAGE] + times.stages[CONE_VOLUME_STAGE];
  part->report.write_seconds = times.write;
  part->report.total_seconds = cone_hal_now() - start;
  return status;
}

static cone_status apply(cone_projector *projector, cone_operator operation,
                         const cone_subset *subset, const cone_image *from, const cone_image *to,
                         cone_error *error) {
  cone_projector_part *part = &projector->parts[operation];
  const cone_projector_problem *problem = &projector->problem;
  CONE_TRY(select_views(part, subset, error));
  const int64_t stack[3] = {problem->detector.size[0], problem->detector.size[1],
                            part->workload.subset.count};
  const int64_t *sizes[2] = {stack, problem->grid.size};
  const char *names[2] = {"the projections", "the volume"};
  const int in = operation == CONE_OPERATOR_FORWARD;
  cone_input input = {0};
  cone_output output = {0};
  CONE_TRY(cone_image_check(from, names[in], sizes[in], error));
  CONE_TRY(cone_volume_check(to, names[!in], sizes[!in], error));
  CONE_TRY(cone_place_floats(&part->pipeline, "projector", from, to, &input, &output, error));
  return run(part, input, &output, error);
}

cone_status cone_projector_apply(cone_projector *projector, cone_operator operation,
                                 const cone_subset *subset, const cone_image *input,
                                 const cone_image *output, cone_error *error) {
  CONE_TRY(enter(projector, operation, error));
  return cone_guard_leave(&projector->guard,
                          apply(projector, operation, subset, input, output, error));
}

cone_status cone_projector_run(cone_projector *projector, cone_operator operation,
                               const cone_subset *subset, const cone_source *source,
                               const cone_sink *sink, cone_error *error) {
  cone_input input = {0};
  cone_output output = {0};
  CONE_TRY(cone_source_copy_in(source, &input.source, error));
  CONE_TRY(cone_sink_copy_in(sink, &output.sink, error));
  CONE_TRY(enter(projector, operation, error));
  cone_projector_part *part = &projector->parts[operation];
  const cone_status status = select_views(part, subset, error);
  return cone_guard_leave(&projector->guard,
                          status == CONE_OK ? run(part, input, &output, error) : status);
}
