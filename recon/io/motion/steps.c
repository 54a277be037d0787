#include "recon/io/motion/steps.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/files.h"
#include "recon/io/motion/files.h"

/* The list may also have the views that are cropped, and a last one that repeats the first. */
static cone_status take_phases(cone_scan *scan, const double *phases, int64_t count,
                               cone_error *error) {
  cone_io_scan *data = &scan->data;
  const int64_t views = data->stack.view_count;
  const int64_t before = (int64_t)cone_item_or(&scan->options->lowercrop, 2, 0);
  const int64_t stored = before + views + (int64_t)cone_item_or(&scan->options->uppercrop, 2, 0);
  const int has_repeat = count == stored + 1 && count == data->stack.file_count;
  if (count != views && count != stored && !has_repeat) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has %lld phases for %lld views",
                          (long long)count, (long long)stored);
  }
  double *signal = cone_io_scan_allocate(data, views, sizeof *signal, error);
  if (!signal) {
    return CONE_OUT_OF_MEMORY;
  }
  memcpy(signal, phases + (count == views ? 0 : before), (size_t)views * sizeof *signal);
  data->motion =
      (cone_motion){.struct_size = sizeof data->motion, .signal = signal, .view_count = views};
  return CONE_OK;
}

static cone_status load_signal(cone_scan *scan, const char *path, cone_error *error) {
  double *phases = NULL;
  int64_t count = 0;
  CONE_TRY(cone_io_read_signal(path, &phases, &count, error));
  const cone_status status = take_phases(scan, phases, count, error);
  free(phases);
  return status;
}

cone_status cone_scan_load_motion(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  cone_io_scan *data = &scan->data;
  if (!given->signal.given) {
    return CONE_OK;
  }
  if (data->later_parts.count > 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "`signal` does not go with a scan in several parts");
  }
  const char *signal = given->signal.text, *field = given->dvf.text;
  CONE_TRY(cone_io_scan_add_file(data, signal, error));
  CONE_TRY(cone_io_blame("`signal`", cone_io_blame(signal, load_signal(scan, signal, error), error),
                         error));
  if (!field) {
    return CONE_OK;
  }
  const int64_t budget =
      given->memory.given ? (int64_t)given->memory.value : cone_hal_free_memory() / 2;
  const cone_status status = cone_io_read_field(field, &data->allocator, budget, &data->motion,
                                                &data->metadata_files, error);
  return cone_io_blame("`dvf`", cone_io_blame(field, status, error), error);
}
