#define _GNU_SOURCE

#include "recon/job/records/report.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conebeam/version.h"
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/base/log.h"
#include "recon/io/options/methods.h"
#include "recon/io/text/json.h"

#define REPORT_VERSION 1
#define REPORT_MEBIBYTES 256 /* it names every input */
#define DEGREES (180 / CONE_PI)
#define MEBIBYTE 1048576.0

void cone_log_plan(const cone_logger *log, const cone_fdk_report *report) {
  if (report->device >= 0) {
    cone_log(log, CONE_LOG_INFO, "device %d: %s, using %.0f MiB", report->device,
             report->device_name, (double)report->device_memory / MEBIBYTE);
  }
  if ((int)report->method > CONE_TASK_FDK) {
    cone_log(log, CONE_LOG_INFO,
             "%s: %s, kernel %s, %s precision; %d threads; slabs: %lld; %.0f MiB of memory",
             cone_option_word("method", report->method).text,
             cone_option_word("hardware", report->backprojection).text, report->kernel,
             cone_option_word("precision", report->precision).text, report->threads,
             (long long)report->slab_count, (double)report->host_memory / MEBIBYTE);
    return;
  }
  cone_log(log, CONE_LOG_INFO,
           "filtering: %s; backprojection: %s, kernel %s, %s precision; %d threads",
           cone_option_word("hardware", report->filtering).text,
           cone_option_word("hardware", report->backprojection).text, report->kernel,
           cone_option_word("precision", report->precision).text, report->threads);
  if (report->method == CONE_METHOD_HIERARCHICAL) {
    cone_log(log, CONE_LOG_INFO, "method: hierarchical, in blocks of %d x %d columns",
             report->block_side, report->block_side);
  }
  cone_log(log, CONE_LOG_INFO,
           "slabs: %lld of %lld slices, each from at most %lld rows; %.0f MiB of memory",
           (long long)report->slab_count, (long long)report->slab_slices,
           (long long)report->band_rows, (double)report->host_memory / MEBIBYTE);
}

static json_t *text_or_null(const char *text) {
  return cone_json_text(text[0] ? text : NULL);
}

json_t *cone_report_worker(const cone_worker *worker, int rank) {
  const cone_fdk_report *report = &worker->report;
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  json_t *plan = json_pack(
      "{s:i, s:I, s:I, s:I, s:I, s:I, s:I}", "slab_axis", report->slab_axis, "slab_slices",
      (json_int_t)report->slab_slices, "slab_count", (json_int_t)report->slab_count, "batch_views",
      (json_int_t)report->batch_views, "band_rows", (json_int_t)report->band_rows, "host_memory",
      (json_int_t)report->host_memory, "device_memory", (json_int_t)report->device_memory);
  json_t *seconds =
      json_pack("{s:f, s:f, s:f, s:f, s:f}", "read", report->read_seconds, "filter",
                report->filter_seconds, "backprojection", report->backprojection_seconds, "write",
                report->write_seconds, "total", report->total_seconds);
  json_t *where = json_pack(
      "{s:i, s:o, s:s, s:s, s:o, s:o, s:s, s:s, s:i, s:o}", "rank", rank, "host",
      cone_json_text(host), "filtering", cone_option_word("hardware", report->filtering).text,
      "backprojection", cone_option_word("hardware", report->backprojection).text, "device",
      report->device < 0 ? json_null() : json_integer(report->device), "device_name",
      text_or_null(report->device_name), "kernel", report->kernel, "precision",
      cone_option_word("precision", report->precision).text, "threads", report->threads, "fallback",
      text_or_null(report->fallback));
  json_object_update_new(
      where, json_pack("{s:s, s:o, s:I, s:I, s:I, s:o, s:o}", "method",
                       cone_option_word("method", report->method).text, "plan", plan, "slabs_made",
                       (json_int_t)worker->slabs_made, "replaced_pixels",
                       (json_int_t)report->replaced_pixels, "clamped_pixels",
                       (json_int_t)report->clamped_pixels, "seconds", seconds, "error",
                       cone_json_text(worker->status == CONE_OK ? NULL : worker->error.message)));
  return where;
}

