#define _POSIX_C_SOURCE 200809L
#include "recon/io/readers/packed.h"

#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"

/* A shorter gap between the wanted parts of two rows costs less to read than to skip. */
#define LONGEST_GAP_BYTES 8192

static void swap_bytes(void *pixels, int64_t count, int64_t pixel_bytes) {
  if (pixel_bytes == 2) {
    for (uint16_t *pixel = pixels; count-- > 0; ++pixel) {
      *pixel = __builtin_bswap16(*pixel);
    }
  } else if (pixel_bytes == 4) {
    for (uint32_t *pixel = pixels; count-- > 0; ++pixel) {
      *pixel = __builtin_bswap32(*pixel);
    }
  } else if (pixel_bytes == 8) {
    for (uint64_t *pixel = pixels; count-- > 0; ++pixel) {
      *pixel = __builtin_bswap64(*pixel);
    }
  }
}

/* Reads a rectangle that is narrower than the view, and whose first pixel is at `start`. */
static cone_status read_columns(int descriptor, const cone_io_packed_view *view, int64_t start,
                                const cone_region *region, char *pixels, cone_error *error) {
  const int64_t bytes = cone_pixel_size(view->type);
  const int64_t pitch = view->columns * bytes, width = region->size[0] * bytes;
  const int64_t step = pitch - width > LONGEST_GAP_BYTES ? 1 : CONE_IO_CHUNK_BYTES / pitch;
  void *chunk = cone_hal_allocate(view->allocator, cone_min(step, region->size[1]) * pitch, error);
  cone_status status = chunk ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t row = 0; status == CONE_OK && row < region->size[1]; row += step) {
    const cone_region part = {.size = {region->size[0], cone_min(step, region->size[1] - row), 1}};
    const int64_t span = (part.size[1] - 1) * pitch + width;
    status = cone_io_read_at(descriptor, start + row * pitch, chunk, span, error);
    if (status == CONE_OK) {
      cone_io_copy_rectangle(chunk, view->columns, view->type, &part, pixels + row * width);
    }
  }
  cone_hal_release(view->allocator, chunk);
  return status;
}

cone_status cone_io_read_packed(int descriptor, const cone_io_packed_view *view,
                                const cone_region *region, void *pixels, cone_error *error) {
  const int64_t bytes = cone_pixel_size(view->type), count = region->size[0] * region->size[1];
  const int64_t start =
      view->offset + (region->first[1] * view->columns + region->first[0]) * bytes;
  CONE_TRY(region->size[0] == view->columns
               ? cone_io_read_at(descriptor, start, pixels, count * bytes, error)
               : read_columns(descriptor, view, start, region, pixels, error));
  if (view->swapped) {
    swap_bytes(pixels, count, bytes);
  }
  return CONE_OK;
}

cone_status cone_io_read_packed_file(const cone_io_image_file *file, int64_t offset, int big_endian,
                                     const cone_region *region, void *pixels, cone_error *error) {
  const int64_t *size = file->grid.size;
  const cone_io_packed_view view = {
      offset + region->first[2] * size[0] * size[1] * cone_pixel_size(file->type), size[0],
      file->type, (big_endian != 0) != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__), &file->allocator};
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
  const cone_status status = cone_io_read_packed(descriptor, &view, region, pixels, error);
  close(descriptor);
  return status;
}

cone_status cone_io_load_part(const cone_io_image_file *file, int64_t offset, int64_t size,
                              uint8_t **bytes, cone_error *error) {
  int descriptor = -1;
  *bytes = NULL;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
  uint8_t *part = cone_hal_allocate(&file->allocator, size, error);
  const cone_status status =
      part ? cone_io_read_at(descriptor, offset, part, size, error) : CONE_OUT_OF_MEMORY;
  close(descriptor);
  if (status == CONE_OK) {
    *bytes = part;
  } else {
    cone_hal_release(&file->allocator, part);
  }
  return status;
}

cone_status cone_io_check_length(int64_t length, int64_t needed, cone_error *error) {
  if (length < needed) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the file is cut off: it has %lld bytes, and its header calls for %lld",
                          (long long)length, (long long)needed);
  }
  return CONE_OK;
}
