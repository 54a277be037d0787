/* The filter's calls that compute: their checks, their order, and the report of a run. */
#include <inttypes.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/image.h"
#include "recon/base/line_integrals.h"
#include "recon/fdk/fdk.h"
#include "recon/geometry/redundancy.h"

static cone_status enter(cone_fdk *fdk, cone_error *error) {
  if (!fdk) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the filter is NULL");
  }
  return cone_guard_enter(&fdk->guard, "filter", error);
}

static cone_status leave(cone_fdk *fdk, cone_status status) {
  return cone_guard_leave(&fdk->guard, status);
}

void cone_fdk_cancel(cone_fdk *fdk) {
  if (fdk) {
    cone_guard_cancel(&fdk->guard);
  }
}

cone_status cone_fdk_get_report_sized(cone_fdk *fdk, cone_fdk_report *report, size_t size,
                                      cone_error *error) {
  if (!report) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the report is NULL");
  }
  CONE_TRY(enter(fdk, error));
  cone_hal_copy_out(report, size, &fdk->report, sizeof fdk->report);
  return leave(fdk, CONE_OK);
}

/* Sets *direct to the image if the stage can use it where it is. */
static cone_status place(const cone_fdk *fdk, cone_stage stage, const cone_image *image,
                         const char *name, const cone_image **direct, cone_error *error) {
  const hal_device *device = fdk->pipeline.plan.devices[stage];
  const int usable = device && device->backend->memory == image->memory;
  *direct = usable && (image->type == CONE_FLOAT32 || image->type == CONE_UINT16) ? image : NULL;
  if (image->memory == CONE_MEMORY_HOST || *direct) {
    return CONE_OK;
  }
  return cone_error_set(error, CONE_UNSUPPORTED, "%s: in device memory, %s", name,
                        usable ? "the type must be float32 or uint16"
                               : "but the stage that uses it runs on the CPU");
}

static cone_status input_of(const cone_fdk *fdk, const cone_image *image, const char *name,
                            int64_t views, cone_input *input, cone_error *error) {
  const int64_t *pixels = fdk->problem.acquisition.detector.size;
  CONE_TRY(cone_image_check(image, name, (int64_t[]){pixels[0], pixels[1], views}, error));
  input->source = cone_image_source(image);
  return place(fdk, CONE_VIEW_STAGE, image, name, &input->image, error);
}

static cone_status output_of(const cone_fdk *fdk, const cone_image *image, cone_output *output,
                             cone_error *error) {
  CONE_TRY(cone_volume_check(image, "the volume", fdk->problem.grid.size, error));
  output->sink = cone_image_sink(image);
  return place(fdk, CONE_VOLUME_STAGE, image, "the volume", &output->image, error);
}

static cone_status begin_scan(cone_fdk *fdk, cone_error *error) {
  cone_fdk_report *report = &fdk->report;
  report->missing_frames = report->replaced_pixels = report->clamped_pixels = 0;
  report->read_seconds = report->filter_seconds = report->backprojection_seconds = 0;
  report->write_seconds = report->total_seconds = 0;
  if (fdk->reference) {
    cone_reference_clear(fdk->reference);
    return CONE_OK;
  }
  return cone_engine_begin(&fdk->pipeline, error);
}

static void report_counts_and_times(cone_fdk *fdk) {
  cone_fdk_report *report = &fdk->report;
  const hal_counts counts = fdk->reference ? cone_reference_counts(fdk->reference)
                                           : cone_fdk_workload_counts(&fdk->pipeline);
  report->replaced_pixels = (int64_t)counts.replaced;
  report->clamped_pixels = (int64_t)counts.clamped;
  if (!fdk->reference) {
    const cone_engine_times times = cone_engine_get_times(&fdk->pipeline);
    report->read_seconds = times.read;
    report->filter_seconds = times.stages[CONE_VIEW_STAGE];
    report->backprojection_seconds = times.stages[CONE_VOLUME_STAGE];
    report->write_seconds = times.write;
  }
}

static void warn_of_bad_pixels(const cone_fdk *fdk) {
  cone_warn_of_bad_pixels(&fdk->problem.settings.logger, fdk->report.replaced_pixels,
                          fdk->report.clamped_pixels);
}

/* The logger for doubts that the pixels are line integrals, or NULL if the caller has said. */
static const cone_logger *logger_of_units(const cone_fdk *fdk) {
  return fdk->has_corrections ? NULL : &fdk->problem.settings.logger;
}

