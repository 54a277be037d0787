#include "recon/io/scan/flats.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/file_stack.h"

cone_status cone_io_average_frames(const cone_io_stack *frames, int64_t first, int64_t count,
                                   double scale, float *mean, cone_error *error) {
  const int64_t pixels = frames->detector.size[0] * frames->detector.size[1];
  double *sums = cone_hal_allocate_zeros(&frames->allocator, pixels * sizeof *sums, error);
  cone_status status = sums ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t frame = first; status == CONE_OK && frame < first + count; ++frame) {
    status = cone_io_stack_read_view(frames, frame, mean, error);
    for (int64_t k = 0; status == CONE_OK && k < pixels; ++k) {
      sums[k] += mean[k];
    }
  }
  for (int64_t k = 0; status == CONE_OK && k < pixels; ++k) {
    mean[k] = (float)(sums[k] * scale / (double)count);
  }
  cone_hal_release(&frames->allocator, sums);
  return status;
}

cone_status cone_io_check_flat_size(const cone_io_scan *scan, const cone_io_stack *frames,
                                    cone_error *error) {
  const int64_t *size = frames->detector.size;
  const int64_t *wanted = scan->stack.detector.size;
  return size[0] == wanted[0] && size[1] == wanted[1]
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "%s: has %lld x %lld pixels, but the views have %lld x %lld",
                              frames->files[0], (long long)size[0], (long long)size[1],
                              (long long)wanted[0], (long long)wanted[1]);
}

static cone_status set_defects(cone_io_scan *scan, const float *map, int64_t pixels,
                               cone_error *error) {
  uint8_t *defects = cone_io_scan_allocate(scan, pixels, 1, error);
  if (!defects) {
    return CONE_OUT_OF_MEMORY;
  }
  int64_t count = 0;
  for (int64_t k = 0; k < pixels; ++k) {
    defects[k] = map[k] != 0;
    count += defects[k];
  }
  cone_io_scan_release(scan, scan->corrections.defects);
  scan->corrections.defects = defects;
  return 2 * count <= pixels
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "it marks most pixels as defects; good pixels must be 0");
}

cone_status cone_io_scan_set_flats(cone_io_scan *scan, cone_io_flat_kind kind,
                                   const cone_io_stack *frames, cone_error *error) {
  CONE_TRY(cone_io_check_flat_size(scan, frames, error));
  cone_corrections *corrections = &scan->corrections;
  const int64_t pixels = frames->detector.size[0] * frames->detector.size[1];
  float *mean = cone_io_scan_allocate(scan, pixels, sizeof *mean, error);
  if (!mean) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = cone_io_average_frames(frames, 0, frames->view_count, 1, mean, error);
  if (status == CONE_OK && kind == CONE_IO_DEFECTS) {
    status = cone_io_blame(frames->files[0], set_defects(scan, mean, pixels, error), error);
  }
  if (status != CONE_OK || kind == CONE_IO_DEFECTS) {
    cone_io_scan_release(scan, mean);
    return status;
  }
  if (kind == CONE_IO_FLAT) {
    cone_io_scan_drop_flats(scan);
    corrections->flats = mean;
    corrections->flat_count = 1;
  } else {
    cone_io_scan_release(scan, corrections->dark);
    corrections->dark = mean;
  }
  corrections->logarithm = 1;
  return CONE_OK;
}

cone_status cone_io_scan_load_flats(cone_io_scan *scan, cone_io_flat_kind kind,
                                    const cone_io_file_list *files, cone_error *error) {
  if (files->count == 0) {
    return CONE_OK;
  }
  cone_io_stack frames;
  CONE_TRY(cone_io_stack_open((const char *const *)files->paths, files->count, &scan->allocator,
                              &frames, error));
  cone_status status = cone_io_scan_set_flats(scan, kind, &frames, error);
  for (int64_t k = 0; status == CONE_OK && k < frames.file_count; ++k) {
    status = cone_io_scan_add_file(scan, frames.files[k], error);
  }
  cone_io_stack_close(&frames);
  return status;
}

cone_status cone_io_scan_set_polynomial(cone_io_scan *scan, const double *terms, int64_t count,
                                        cone_error *error) {
  double *copy = cone_io_scan_allocate(scan, count, sizeof *copy, error);
  if (!copy) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_io_scan_release(scan, scan->corrections.polynomial);
  scan->corrections.polynomial = memcpy(copy, terms, (size_t)count * sizeof *copy);
  scan->corrections.polynomial_terms = count;
  return CONE_OK;
}
