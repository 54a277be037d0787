#define _GNU_SOURCE

#include "recon/job/report.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conebeam/version.h"
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/fdk/ramp.h"
#include "recon/io/text/json.h"
#include "tools/cli/calibration_flags.h"
#include "tools/cli/filter_flags.h"
#include "tools/cli/format_flags.h"

#define REPORT_VERSION 1
#define REPORT_MEBIBYTES 256 /* it names every input */
#define DEGREES (180 / CONE_PI)
#define MEBIBYTE 1048576.0

static const char *get_unit(const cli_run *run) {
  return run->output.hounsfield ? "HU" : "1/mm";
}

void cli_describe_filter(const cli_log *log, const cone_fdk_report *report) {
  if (report->device >= 0) {
    cli_note(log, "device %d: %s, using %.0f MiB", report->device, report->device_name,
             (double)report->device_memory / MEBIBYTE);
  }
  cli_note(log, "filtering: %s; backprojection: %s, kernel %s, %s precision; %d threads",
           cli_hardware_name(report->filtering).text,
           cli_hardware_name(report->backprojection).text, report->kernel,
           cli_precision_name(report->precision).text, report->threads);
  cli_note(log, "slabs: %lld of %lld slices, each from at most %lld rows; %.0f MiB of memory",
           (long long)report->slab_count, (long long)report->slab_slices,
           (long long)report->band_rows, (double)report->host_memory / MEBIBYTE);
}

static json_t *text_or_null(const char *text) {
  return cli_json_text(text[0] ? text : NULL);
}

json_t *cli_report_filter(const cli_filter *filter, int rank) {
  const cone_fdk_report *report = &filter->report;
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
  json_t *where =
      json_pack("{s:i, s:o, s:s, s:s, s:o, s:o, s:s, s:s, s:i, s:o}", "rank", rank, "host",
                cli_json_text(host), "filtering", cli_hardware_name(report->filtering).text,
                "backprojection", cli_hardware_name(report->backprojection).text, "device",
                report->device < 0 ? json_null() : json_integer(report->device), "device_name",
                text_or_null(report->device_name), "kernel", report->kernel, "precision",
                cli_precision_name(report->precision).text, "threads", report->threads, "fallback",
                text_or_null(report->fallback));
  json_object_update_new(
      where, json_pack("{s:o, s:I, s:I, s:I, s:o, s:o}", "plan", plan, "slabs_made",
                       (json_int_t)filter->slabs_made, "replaced_pixels",
                       (json_int_t)report->replaced_pixels, "clamped_pixels",
                       (json_int_t)report->clamped_pixels, "seconds", seconds, "error",
                       cli_json_text(filter->status == CONE_OK ? NULL : filter->error.message)));
  return where;
}

/* The sum over all filters of a number in their reports, or in the object `group` of those. */
static double sum_filters(const cli_run *run, const char *group, const char *name) {
  double sum = 0;
  for (size_t index = 0; index < json_array_size(run->filter_reports); index++) {
    const json_t *filter = json_array_get(run->filter_reports, index);
    sum +=
        json_number_value(json_object_get(group ? json_object_get(filter, group) : filter, name));
  }
  return sum;
}

void cli_describe_run(const cli_run *run) {
  cli_log *log = &run->job->log;
  const double replaced = sum_filters(run, NULL, "replaced_pixels");
  const double clamped = sum_filters(run, NULL, "clamped_pixels");
  if (replaced > 0) {
    cli_warn(log,
             "pixels that were NaN, infinite or had no open beam, and were replaced from their "
             "neighbours: %.0f",
             replaced);
  }
  if (clamped > 0) {
    cli_warn(log, "pixels at or below the dark level, which were raised to just above it: %.0f",
             clamped);
  }
  if (run->plan.type == CONE_UINT16 && run->output.range[0] == run->output.range[1]) {
    cli_say(log, "0 and 65535 stand for %.7g and %.7g %s", run->range[0], run->range[1],
            get_unit(run));
  }
  cli_note(log, "reading %.3f s, filtering %.3f s, backprojection %.3f s, writing %.3f s",
           sum_filters(run, "seconds", "read"), sum_filters(run, "seconds", "filter"),
           sum_filters(run, "seconds", "backprojection"),
           sum_filters(run, "seconds", "write") + run->commit_seconds);
  cli_note(log, "wrote %s in %.3f s", run->plan.path, cone_hal_now() - run->start_time);
}

static json_t *report_inputs(const cli_run *run) {
  const cone_io_scan *scan = &run->job->scan;
  return json_pack("{s:o, s:s, s:o}", "format", cli_json_text(scan->format), "type",
                   cone_io_type_name(scan->stack.source.type), "files",
                   cli_json_texts(run->output.inputs, run->output.input_count));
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
      view.in_plane_angle * DEGREES, "source_offset", cli_json_reals(view.source_offset, 2),
      "projection_offset", cli_json_reals(view.projection_offset, 2));
}

static json_t *report_orbit(const cone_io_scan *scan) {
  cone_orbit orbit;
  if (cone_geometry_get_orbit(scan->geometry, &scan->stack.detector, &orbit, NULL) != CONE_OK) {
    return json_null();
  }
  return json_pack("{s:o, s:o, s:f, s:f}", "isocentre", cli_json_reals(orbit.isocentre, 3), "axis",
                   cli_json_reals(orbit.axis, 3), "arc", orbit.arc * DEGREES, "field_radius",
                   orbit.field_radius);
}