static cone_status run(cone_fdk *fdk, const cone_input *input, const cone_output *output,
                       cone_error *error) {
  if (fdk->scanning) {
    return cone_error_set(error, CONE_INVALID_STATE,
                          "frames are being pushed; call cone_fdk_finish first");
  }
  const double start = cone_hal_now();
  CONE_TRY(begin_scan(fdk, error));
  CONE_TRY(fdk->reference ? cone_reference_run(fdk->reference, &input->source, &output->sink,
                                               (int32_t)fdk->report.slab_slices, error)
                          : cone_engine_run(&fdk->pipeline, input, output, error));
  report_counts_and_times(fdk);
  fdk->report.total_seconds = cone_hal_now() - start;
  warn_of_bad_pixels(fdk);
  return CONE_OK;
}

static cone_status update(cone_fdk *fdk, const cone_image *projections, const cone_image *volume,
                          cone_error *error) {
  cone_input input;
  cone_output output;
  CONE_TRY(input_of(fdk, projections, "the projections", fdk->problem.acquisition.view_count,
                    &input, error));
  CONE_TRY(output_of(fdk, volume, &output, error));
  if (cone_images_overlap(projections, volume)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the volume shares memory with the projections");
  }
  cone_check_line_integrals(projections, logger_of_units(fdk));
  return run(fdk, &input, &output, error);
}

cone_status cone_fdk_update(cone_fdk *fdk, const cone_image *projections, const cone_image *volume,
                            cone_error *error) {
  CONE_TRY(enter(fdk, error));
  return leave(fdk, update(fdk, projections, volume, error));
}

cone_status cone_fdk_transpose(cone_fdk *fdk, const cone_image *volume,
                               const cone_image *projections, cone_error *error) {
  CONE_TRY(enter(fdk, error));
  return leave(fdk, fdk->problem.settings.transposable
                        ? cone_transpose_run(&fdk->transpose, volume, projections, error)
                        : cone_error_set(error, CONE_INVALID_STATE,
                                         "the filter was not created `transposable`"));
}

cone_status cone_fdk_run(cone_fdk *fdk, const cone_source *source, const cone_sink *sink,
                         cone_error *error) {
  cone_input input = {0};
  cone_output output = {0};
  CONE_TRY(cone_source_copy_in(source, &input.source, error));
  CONE_TRY(cone_sink_copy_in(sink, &output.sink, error));
  CONE_TRY(enter(fdk, error));
  cone_check_type_of_line_integrals(input.source.type, logger_of_units(fdk));
  return leave(fdk, run(fdk, &input, &output, error));
}

static cone_status require_streaming(const cone_fdk *fdk, cone_error *error) {
  return fdk->has_frame ? CONE_OK
                        : cone_error_set(error, CONE_INVALID_STATE,
                                         "frames can be pushed only to a filter that was created "
                                         "with `streaming` in its settings");
}

static cone_status require_packed_on_device(const cone_image *image, const char *name,
                                            cone_error *error) {
  const cone_image packed =
      cone_image_packed(NULL, image->type, image->size[0], image->size[1], image->size[2]);
  for (int axis = 0; image->memory != CONE_MEMORY_HOST && axis < 3; ++axis) {
    if (image->size[axis] > 1 && image->stride[axis] != packed.stride[axis]) {
      return cone_error_set(error, CONE_UNSUPPORTED,
                            "%s: in device memory, it must be packed when frames are pushed", name);
    }
  }
  return CONE_OK;
}

static cone_status ensure_scan(cone_fdk *fdk, cone_error *error) {
  if (!fdk->scanning) {
    CONE_TRY(begin_scan(fdk, error));
    memset(fdk->has_frame, 0, (size_t)fdk->problem.acquisition.view_count);
    fdk->frame_count = 0;
  }
  return CONE_OK;
}