/* The sum over all workers of a number in their reports, or in the object `group` of those. */
static double sum_workers(const cone_job *job, const char *group, const char *name) {
  double sum = 0;
  for (size_t index = 0; index < json_array_size(job->worker_reports); index++) {
    const json_t *worker = json_array_get(job->worker_reports, index);
    sum +=
        json_number_value(json_object_get(group ? json_object_get(worker, group) : worker, name));
  }
  return sum;
}

void cone_job_warn_of_pixels(const cone_job *job) {
  const cone_logger *log = &job->host->logger;
  const double replaced = sum_workers(job, NULL, "replaced_pixels");
  const double clamped = sum_workers(job, NULL, "clamped_pixels");
  if (replaced > 0) {
    cone_warn(log, "replaced-pixels",
              "pixels that were NaN, infinite or had no open beam, and were replaced from their "
              "neighbours: %.0f",
              replaced);
  }
  if (clamped > 0) {
    cone_warn(log, "clamped-pixels",
              "pixels at or below the dark level, which were raised to just above it: %.0f",
              clamped);
  }
}

void cone_job_log_result(const cone_job *job) {
  const cone_logger *log = &job->host->logger;
  if (job->plan.type == CONE_UINT16 && job->output.range[0] == job->output.range[1]) {
    cone_log(log, CONE_LOG_NOTICE, "0 and 65535 stand for %.7g and %.7g %s", job->range[0],
             job->range[1], cone_io_output_unit(&job->output));
  }
  const double axis_along_z = fabs(job->output.grid.direction[6 + job->output.slab_axis]);
  if (strcmp(job->plan.format, "dicom") == 0 && !job->scan->options->patient_position.given &&
      axis_along_z < sqrt(0.5)) {
    cone_log(log, CONE_LOG_NOTICE,
             "DICOM viewers take z for the patient's long axis, and this scan turns about another; "
             "`patient_position` HFS makes them agree");
  }
  const double read = sum_workers(job, "seconds", "read");
  const double compute = sum_workers(job, "seconds", "backprojection");
  const double write = sum_workers(job, "seconds", "write") + job->commit_seconds;
  if (cone_options_task(job->scan->options) == CONE_TASK_FDK) {
    cone_log(log, CONE_LOG_INFO,
             "reading %.3f s, filtering %.3f s, backprojection %.3f s, writing %.3f s", read,
             sum_workers(job, "seconds", "filter"), compute, write);
  } else {
    cone_log(log, CONE_LOG_INFO, "reading %.3f s, the projector %.3f s, writing %.3f s", read,
             compute, write);
  }
  cone_log(log, CONE_LOG_INFO, "wrote %s in %.3f s",
           job->plan.path[0] ? job->plan.path : "the array", cone_hal_now() - job->start_time);
}

static json_t *report_inputs(const cone_job *job) {
  const cone_io_scan *scan = &job->scan->data;
  return json_pack("{s:o, s:s, s:o}", "format", cone_json_text(scan->format), "type",
                   cone_io_type_name(scan->stack.source.type), "files",
                   cone_json_texts(job->output.inputs, job->output.input_count));
}

static json_t *report_first_view(const cone_geometry *geometry) {
  cone_view_parameters view;
  if (cone_geometry_get_parameters(geometry, 0, &view, NULL, NULL) != CONE_OK) {
    return json_null();
  }
  return json_pack(
      "{s:f, s:f, s:f, s:f, s:f, s:o, s:o}", "source_to_isocentre", view.source_to_isocentre,
      "source_to_detector", view.source_to_detector, "gantry_angle", view.gantry_angle * DEGREES,
      "out_of_plane_angle", view.out_of_plane_angle * DEGREES, "in_plane_angle",
      view.in_plane_angle * DEGREES, "source_offset", cone_json_reals(view.source_offset, 2),
      "projection_offset", cone_json_reals(view.projection_offset, 2));
}

