#define _POSIX_C_SOURCE 200809L

#include "recon/io/readers/panels/his_image.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"

#define PANEL_WIDTH 409.6 /* mm; the files give no pitch */

enum { MAGIC = 0x00447000, TYPE_UINT16 = 4, LEVELS = 65536, UNRELIABLE_BORDER = 4 };

/* Offsets in the header */
enum { IMAGE_HEADER_BYTES = 10, NUMBER_TYPE = 32 };

static int64_t take_word(cone_io_cursor *cursor) {
  return (int64_t)cone_io_take_unsigned(cursor, sizeof(uint16_t));
}

cone_status cone_io_parse_his(const uint8_t *bytes, int64_t file_size, cone_io_his_header *header,
                              cone_error *error) {
  cone_io_cursor cursor = {.bytes = bytes, .size = CONE_IO_HIS_HEADER_BYTES};
  if (cone_io_take_int32(&cursor) != MAGIC) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "this is not a Heimann .his image");
  }
  cursor.offset = IMAGE_HEADER_BYTES;
  header->data_offset = CONE_IO_HIS_HEADER_BYTES + take_word(&cursor);
  const int64_t left = take_word(&cursor);
  const int64_t top = take_word(&cursor);
  header->size[0] = take_word(&cursor) - left + 1;
  header->size[1] = take_word(&cursor) - top + 1;
  header->size[2] = take_word(&cursor);
  cursor.offset = NUMBER_TYPE;
  const int64_t type = take_word(&cursor);
  const int64_t end = header->data_offset + 2 * header->size[0] * header->size[1] * header->size[2];
  if (header->size[0] < 1 || header->size[1] < 1 || header->size[2] < 1 || end > file_size) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "its %" PRId64 " bytes do not hold the %" PRId64 " x %" PRId64
                          " x %" PRId64 " pixels that its header claims",
                          file_size, header->size[0], header->size[1], header->size[2]);
  }
  if (type != TYPE_UINT16 && end != file_size) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "its pixels have the type %" PRId64 ", and only 16-bit ones are read",
                          type);
  }
  return CONE_OK;
}

static cone_status open_image(cone_io_image_file *file, cone_error *error) {
  cone_io_his_header *header = file->state = calloc(1, sizeof *header);
  if (!header) {
    return cone_io_out_of_memory(error);
  }
  int descriptor = -1;
  int64_t size = 0;
  uint8_t bytes[CONE_IO_HIS_HEADER_BYTES];
  CONE_TRY(cone_io_open_file(file->path, &descriptor, &size, error));
  const cone_status status = cone_io_read_at(descriptor, 0, bytes, sizeof bytes, error);
  (void)close(descriptor);
  CONE_TRY(status);
  CONE_TRY(cone_io_parse_his(bytes, size, header, error));
  for (int axis = 0; axis < 2; ++axis) {
    file->grid.size[axis] = header->size[axis];
    file->grid.spacing[axis] = PANEL_WIDTH / (double)header->size[axis];
    file->grid.origin[axis] = -0.5 * (PANEL_WIDTH - file->grid.spacing[axis]);
  }
  file->grid.size[2] = header->size[2];
  file->type = CONE_UINT16;
  file->read_memory = 2 * header->size[0] * header->size[1];
  file->open_beam = LEVELS;
  file->border = UNRELIABLE_BORDER;
  return CONE_OK;
}

/* Both ends of the range mark saturated pixels, which count as open beam. */
static uint16_t intensity(const uint8_t *bytes) {
  const int stored = bytes[0] | bytes[1] << 8;
  return stored == 0 || stored == LEVELS - 1 ? LEVELS - 1 : (uint16_t)(LEVELS - stored);
}

static cone_status read_image(const cone_io_image_file *file, const cone_region *region,
                              void *pixels, cone_error *error) {
  const cone_io_his_header *header = file->state;
  const int64_t row_bytes = 2 * header->size[0];
  const int64_t first_row = region->first[2] * header->size[1] + region->first[1];
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
  uint8_t *band = cone_hal_allocate(&file->allocator, row_bytes * region->size[1], error);
  const cone_status status =
      band ? cone_io_read_at(descriptor, header->data_offset + first_row * row_bytes, band,
                             row_bytes * region->size[1], error)
           : CONE_OUT_OF_MEMORY;
  (void)close(descriptor);
  uint16_t *out = pixels;
  for (int64_t j = 0; status == CONE_OK && j < region->size[1]; ++j) {
    for (int64_t i = 0; i < region->size[0]; ++i) {
      *out++ = intensity(band + j * row_bytes + 2 * (region->first[0] + i));
    }
  }
  cone_hal_release(&file->allocator, band);
  return status;
}

static const char *const EXTENSIONS[] = {".his", NULL};

const cone_io_image_format cone_io_his_format = {
    .extensions = EXTENSIONS, .open = open_image, .read = read_image};