static cone_status push(cone_fdk *fdk, int64_t view, const cone_image *frame,
                        const cone_frame_info *info, cone_error *error) {
  CONE_TRY(require_streaming(fdk, error));
  const int64_t views = fdk->problem.acquisition.view_count;
  if (view < 0 || view >= views) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "there is no view %" PRId64 " in a scan of %" PRId64, view, views);
  }
  if (fdk->scanning && fdk->has_frame[view]) {
    return cone_error_set(error, CONE_INVALID_STATE, "view %" PRId64 " was pushed already", view);
  }
  cone_input input;
  cone_exposure exposure;
  CONE_TRY(input_of(fdk, frame, "the frame", 1, &input, error));
  CONE_TRY(require_packed_on_device(frame, "the frame", error));
  CONE_TRY(cone_problem_expose(&fdk->problem, view, info, &exposure, error));
  CONE_TRY(cone_pipeline_adopt(&fdk->pipeline, input.image, error));
  if (!fdk->scanning) {
    cone_check_line_integrals(frame, logger_of_units(fdk));
  }

  const double start = cone_hal_now();
  CONE_TRY(ensure_scan(fdk, error));
  const cone_status status =
      fdk->reference ? cone_reference_add(fdk->reference, &exposure, &input.source, 0, error)
                     : cone_engine_push(&fdk->pipeline, &exposure.view, &input, error);
  fdk->scanning = status == CONE_OK;
  fdk->has_frame[view] = 1;
  ++fdk->frame_count;
  fdk->report.total_seconds += cone_hal_now() - start;
  return status;
}

cone_status cone_fdk_push(cone_fdk *fdk, int64_t view, const cone_image *frame,
                          const cone_frame_info *info, cone_error *error) {
  CONE_TRY(enter(fdk, error));
  return leave(fdk, push(fdk, view, frame, info, error));
}

/* The frames that came were added with the planned weights, before it was known which would not. */
static cone_status report_missing_frames(const cone_fdk *fdk, cone_error *error) {
  const cone_acquisition *acquisition = &fdk->problem.acquisition;
  double planned = 0;
  double missing = 0;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const cone_aligned_view *view = &acquisition->views[k];
    const double weight =
        view->gap * cone_redundancy_weight(acquisition, view, acquisition->columns / 2);
    planned += weight;
    missing += fdk->has_frame[k] ? 0 : weight;
  }
  return cone_error_set(
      error, CONE_INCOMPLETE,
      "%" PRId64 " of %" PRId64
      " frames are missing from the volume, so its attenuation is about %.1f %% too low; a filter "
      "made for only the views that came gives right values",
      fdk->report.missing_frames, acquisition->view_count,
      planned > 0 ? 100 * missing / planned : 100);
}

static cone_status deliver(cone_fdk *fdk, const cone_output *output, int ends, cone_error *error) {
  const double start = cone_hal_now();
  const int goes_on = fdk->scanning && !ends;
  CONE_TRY(ensure_scan(fdk, error));
  fdk->scanning = 0;
  CONE_TRY(fdk->reference ? cone_reference_write(fdk->reference, (int32_t)fdk->report.slab_slices,
                                                 0, &output->sink, error)
                          : cone_engine_deliver(&fdk->pipeline, output, error));
  fdk->scanning = goes_on;
  const int64_t views = fdk->problem.acquisition.view_count;
  report_counts_and_times(fdk);
  fdk->report.missing_frames = views - fdk->frame_count;
  fdk->report.total_seconds += cone_hal_now() - start;
  if (!ends) {
    return CONE_OK;
  }
  warn_of_bad_pixels(fdk);
  return fdk->frame_count == views ? CONE_OK : report_missing_frames(fdk, error);
}

static cone_status deliver_image(cone_fdk *fdk, const cone_image *volume, int ends,
                                 cone_error *error) {
  CONE_TRY(require_streaming(fdk, error));
  if (!volume && ends) {
    cone_engine_discard(&fdk->pipeline);
    fdk->scanning = 0;
    return CONE_OK;
  }
  cone_output output;
  CONE_TRY(output_of(fdk, volume, &output, error));
  CONE_TRY(require_packed_on_device(volume, "the volume", error));
  CONE_TRY(cone_pipeline_adopt(&fdk->pipeline, output.image, error));
  return deliver(fdk, &output, ends, error);
}

cone_status cone_fdk_snapshot(cone_fdk *fdk, const cone_image *volume, cone_error *error) {
  CONE_TRY(enter(fdk, error));
  return leave(fdk, deliver_image(fdk, volume, 0, error));
}

cone_status cone_fdk_finish(cone_fdk *fdk, const cone_image *volume, cone_error *error) {
  CONE_TRY(enter(fdk, error));
  return leave(fdk, deliver_image(fdk, volume, 1, error));
}

cone_status cone_fdk_finish_to_sink(cone_fdk *fdk, const cone_sink *sink, cone_error *error) {
  cone_output output = {0};
  CONE_TRY(cone_sink_copy_in(sink, &output.sink, error));
  CONE_TRY(enter(fdk, error));
  const cone_status status = require_streaming(fdk, error);
  return leave(fdk, status == CONE_OK ? deliver(fdk, &output, 1, error) : status);
}
