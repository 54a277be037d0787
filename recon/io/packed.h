/* Pixels that lie packed in a file, row after row, as several formats keep them. Thread-safe. */
#ifndef RECON_IO_PACKED_H
#define RECON_IO_PACKED_H

#include <stdint.h>

#include "conebeam/image.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* The most memory that a call here takes for itself: one row of the widest detector in double. */
#define CONE_IO_CHUNK_BYTES ((int64_t)CONE_MAX_DETECTOR_SIZE * 8)

typedef struct cone_io_packed_view {
  int64_t offset; /* of its first pixel, in bytes */
  int64_t columns;
  cone_pixel_type type;
  int swapped; /* nonzero if the byte order is not this machine's */
} cone_io_packed_view;

/* Reads the rectangle of `region`, and little else of the file. */
cone_status cone_io_read_packed(int descriptor, const cone_io_packed_view *view,
                                const cone_region *region, void *pixels, cone_error *error);

/* Fails, giving both lengths, if a file of `length` bytes ends before `needed`. */
cone_status cone_io_check_length(int64_t length, int64_t needed, cone_error *error);

/* Opens a file with no name for `size` bytes: in memory if there is plenty, else in $TMPDIR. */
cone_status cone_io_open_scratch(int64_t size, int *descriptor, cone_error *error);

cone_status cone_io_append_scratch(int descriptor, const void *bytes, int64_t size,
                                   cone_error *error);

/* Appends the `size` bytes that the zlib or gzip data at `offset` of `path` hold, and verifies
 * their checksum. */
cone_status cone_io_inflate_to_scratch(const char *path, int64_t offset, int64_t size,
                                       int descriptor, cone_error *error);

CONE_END_DECLARATIONS

#endif
