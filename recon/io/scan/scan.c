/* A scan's life cycle, and the parts that it hands out. */
#define _POSIX_C_SOURCE 200809L

#include "recon/io/scan/scan.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/corrections/view_steps.h"
#include "recon/io/files/files.h"
#include "recon/io/host/mapped_memory.h"
#include "recon/io/options/methods.h"
#include "recon/io/scan/methods/projections.h"

cone_status cone_scan_check(const char *path, const cone_options *options, cone_error *error) {
  CONE_TRY(cone_options_check(options, error));
  if (options && cone_options_name_no_views(options, path)) {
    return cone_options_check_without_views(options, error);
  }
  const int has_files = cone_options_get(options, "path") != NULL;
  if (path) {
    return has_files ? cone_error_set(error, CONE_INVALID_ARGUMENT,
                                      "`path` cannot be given with the scan folder '%s'", path)
                     : CONE_OK;
  }
  return has_files ? cone_options_require("geometry", options->geometry.given, error)
                   : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                    "no projections: give a scan folder, or `path` and `regexp`");
}

static cone_status take_request(cone_scan *scan, const char *path, const cone_options *options,
                                cone_error *error) {
  CONE_TRY(cone_scan_check(path, options, error));
  if (path && !(scan->folder = strdup(path))) {
    return cone_io_out_of_memory(error);
  }
  return cone_options_take(options, &scan->options, error);
}

static cone_status open_scan(cone_scan *scan, const char *path, const cone_options *options,
                             const cone_host *host, cone_error *error) {
  CONE_TRY(cone_io_host_open(&scan->host, host, error));
  CONE_TRY(cone_io_agree(&scan->host, take_request(scan, path, options, error), error));
  if (scan->options->memory.given && !scan->host.lent.allocator.allocate) {
    scan->host.lent.allocator = cone_io_mapped_allocator();
  }
  /* An output that names a volume shows that a job will follow. */
  const cone_grid voxel = cone_grid_centred(1, 1, 1, 1);
  const cone_io_output output = cone_options_output(scan->options, &voxel);
  cone_io_output_plan plan;
  if (output.path && cone_io_output_get_plan(&output, &plan, NULL) == CONE_OK) {
    cone_scan_start_devices(scan);
  }
  return cone_scan_start(scan, error);
}

cone_status cone_scan_open(const char *path, const cone_options *options, const cone_host *host,
                           cone_scan **scan, cone_error *error) {
  if (!scan) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "there is no place for the scan");
  }
  if (!(*scan = calloc(1, sizeof **scan))) {
    return cone_io_out_of_memory(error);
  }
  const cone_status status = open_scan(*scan, path, options, host, error);
  if (status != CONE_OK) {
    cone_scan_close(*scan);
    *scan = NULL;
  }
  return status;
}

/* NOLINTBEGIN(misc-no-recursion): a part has no parts */
void cone_scan_drop(cone_scan *scan) {
  while (scan->later_count > 0) {
    cone_scan_close(scan->later_parts[--scan->later_count]);
  }
  free((void *)scan->later_parts);
  scan->later_parts = NULL;
  cone_io_scan_release(&scan->data, scan->metal);
  scan->metal = NULL;
  cone_io_scan_close(&scan->data);
  cone_io_live_scan_close(scan->live);
  scan->live = NULL;
  free(scan->stamps);
  free(scan->view_numbers);
  scan->stamps = NULL;
  scan->view_numbers = NULL;
  cone_io_file_list_free(&scan->arrived);
  scan->calibration = (cone_calibration){0};
  scan->fitted_padding = (cone_fitted_padding){0};
  json_decref(scan->estimates);
  scan->estimates = NULL;
  scan->held_doubts = scan->half_fan_is_needless = scan->is_unchecked = 0;
}

