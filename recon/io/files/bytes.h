/* Binary files in memory: loading one, and taking little-endian fields from it within bounds. */
#ifndef RECON_IO_FILES_BYTES_H
#define RECON_IO_FILES_BYTES_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Sets *bytes to the whole file and a final NUL, from `allocator` (malloc if it is NULL), or to
 * NULL on failure. A file over `limit` bytes is refused. Errors do not name the file. */
cone_status cone_io_load_file(const char *path, int64_t limit, const cone_allocator *allocator,
                              uint8_t **bytes, int64_t *size, cone_error *error);

typedef struct cone_io_cursor {
  const uint8_t *bytes;
  int64_t size, offset;
  int overrun; /* set once a field did not fit; that and later ones read as NULL or 0 */
} cone_io_cursor;

const uint8_t *cone_io_take_bytes(cone_io_cursor *cursor, int64_t count);

/* `width` is at most 8 bytes. */
uint64_t cone_io_take_unsigned(cone_io_cursor *cursor, int width);

int32_t cone_io_take_int32(cone_io_cursor *cursor);
double cone_io_take_double(cone_io_cursor *cursor);

CONE_END_DECLARATIONS

#endif
