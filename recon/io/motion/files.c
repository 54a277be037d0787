#include "recon/io/motion/files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/files/scratch.h"
#include "recon/io/readers/itk_bridge.h"
#include "recon/io/readers/packed.h"
#include "recon/io/text/table.h"

#define MEBIBYTE (1024.0 * 1024.0)
#define DIRECTION_TOLERANCE 1e-6

static cone_status list_phases(const cone_io_table *table, int column, double *phases,
                               cone_error *error) {
  cone_io_row row;
  cone_io_table_rewind(table, &row);
  while (cone_io_table_next(table, &row)) {
    const double phase = *phases++ = row.numbers[column];
    if (!(phase >= 0 && phase < 1)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "line %d has the phase %g; a phase is a share of the cycle, from 0 and "
                            "below 1, and not an angle, a percentage or an amplitude",
                            row.line, phase);
    }
  }
  return CONE_OK;
}

static cone_status parse_signal(cone_io_span text, double **phases, int64_t *count,
                                cone_error *error) {
  cone_io_table table;
  int column = 0;
  CONE_TRY(cone_io_parse_table(text, &table, error));
  CONE_TRY(cone_io_table_columns(&table, 1, &column, error));
  *count = table.row_count;
  *phases = calloc((size_t)table.row_count, sizeof **phases);
  return *phases ? list_phases(&table, column, *phases, error) : cone_io_out_of_memory(error);
}

cone_status cone_io_read_signal(const char *path, double **phases, int64_t *count,
                                cone_error *error) {
  *phases = NULL;
  uint8_t *bytes = NULL;
  int64_t size = 0;
  CONE_TRY(cone_io_load_file(path, CONE_IO_MAX_TABLE_BYTES, NULL, &bytes, &size, error));
  const cone_status status =
      parse_signal((cone_io_span){(const char *)bytes, (int)size}, phases, count, error);
  cone_hal_release(NULL, bytes);
  if (status != CONE_OK) {
    free(*phases);
    *phases = NULL;
  }
  return status;
}

/* RTK ignores the direction, so a file that has one could be meant either way. */
static cone_status check_direction(const cone_grid *grid, cone_error *error) {
  for (int k = 0; k < 9; ++k) {
    if (!(fabs(grid->direction[k] - (k % 4 == 0)) <= DIRECTION_TOLERANCE)) {
      return cone_error_set(error, CONE_UNSUPPORTED,
                            "its direction matrix is not the identity; resample the field onto the "
                            "world's axes");
    }
  }
  return CONE_OK;
}

/* Makes floats of the numbers in place, and fails unless all are finite. */
static cone_status narrow_to_floats(void *numbers, cone_pixel_type type, int64_t count,
                                    int64_t per_frame, cone_error *error) {
  char *bytes = numbers;
  for (int64_t k = 0; k < count; ++k) {
    float number = 0;
    if (type == CONE_FLOAT64) {
      double wide = 0;
      memcpy(&wide, bytes + k * sizeof wide, sizeof wide);
      number = (float)wide;
      memcpy(bytes + k * sizeof number, &number, sizeof number);
    } else {
      memcpy(&number, bytes + k * sizeof number, sizeof number);
    }
    if (!isfinite(number)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "frame %lld has a displacement that is not finite, or the file is cut "
                            "off there",
                            (long long)(k / per_frame));
    }
  }
  return CONE_OK;
}

/* ITK's readers may take a short or damaged file for read, or complain on the standard streams. */
static cone_status check_stored(const char *path, const cone_io_layout *layout, int64_t bytes,
                                cone_error *error) {
  int64_t length = 0;
  CONE_TRY(cone_io_file_size(path, &length, error));
  if (layout->encoding == CONE_IO_ENCODING_RAW) {
    return cone_io_check_length(length, cone_max(layout->offset, 0) + bytes, error);
  }
  return layout->encoding == CONE_IO_ENCODING_DEFLATE && layout->offset >= 0
             ? cone_io_inflate_to_scratch(path, layout->offset, layout->skip + bytes,
                                          CONE_IO_NO_SCRATCH, error)
             : CONE_OK;
}

static cone_status read_numbers(const char *path, cone_io_itk_field *header,
                                const cone_allocator *allocator, int64_t budget,
                                cone_motion *motion, cone_error *error) {
  CONE_TRY(check_direction(&header->grid, error));
  const int64_t *size = header->grid.size;
  const double per_frame = 3 * (double)size[0] * (double)size[1] * (double)size[2];
  const double bytes = per_frame * (double)header->frames * (double)cone_pixel_size(header->type);
  if (!(bytes >= 1)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has no points");
  }
  if (bytes > (double)budget) {
    return cone_error_set(error, CONE_OUT_OF_MEMORY,
                          "its field takes %.1f MiB, but `memory` allows %.1f MiB; a field may be "
                          "much coarser than the volume",
                          bytes / MEBIBYTE, (double)budget / MEBIBYTE);
  }
  CONE_TRY(check_stored(header->layout.path ? header->layout.path : path, &header->layout,
                        (int64_t)bytes, error));
  void *numbers = cone_hal_allocate(allocator, (size_t)bytes, error);
  if (!numbers) {
    return CONE_OUT_OF_MEMORY;
  }
  motion->field = numbers;
  motion->grid = header->grid;
  motion->frame_count = header->frames;
  /* A file in another encoding may still be short. What ITK then leaves of these bytes is NaN. */
  memset(numbers, UINT8_MAX, (size_t)bytes);
  CONE_TRY(cone_io_itk_read_field(path, header, numbers, error));
  return narrow_to_floats(numbers, header->type, (int64_t)per_frame * header->frames,
                          (int64_t)per_frame, error);
}

cone_status cone_io_read_field(const char *path, const cone_allocator *allocator, int64_t budget,
                               cone_motion *motion, cone_io_file_list *inputs, cone_error *error) {
  int64_t length = 0;
  CONE_TRY(cone_io_file_size(path, &length, error));
  CONE_TRY(cone_io_file_list_add(inputs, path, error));
  cone_io_itk_field header = {0};
  cone_status status = cone_io_itk_read_field(path, &header, NULL, error);
  if (status == CONE_OK && header.layout.path) {
    status = cone_io_file_list_add(inputs, header.layout.path, error);
  }
  if (status == CONE_OK) {
    status = read_numbers(path, &header, allocator, budget, motion, error);
  }
  free(header.layout.path);
  return status;
}