void cone_scan_close(cone_scan *scan) {
  if (scan) {
    cone_open_devices_close(cone_scan_wait_for_devices(scan));
    cone_scan_drop(scan);
    cone_options_destroy(scan->options);
    cone_io_host_close(&scan->host);
    free(scan->folder);
    free(scan);
  }
}

/* NOLINTEND(misc-no-recursion) */

void cone_scan_set_filter(cone_scan *scan) {
  cone_fdk_settings *settings = &scan->settings;
  *settings = cone_options_filter(scan->options);
  settings->corrections = &scan->data.corrections;
  settings->motion = scan->data.motion.field ? &scan->data.motion : NULL;
  settings->displaced_detector &= !scan->half_fan_is_needless;
  cone_scan_apply_padding(scan);
  settings->whole_views = scan->data.stack.whole_views;
  settings->allocator = scan->host.lent.allocator;
  settings->logger = scan->host.logger;
}

static cone_status check_same_scan(const cone_options *before, const cone_options *after,
                                   cone_error *error) {
  for (int32_t index = 0; cone_option_at(index); ++index) {
    const char *was = cone_options_at(before, index)->text,
               *is = cone_options_at(after, index)->text;
    if (cone_option_at(index)->of_scan && strcmp(was ? was : "", is ? is : "") != 0) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "`%s` acts on the views, so it must be given when the scan is opened",
                            cone_option_at(index)->name);
    }
  }
  return CONE_OK;
}

cone_status cone_scan_update(cone_scan *scan, const cone_options *options, cone_error *error) {
  if (!scan) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the scan is NULL");
  }
  cone_options *before = scan->options, *after;
  const cone_grid grid = scan->grid, volume_grid = scan->volume_grid;
  const cone_detector detector = scan->data.stack.detector;
  CONE_TRY(cone_options_take(options, &after, error));
  scan->options = after;
  cone_status status = check_same_scan(before, after, error);
  if (status == CONE_OK && cone_scan_has_no_views(scan)) {
    status = cone_scan_check(NULL, options, error);
  }
  if (status == CONE_OK) {
    status = cone_scan_follow_field(scan, error);
  }
  if (status == CONE_OK && scan->state == CONE_SCAN_PREPARED) {
    cone_scan_set_filter(scan);
    status = cone_scan_fit_padding(scan, error);
  }
  if (status != CONE_OK) {
    scan->options = before;
    scan->grid = grid;
    scan->volume_grid = volume_grid;
    scan->data.stack.detector = detector;
  }
  cone_options_destroy(status == CONE_OK ? before : after);
  cone_scan_set_filter(scan);
  return status;
}

const cone_geometry *cone_scan_geometry(const cone_scan *scan) {
  return scan ? scan->data.geometry : NULL;
}

const cone_detector *cone_scan_detector(const cone_scan *scan) {
  return scan ? &scan->data.stack.detector : NULL;
}

const cone_corrections *cone_scan_corrections(const cone_scan *scan) {
  return scan ? &scan->data.corrections : NULL;
}

const cone_source *cone_scan_source(const cone_scan *scan) {
  return scan ? &scan->data.stack.source : NULL;
}

const cone_grid *cone_scan_grid(const cone_scan *scan) {
  return scan ? &scan->grid : NULL;
}

const cone_fdk_settings *cone_scan_fdk_settings(const cone_scan *scan) {
  return scan ? &scan->settings : NULL;
}

const cone_calibration *cone_scan_calibration(const cone_scan *scan) {
  return scan && scan->calibration.struct_size ? &scan->calibration : NULL;
}

cone_status cone_scan_read_view(const cone_scan *scan, int64_t view, float *pixels,
                                cone_error *error) {
  if (!scan || !pixels) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the scan or the pixels are NULL");
  }
  if (view < 0 || view >= scan->data.stack.view_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "there is no view %lld among %lld",
                          (long long)view, (long long)scan->data.stack.view_count);
  }
  return cone_io_stack_read_view(&scan->data.stack, view, pixels, error);
}
