/* Windows bitmaps that are not compressed: 8 bits with a palette, 24 bits and 32 bits. As in any
 * viewer, row 0 is the top. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/colour.h"
#include "recon/io/readers/packed.h"

/* Offsets in the header */
enum { PIXEL_OFFSET = 10, INFO = 14, MASKS = 54, HEADER_BYTES = 66 };

enum { SHORTEST_INFO = 40, BI_RGB = 0, BI_BITFIELDS = 3, COLOURS = 256 };

typedef struct bmp_file {
  int64_t offset, pitch, pixel_bytes;
  int bottom_up;
  uint8_t palette[COLOURS][4]; /* blue, green, red and a spare byte */
} bmp_file;

static int has_usual_masks(cone_io_cursor *cursor) {
  int usual = 1;
  cursor->offset = MASKS;
  for (int shift = 16; shift >= 0; shift -= 8) {
    usual &= cone_io_take_unsigned(cursor, 4) == 0xFFU << shift;
  }
  return usual;
}

static cone_status read_header(int descriptor, int64_t length, cone_io_image_file *file,
                               cone_error *error) {
  bmp_file *state = file->state;
  int64_t *size = file->grid.size;
  uint8_t header[HEADER_BYTES] = {0};
  CONE_TRY(cone_io_read_at(descriptor, 0, header, cone_min(length, sizeof header), error));
  cone_io_cursor cursor = {header, sizeof header, PIXEL_OFFSET, 0};
  state->offset = (int64_t)cone_io_take_unsigned(&cursor, 4);
  const int64_t info_bytes = cone_io_take_int32(&cursor);
  if (memcmp(header, "BM", 2) != 0 || info_bytes < SHORTEST_INFO ||
      state->offset < INFO + info_bytes) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has no valid BMP header");
  }
  size[0] = cone_io_take_int32(&cursor);
  const int64_t height = cone_io_take_int32(&cursor);
  size[1] = llabs(height);
  state->bottom_up = height > 0;
  CONE_TRY(cone_io_check_image_size(size, error));
  (void)cone_io_take_unsigned(&cursor, 2); /* planes */
  const int bits = (int)cone_io_take_unsigned(&cursor, 2);
  const int32_t compression = cone_io_take_int32(&cursor);
  if ((bits != 8 && bits != 24 && bits != 32) ||
      (compression != BI_RGB &&
       !(compression == BI_BITFIELDS && bits == 32 && has_usual_masks(&cursor)))) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "a BMP of %d bits with compression %d is not supported; it must have 8, "
                          "24 or 32 bits, and none",
                          bits, (int)compression);
  }
  state->pixel_bytes = bits / 8;
  state->pitch = cone_round_up(size[0] * state->pixel_bytes, 4);
  CONE_TRY(cone_io_check_length(length, state->offset + size[1] * state->pitch, error));
  const int64_t palette_bytes = cone_min(state->offset - INFO - info_bytes, sizeof state->palette);
  if (bits == 8 && palette_bytes < 4) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has 8 bits and no palette");
  }
  return bits == 8
             ? cone_io_read_at(descriptor, INFO + info_bytes, state->palette, palette_bytes, error)
             : CONE_OK;
}

static cone_status open_bmp(cone_io_image_file *file, cone_error *error) {
  if (!(file->state = calloc(1, sizeof(bmp_file)))) {
    return cone_io_out_of_memory(error);
  }
  int descriptor = -1;
  int64_t length = 0;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, &length, error));
  const cone_status status = read_header(descriptor, length, file, error);
  close(descriptor);
  file->type = CONE_UINT8;
  file->read_memory = CONE_IO_CHUNK_BYTES;
  return status;
}

/* `row` has room for four bytes a pixel. */
static cone_status read_rows(int descriptor, const cone_io_image_file *file,
                             const cone_region *region, uint8_t *row, uint8_t *pixels,
                             cone_error *error) {
  const bmp_file *state = file->state;
  const int64_t width = region->size[0], bytes = state->pixel_bytes;
  const cone_io_samples samples = {row + 2, 3, -1, bytes == 1 ? 4 : bytes};
  for (int64_t j = region->first[1]; j < region->first[1] + region->size[1]; ++j, pixels += width) {
    const int64_t stored = state->bottom_up ? file->grid.size[1] - 1 - j : j;
    CONE_TRY(cone_io_read_at(descriptor,
                             state->offset + stored * state->pitch + region->first[0] * bytes, row,
                             width * bytes, error));
    for (int64_t i = width - 1; bytes == 1 && i >= 0; --i) {
      memcpy(row + 4 * i, state->palette[row[i]], 4);
    }
    CONE_TRY(cone_io_take_channel(file, &samples, width, pixels, error));
  }
  return CONE_OK;
}

static cone_status read_bmp(const cone_io_image_file *file, const cone_region *region, void *pixels,
                            cone_error *error) {
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
  uint8_t *row = cone_hal_allocate(&file->allocator, 4 * region->size[0], error);
  const cone_status status =
      row ? read_rows(descriptor, file, region, row, pixels, error) : CONE_OUT_OF_MEMORY;
  cone_hal_release(&file->allocator, row);
  close(descriptor);
  return status;
}

const cone_io_image_format cone_io_bmp_format = {
    .extensions = (const char *const[]){".bmp", NULL},
    .open = open_bmp,
    .read = read_bmp,
    .is_secondary = 1,
};
