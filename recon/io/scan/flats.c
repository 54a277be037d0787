#include "recon/io/scan/flats.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/agreement.h"
#include "recon/io/readers/file_stack.h"
#include "recon/io/wrappers/invert.h"

/* Frames are summed in bands of this many pixels, which bounds the memory for the sums. */
enum { BAND_PIXELS = 1 << 22 };

/* `left_out` may be NULL. */
static cone_status average(const cone_io_stack *frames, int64_t first, int64_t count,
                           const uint8_t *left_out, double scale, float *mean, cone_error *error) {
  const int64_t *size = frames->detector.size;
  const int64_t rows = cone_min(cone_divide_up(BAND_PIXELS, size[0]), size[1]);
  double *sums = cone_hal_allocate(&frames->allocator, rows * size[0] * sizeof *sums, error);
  cone_status status = sums ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t row = 0; status == CONE_OK && row < size[1]; row += rows) {
    cone_region band = {{0, row, 0}, {size[0], cone_min(rows, size[1] - row), 1}};
    const int64_t pixels = band.size[0] * band.size[1];
    float *values = mean + row * size[0];
    int64_t summed = 0;
    memset(sums, 0, pixels * sizeof *sums);
    for (int64_t frame = 0; status == CONE_OK && frame < count; ++frame) {
      if (left_out && left_out[frame]) {
        continue;
      }
      band.first[2] = first + frame;
      status = cone_io_stack_read_floats(frames, &band, values, error);
      for (int64_t k = 0; status == CONE_OK && k < pixels; ++k) {
        sums[k] += values[k];
      }
      ++summed;
    }
    for (int64_t k = 0; status == CONE_OK && k < pixels; ++k) {
      values[k] = (float)(sums[k] * scale / (double)summed);
    }
  }
  cone_hal_release(&frames->allocator, sums);
  return status;
}

cone_status cone_io_average_frames(const cone_io_stack *frames, int64_t first, int64_t count,
                                   double scale, float *mean, cone_error *error) {
  return average(frames, first, count, NULL, scale, mean, error);
}

cone_status cone_io_average_flats(const cone_io_scan *scan, cone_io_flat_kind kind,
                                  const cone_io_stack *frames, int64_t first, int64_t count,
                                  float *mean, cone_error *error) {
  uint8_t *left_out = calloc((size_t)count, 1);
  cone_status status =
      left_out ? cone_io_find_odd_frames(scan, kind, frames, first, count, left_out, error)
               : cone_io_out_of_memory(error);
  if (status == CONE_OK) {
    status = average(frames, first, count, left_out, 1, mean, error);
  }
  free(left_out);
  return status;
}

cone_status cone_io_open_flats(const cone_io_scan *scan, char *const *paths, int64_t count,
                               cone_io_stack *frames, cone_error *error) {
  CONE_TRY(cone_io_stack_open_as((const char *const *)paths, count, &scan->reading,
                                 &scan->allocator, frames, error));
  return scan->is_inverted && frames->white_level > 0 ? cone_io_stack_invert(frames, error)
                                                      : CONE_OK;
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
  cone_status status =
      cone_io_average_flats(scan, kind, frames, 0, frames->view_count, mean, error);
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
  cone_status status = kind == CONE_IO_DEFECTS
                           ? cone_io_stack_open_as((const char *const *)files->paths, files->count,
                                                   &scan->reading, &scan->allocator, &frames, error)
                           : cone_io_open_flats(scan, files->paths, files->count, &frames, error);
  if (status == CONE_OK) {
    status = cone_io_scan_set_flats(scan, kind, &frames, error);
  }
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
