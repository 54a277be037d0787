#define _POSIX_C_SOURCE 200809L

#include "recon/io/readers/hnc_image.h"

#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/packed.h"

#define LEAST_UNSET 1e38 /* FLT_MAX stands for "not set" */

enum { SIZE_OFFSET = 120, RESOLUTION_OFFSET = 352, HEADER_BYTES = 512 };

static cone_status read_header(const char *path, uint8_t header[HEADER_BYTES], int64_t *length,
                               cone_error *error) {
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(path, &descriptor, length, error));
  cone_status status = cone_io_check_length(*length, HEADER_BYTES, error);
  if (status == CONE_OK) {
    status = cone_io_read_at(descriptor, 0, header, HEADER_BYTES, error);
  }
  (void)close(descriptor);
  return status;
}

/* The image is centred, as in RTK. */
static cone_status open_image(cone_io_image_file *file, cone_error *error) {
  uint8_t header[HEADER_BYTES];
  int64_t length = 0;
  CONE_TRY(read_header(file->path, header, &length, error));
  cone_io_cursor sizes = {.bytes = header, .size = HEADER_BYTES, .offset = SIZE_OFFSET};
  cone_io_cursor pitches = {.bytes = header, .size = HEADER_BYTES, .offset = RESOLUTION_OFFSET};
  cone_grid *grid = &file->grid;
  for (int axis = 0; axis < 2; ++axis) {
    const double pitch = cone_io_take_double(&pitches);
    grid->size[axis] = cone_io_take_int32(&sizes);
    grid->spacing[axis] = pitch > 0 && pitch < LEAST_UNSET ? pitch : 1;
    grid->origin[axis] = -0.5 * (double)(grid->size[axis] - 1) * grid->spacing[axis];
  }
  file->type = CONE_UINT16;
  file->read_memory = CONE_IO_CHUNK_BYTES;
  CONE_TRY(cone_io_check_image_size(grid->size, error));
  return cone_io_check_length(length, HEADER_BYTES + 2 * grid->size[0] * grid->size[1], error);
}

static cone_status read_image(const cone_io_image_file *file, const cone_region *region,
                              void *pixels, cone_error *error) {
  const cone_io_packed_view view = {.offset = HEADER_BYTES,
                                    .columns = file->grid.size[0],
                                    .type = CONE_UINT16,
                                    .swapped = __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__,
                                    .allocator = &file->allocator};
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
  const cone_status status = cone_io_read_packed(descriptor, &view, region, pixels, error);
  (void)close(descriptor);
  return status;
}

const cone_io_image_format cone_io_hnc_format = {
    .extensions = (const char *const[]){".hnc", NULL}, .open = open_image, .read = read_image};