static json_t *report_geometry(const cli_run *run) {
  const cone_io_scan *scan = &run->job->scan;
  const cone_detector *detector = &scan->stack.detector;
  const cone_fdk_report *weights = &run->filters.list[0].report;
  json_t *pixels =
      json_pack("{s:o, s:o, s:o, s:o}", "size", cli_json_integers(detector->size, 2), "spacing",
                cli_json_reals(detector->spacing, 2), "origin", cli_json_reals(detector->origin, 2),
                "direction", cli_json_reals(detector->direction, 4));
  return json_pack("{s:s, s:I, s:b, s:b, s:o, s:o?, s:o?, s:o?}", "beam",
                   cone_geometry_beam(scan->geometry) == CONE_BEAM_CONE ? "cone" : "parallel",
                   "views", (json_int_t)scan->stack.view_count, "short_scan", weights->short_scan,
                   "displaced_detector", weights->displaced_detector, "detector", pixels,
                   "first_view", report_first_view(scan->geometry), "orbit", report_orbit(scan),
                   "calibration", cli_report_calibration(run->job));
}

json_t *cli_report_corrections(const cone_corrections *corrections) {
  return json_pack("{s:b, s:f, s:b, s:f, s:b, s:I, s:b, s:f, s:b, s:o}", "logarithm",
                   corrections->logarithm != 0, "dark_level", corrections->dark_level, "dark_image",
                   corrections->dark != NULL, "open_beam", corrections->open_beam,
                   "open_beam_by_view", corrections->open_beams != NULL, "flats",
                   (json_int_t)(corrections->flats ? corrections->flat_count : 0), "defect_map",
                   corrections->defects != NULL, "outlier_threshold",
                   corrections->outlier_threshold, "rings", corrections->rings != NULL,
                   "polynomial",
                   cli_json_reals(corrections->polynomial, corrections->polynomial_terms));
}

static json_t *report_settings(const cli_run *run) {
  const cone_fdk_settings *settings = &run->job->settings;
  return json_pack(
      "{s:s, s:f, s:f, s:f, s:f, s:b, s:f, s:b, s:s, s:s, s:I, s:o}", "window",
      cone_window_name(settings->window), "cutoff", settings->cutoff, "axial_hann",
      settings->axial_hann, "padding", settings->padding, "short_scan_gap",
      settings->short_scan_gap * DEGREES, "displaced_detector", settings->displaced_detector,
      "water", settings->water, "mask_field_of_view", settings->mask_field_of_view, "hardware",
      cli_hardware_name(settings->hardware).text, "precision",
      cli_precision_name(settings->precision).text, "memory", (json_int_t)run->output.memory,
      "corrections", cli_report_corrections(&run->job->scan.corrections));
}

static json_t *report_output(const cli_run *run) {
  const cone_grid *grid = &run->output.grid;
  return json_pack(
      "{s:o, s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:s}", "path", cli_json_text(run->plan.path),
      "format", run->plan.format, "type", cone_io_type_name(run->plan.type), "unit", get_unit(run),
      "range", run->plan.type == CONE_UINT16 ? cli_json_reals(run->range, 2) : json_null(), "size",
      cli_json_integers(grid->size, 3), "spacing", cli_json_reals(grid->spacing, 3), "origin",
      cli_json_reals(grid->origin, 3), "direction", cli_json_reals(grid->direction, 9),
      "fingerprint", cli_fingerprint_output(&run->plan).text);
}

cone_status cli_check_report_name(const cli_run *run, cone_error *error) {
  const cli_format_options *format = cli_job_options(run->job, &cli_format_group);
  struct stat file;
  /* A loss of power can leave a report empty. */
  if (format->report || stat(run->report_path, &file) != 0 || file.st_size == 0) {
    return CONE_OK;
  }
  json_t *older = json_load_file(run->report_path, 0, NULL);
  const int is_report = json_object_get(older, "conebeam") != NULL;
  json_decref(older);
  return is_report ? CONE_OK
                   : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                    "will not replace %s, which is not a report; use --report",
                                    run->report_path);
}

cone_status cli_write_report(const cli_run *run, cone_error *error) {
  const cli_job *job = run->job;
  json_t *seconds = json_pack("{s:f, s:f, s:f, s:f}", "load", run->load_seconds, "reconstruct",
                              run->compute_seconds, "commit", run->commit_seconds, "total",
                              cone_hal_now() - run->start_time);
  json_t *report =
      json_pack("{s:i, s:s, s:o, s:s, s:o, s:o, s:o, s:o, s:O, s:I, s:o, s:o}", "version",
                REPORT_VERSION, "conebeam", cone_version(), "arguments",
                cli_json_texts((const char *const *)job->argv + 1, job->argc - 1), "fingerprint",
                run->fingerprint.text, "output", report_output(run), "geometry",
                report_geometry(run), "settings", report_settings(run), "warnings",
                cli_json_texts((const char *const *)job->log.warnings, job->log.warning_count),
                "filters", run->filter_reports, "resumed_slices", (json_int_t)run->resumed_slices,
                "seconds", seconds, "inputs", report_inputs(run));
  return cli_json_save(run->report_path, report, error);
}

int cli_report_is_current(const cli_run *run) {
  json_t *report;
  if (cli_json_load(run->report_path, REPORT_VERSION, REPORT_MEBIBYTES, &report, NULL) != CONE_OK) {
    return 0;
  }
  const char *job, *volume;
  const int is_current = json_unpack(report, "{s:s, s:{s:s}}", "fingerprint", &job, "output",
                                     "fingerprint", &volume) == 0 &&
                         strcmp(job, run->fingerprint.text) == 0 &&
                         strcmp(volume, cli_fingerprint_output(&run->plan).text) == 0 &&
                         (!run->job->preview || access(run->job->preview, F_OK) == 0);
  json_decref(report);
  return is_current;
}