static json_t *report_orbit(const cone_io_scan *scan) {
  cone_orbit orbit;
  if (cone_geometry_get_orbit(scan->geometry, &scan->stack.detector, &orbit, NULL) != CONE_OK) {
    return json_null();
  }
  return json_pack("{s:o, s:o, s:f, s:f}", "isocentre", cone_json_reals(orbit.isocentre, 3), "axis",
                   cone_json_reals(orbit.axis, 3), "arc", orbit.arc * DEGREES, "field_radius",
                   orbit.field_radius);
}

static json_t *report_geometry(const cone_job *job) {
  const cone_io_scan *scan = &job->scan->data;
  const cone_detector *detector = &scan->stack.detector;
  const cone_fdk_report *weights = &job->workers.list[0].report;
  json_t *pixels = json_pack(
      "{s:o, s:o, s:o, s:o, s:f}", "size", cone_json_integers(detector->size, 2), "spacing",
      cone_json_reals(detector->spacing, 2), "origin", cone_json_reals(detector->origin, 2),
      "direction", cone_json_reals(detector->direction, 4), "radius",
      cone_geometry_detector_radius(scan->geometry));
  return json_pack("{s:s, s:I, s:b, s:b, s:o, s:o?, s:o?, s:o?}", "beam",
                   cone_geometry_beam(scan->geometry) == CONE_BEAM_CONE ? "cone" : "parallel",
                   "views", (json_int_t)scan->stack.view_count, "short_scan", weights->short_scan,
                   "displaced_detector", weights->displaced_detector, "detector", pixels,
                   "first_view", report_first_view(scan->geometry), "orbit", report_orbit(scan),
                   "calibration", cone_scan_report_calibration(job->scan));
}

json_t *cone_report_corrections(const cone_corrections *corrections) {
  return json_pack("{s:b, s:f, s:b, s:f, s:b, s:I, s:b, s:f, s:b, s:o}", "logarithm",
                   corrections->logarithm != 0, "dark_level", corrections->dark_level, "dark_image",
                   corrections->dark != NULL, "open_beam", corrections->open_beam,
                   "open_beam_by_view", corrections->open_beams != NULL, "flats",
                   (json_int_t)(corrections->flats ? corrections->flat_count : 0), "defect_map",
                   corrections->defects != NULL, "outlier_threshold",
                   corrections->outlier_threshold, "rings", corrections->rings != NULL,
                   "polynomial",
                   cone_json_reals(corrections->polynomial, corrections->polynomial_terms));
}

static json_t *report_settings(const cone_job *job) {
  const cone_fdk_settings *settings = &job->scan->settings;
  return json_pack("{s:s, s:f, s:f, s:f, s:f, s:b, s:b, s:f, s:b, s:s, s:s, s:s, s:I, s:o}",
                   "window", cone_option_word("window", settings->window).text, "cutoff",
                   settings->cutoff, "axial_hann", settings->axial_hann, "padding",
                   settings->padding, "short_scan_gap", settings->short_scan_gap * DEGREES,
                   "displaced_detector", settings->displaced_detector, "rtk_weights",
                   settings->rtk_weights, "water", settings->water, "mask_field_of_view",
                   settings->mask_field_of_view, "method",
                   cone_option_word("method", (int64_t)job->scan->options->method.value).text,
                   "hardware", cone_option_word("hardware", settings->hardware).text, "precision",
                   cone_option_word("precision", settings->precision).text, "memory",
                   (json_int_t)job->output.memory, "corrections",
                   cone_report_corrections(&job->scan->data.corrections));
}

