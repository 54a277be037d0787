/* Files of bare pixels, whose size and type the user gives. A file holds one view or many. */
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/readers/packed.h"
#include "recon/io/readers/stack.h"

static cone_status open_raw(cone_io_image_file *file, cone_error *error) {
  const cone_io_reading *reading = &file->reading;
  int64_t *size = file->grid.size, length = 0;
  CONE_TRY(cone_io_file_size(file->path, &length, error));
  if (reading->raw_size[0] == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "if its %lld bytes are bare pixels, give `raw_size` and `raw_type`",
                          (long long)length);
  }
  size[0] = reading->raw_size[0];
  size[1] = reading->raw_size[1];
  CONE_TRY(cone_io_check_image_size(size, error));
  file->type = reading->raw_type;
  file->read_memory = CONE_IO_CHUNK_BYTES;
  const int64_t view_bytes = size[0] * size[1] * cone_pixel_size(file->type);
  size[2] = (length - reading->raw_header) / view_bytes;
  if (size[2] < 1 || reading->raw_header + size[2] * view_bytes != length) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "its %lld bytes are not a header of %lld and whole views of %lld (%lld x "
                          "%lld %s); check `raw_size`, `raw_type` and `raw_header`",
                          (long long)length, (long long)reading->raw_header, (long long)view_bytes,
                          (long long)size[0], (long long)size[1], cone_io_type_name(file->type));
  }
  return CONE_OK;
}

static cone_status read_raw(const cone_io_image_file *file, const cone_region *region, void *pixels,
                            cone_error *error) {
  return cone_io_read_packed_file(file, file->reading.raw_header, file->reading.raw_big_endian,
                                  region, pixels, error);
}

const cone_io_image_format cone_io_raw_format = {
    .extensions = (const char *const[]){".raw", ".bin", ".dat", ".img", NULL},
    .open = open_raw,
    .read = read_raw,
    .is_secondary = 1,
};
