/* Pixels that lie packed in a file, row after row, as several formats keep them. Thread-safe. */
#ifndef RECON_IO_READERS_PACKED_H
#define RECON_IO_READERS_PACKED_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/status.h"
#include "recon/io/readers/image_file.h"

CONE_BEGIN_DECLARATIONS

/* The most memory that a call here takes for itself: one row of the widest detector in double. */
#define CONE_IO_CHUNK_BYTES ((int64_t)CONE_MAX_DETECTOR_SIZE * 8)

typedef struct cone_io_packed_view {
  int64_t offset; /* of its first pixel, in bytes */
  int64_t columns;
  cone_pixel_type type;
  int swapped; /* nonzero if the byte order is not this machine's */
  const cone_allocator *allocator;
} cone_io_packed_view;

/* Reads the rectangle of `region`, and little else of the file. */
cone_status cone_io_read_packed(int descriptor, const cone_io_packed_view *view,
                                const cone_region *region, void *pixels, cone_error *error);

/* The same from a file whose views follow one another from `offset` on, in the file's type. */
cone_status cone_io_read_packed_file(const cone_io_image_file *file, int64_t offset, int big_endian,
                                     const cone_region *region, void *pixels, cone_error *error);

/* Sets *bytes to a part of the file, from the file's allocator, or to NULL on failure. */
cone_status cone_io_load_part(const cone_io_image_file *file, int64_t offset, int64_t size,
                              uint8_t **bytes, cone_error *error);

/* Fails, giving both lengths, if a file of `length` bytes ends before `needed`. */
cone_status cone_io_check_length(int64_t length, int64_t needed, cone_error *error);

CONE_END_DECLARATIONS

#endif