static json_t *report_output(const cone_job *job) {
  const cone_grid *grid = &job->output.grid;
  return json_pack(
      "{s:o, s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:s}", "path", text_or_null(job->plan.path),
      "format", job->plan.format, "type", cone_io_type_name(job->plan.type), "unit",
      cone_io_output_unit(&job->output), "range",
      job->plan.type != CONE_FLOAT32 ? cone_json_reals(job->range, 2) : json_null(), "size",
      cone_json_integers(grid->size, 3), "spacing", cone_json_reals(grid->spacing, 3), "origin",
      cone_json_reals(grid->origin, 3), "direction", cone_json_reals(grid->direction, 9),
      "fingerprint", job->plan.path[0] ? cone_fingerprint_output(&job->plan).text : "");
}

cone_status cone_job_check_report_name(const cone_job *job, cone_error *error) {
  struct stat file;
  /* A loss of power can leave a report empty. */
  if (job->scan->options->report.given || stat(job->report_path, &file) != 0 || file.st_size == 0) {
    return CONE_OK;
  }
  json_t *older = json_load_file(job->report_path, 0, NULL);
  const int is_report = json_object_get(older, "conebeam") != NULL;
  json_decref(older);
  return is_report ? CONE_OK
                   : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                    "will not replace %s, which is not a report; use `report`",
                                    job->report_path);
}

cone_status cone_job_write_report(cone_job *job, cone_error *error) {
  json_t *seconds = json_pack("{s:f, s:f, s:f, s:f}", "load", job->load_seconds, "reconstruct",
                              job->compute_seconds, "commit", job->commit_seconds, "total",
                              cone_hal_now() - job->start_time);
  json_t *report = json_pack(
      "{s:i, s:s, s:o, s:s, s:o, s:o, s:o, s:O, s:O, s:O, s:I, s:o, s:o}", "version",
      REPORT_VERSION, "conebeam", cone_version(), "arguments",
      cone_json_texts(job->settings.arguments, job->settings.argument_count), "fingerprint",
      job->fingerprint.text, "output", report_output(job), "geometry", report_geometry(job),
      "settings", report_settings(job), "warnings", job->host->warnings, "findings",
      job->host->findings, "filters", job->worker_reports, "resumed_slices",
      (json_int_t)job->resumed_slices, "seconds", seconds, "inputs", report_inputs(job));
  json_object_update(report, job->method_report);
  if (report && job->scan->estimates) {
    json_object_set(report, "estimates", job->scan->estimates);
  }
  CONE_TRY(cone_json_dump(report, CONE_JSON_TO_KEEP, &job->report, error));
  return job->report_path[0] ? cone_json_save(job->report_path, job->report, error) : CONE_OK;
}

int cone_job_is_current(const cone_job *job, int32_t *warnings) {
  json_t *report;
  if (cone_json_load(job->report_path, REPORT_VERSION, REPORT_MEBIBYTES, &report, NULL) !=
      CONE_OK) {
    return 0;
  }
  const char *made_by, *volume, *preview = job->scan->options->preview.text;
  const int is_current = json_unpack(report, "{s:s, s:{s:s}}", "fingerprint", &made_by, "output",
                                     "fingerprint", &volume) == 0 &&
                         (strcmp(made_by, job->fingerprint.text) == 0 ||
                          strcmp(made_by, job->fingerprint_0_1.text) == 0) &&
                         strcmp(volume, cone_fingerprint_output(&job->plan).text) == 0 &&
                         (!preview || access(preview, F_OK) == 0) &&
                         (!job->geometry_path[0] || access(job->geometry_path, F_OK) == 0);
  *warnings = (int32_t)json_array_size(json_object_get(report, "warnings"));
  /* Release 0.1.0 checked nothing, and its reports have no findings. */
  const json_t *findings = json_object_get(report, "findings");
  const char *first;
  const int is_doubtful = !findings || cone_count_doubts(findings, &first) > 0;
  json_decref(report);
  return is_current && !(is_doubtful && job->scan->options->strict.given);
}
