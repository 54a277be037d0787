/* The files that a scan reads. Nothing that is written may replace them, and they may not change.
 */
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/file_order.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/methods/named_images.h"
#include "recon/io/scan/parts/parts.h"

static cone_status list_own_inputs(const cone_scan *scan, int with_like, cone_io_file_list *inputs,
                                   cone_error *error) {
  const cone_io_scan *data = &scan->data;
  for (int64_t index = 0; index < data->metadata_files.count; index++) {
    CONE_TRY(cone_io_file_list_add(inputs, data->metadata_files.paths[index], error));
  }
  if (with_like && scan->options->like.given) {
    CONE_TRY(cone_io_file_list_add(inputs, scan->options->like.text, error));
  }
  if (scan->options->shifts.given) {
    CONE_TRY(cone_io_file_list_add(inputs, scan->options->shifts.text, error));
  }
  for (int64_t index = 0; index < data->stack.file_count; index++) {
    CONE_TRY(cone_io_file_list_add(inputs, data->stack.files[index], error));
  }
  for (int64_t index = 0; index < scan->arrived.count; index++) {
    CONE_TRY(cone_io_file_list_add(inputs, scan->arrived.paths[index], error));
  }
  return CONE_OK;
}

static cone_status list_parts(const cone_scan *scan, int with_like, cone_io_file_list *inputs,
                              cone_error *error) {
  for (int64_t index = 0; index < cone_scan_part_count(scan); index++) {
    CONE_TRY(list_own_inputs(cone_scan_part(scan, index), with_like, inputs, error));
  }
  return CONE_OK;
}

cone_status cone_scan_list_inputs(const cone_scan *scan, cone_io_file_list *inputs,
                                  cone_error *error) {
  CONE_TRY(list_parts(scan, 1, inputs, error));
  return cone_scan_list_named_images(scan, inputs, error);
}

/* Those that cone_scan_update cannot change, and whose stamps therefore date from opening. */
static cone_status list_lasting_inputs(const cone_scan *scan, cone_io_file_list *inputs,
                                       cone_error *error) {
  return list_parts(scan, 0, inputs, error);
}

/* `path` may be NULL. */
static cone_status check_not_input(const cone_scan *scan, const char *path, cone_error *error) {
  if (!path) {
    return CONE_OK;
  }
  cone_io_file_list inputs = {0};
  cone_status status = cone_scan_list_inputs(scan, &inputs, error);
  if (status == CONE_OK) {
    status = cone_io_check_not_input(path, (const char *const *)inputs.paths, inputs.count, error);
  }
  cone_io_file_list_free(&inputs);
  return status;
}

cone_status cone_scan_protect_inputs(cone_scan *scan, cone_error *error) {
  const cone_grid voxel = cone_grid_centred(1, 1, 1, 1);
  const cone_io_output output = cone_options_output(scan->options, &voxel);
  cone_io_output_plan plan; /* whose path is the folder, if the output is a series */
  const int is_volume = output.path && cone_io_output_get_plan(&output, &plan, NULL) == CONE_OK;
  return check_not_input(scan, is_volume ? plan.path : output.path, error);
}

cone_status cone_scan_check_output(const cone_scan *scan, const char *path, cone_error *error) {
  if (!scan || !path) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the scan or the path is NULL");
  }
  CONE_TRY(check_not_input(scan, path, error));
  return cone_io_check_writable(path, error);
}

/* How many files are named like the last view. It grows while a scanner is at work. A pattern may
 * choose among such files, and then says for itself which are the views. */
static int64_t count_series(const cone_scan *scan) {
  const cone_io_stack *stack = &scan->data.stack;
  if (stack->file_count < 2 || scan->options->regexp.given) {
    return 0;
  }
  const char *last = stack->files[stack->file_count - 1];
  char folder[CONE_IO_PATH_SIZE];
  cone_io_folder_of(last, folder);
  cone_io_file_list files = {0};
  int64_t count = 0;
  (void)cone_io_list(folder, CONE_IO_FILES, 0, &files, NULL);
  for (int64_t index = 0; index < files.count; index++) {
    count += cone_io_same_series(cone_io_base_name(files.paths[index]), cone_io_base_name(last));
  }
  cone_io_file_list_free(&files);
  return count;
}

cone_status cone_scan_stamp_inputs(cone_scan *scan, cone_error *error) {
  scan->series_size = count_series(scan);
  cone_io_file_list inputs = {0};
  cone_status status = list_lasting_inputs(scan, &inputs, error);
  if (status == CONE_OK && !(scan->stamps = calloc(inputs.count + 1, sizeof *scan->stamps))) {
    status = cone_io_out_of_memory(error);
  }
  for (int64_t index = 0; status == CONE_OK && index < inputs.count; index++) {
    scan->stamps[index] = cone_io_stamp_file(inputs.paths[index]);
  }
  cone_io_file_list_free(&inputs);
  return status;
}

static cone_status compare_stamps(const cone_scan *scan, cone_error *error) {
  cone_io_file_list inputs = {0};
  cone_status status = list_lasting_inputs(scan, &inputs, error);
  for (int64_t index = 0; status == CONE_OK && index < inputs.count - scan->arrived.count;
       index++) {
    const cone_io_file_stamp now = cone_io_stamp_file(inputs.paths[index]);
    if (!cone_io_stamps_are_equal(&now, &scan->stamps[index])) {
      status = cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "%s changed while the scan was being read, so no volume was made",
                              inputs.paths[index]);
    }
  }
  cone_io_file_list_free(&inputs);
  return status;
}

cone_status cone_scan_confirm(cone_scan *scan, cone_error *error) {
  if (!scan->live) {
    CONE_TRY(compare_stamps(scan, error));
    return count_series(scan) <= scan->series_size
               ? CONE_OK
               : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                "more views came while the scan was being read, so no volume was "
                                "made; wait for the last, or give `watch`");
  }
  cone_io_file_list_free(&scan->arrived);
  CONE_TRY(cone_io_live_scan_confirm(scan->live, &scan->arrived, error));
  CONE_TRY(cone_scan_protect_inputs(scan, error));
  CONE_TRY(cone_scan_compare_with_finished(scan, &scan->must_reopen, error));
  if (scan->must_reopen || compare_stamps(scan, NULL) != CONE_OK) {
    scan->must_reopen = 1;
    return cone_error_set(
        error, CONE_INVALID_STATE,
        "the finished folder has other metadata, flats or angles than were taken");
  }
  return cone_scan_check_views(scan, error);
}
