/* Varian's .hnc: a header of 512 bytes, and uint16 pixels that are not compressed. As in rtkfdk,
 * the detector is centred and its pitch is that of the imager. */
#define _POSIX_C_SOURCE 200809L
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/readers/packed.h"

/* Offsets in the header */
enum { SIZE = 120, IMAGER_RESOLUTION = 352, HEADER_BYTES = 512 };

static cone_status open_hnc(cone_io_image_file *file, cone_error *error) {
  uint8_t header[HEADER_BYTES];
  int descriptor = -1;
  int64_t length = 0;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, &length, error));
  const cone_status status = cone_io_read_at(descriptor, 0, header, sizeof header, error);
  close(descriptor);
  CONE_TRY(status);
  cone_io_cursor sizes = {header, sizeof header, SIZE, 0};
  cone_io_cursor pitches = {header, sizeof header, IMAGER_RESOLUTION, 0};
  cone_grid *grid = &file->grid;
  for (int axis = 0; axis < 2; ++axis) {
    grid->size[axis] = cone_io_take_int32(&sizes);
    grid->spacing[axis] = cone_io_take_double(&pitches);
    grid->origin[axis] = -0.5 * (double)(grid->size[axis] - 1) * grid->spacing[axis];
  }
  CONE_TRY(cone_io_check_image_size(grid->size, error));
  file->type = CONE_UINT16;
  file->read_memory = CONE_IO_CHUNK_BYTES;
  return cone_io_check_length(length, HEADER_BYTES + 2 * grid->size[0] * grid->size[1], error);
}

static cone_status read_hnc(const cone_io_image_file *file, const cone_region *region, void *pixels,
                            cone_error *error) {
  return cone_io_read_packed_file(file, HEADER_BYTES, 0, region, pixels, error);
}

const cone_io_image_format cone_io_hnc_format = {
    .extensions = (const char *const[]){".hnc", NULL},
    .open = open_hnc,
    .read = read_hnc,
};
