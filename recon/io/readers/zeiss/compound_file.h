/* Microsoft's compound file (OLE 2), a small file system in a file. Once open, it is thread-safe.
 */
#ifndef RECON_IO_READERS_ZEISS_COMPOUND_FILE_H
#define RECON_IO_READERS_ZEISS_COMPOUND_FILE_H

#include <stdint.h>

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_io_compound cone_io_compound;

typedef struct cone_io_stream {
  uint32_t start; /* its first sector */
  int64_t size;
} cone_io_stream;

/* Reads the tables. Errors here and below do not name the file. Close it after a failure too. */
cone_status cone_io_compound_open(const char *path, cone_io_compound **file, cone_error *error);

/* Accepts NULL. */
void cone_io_compound_close(cone_io_compound *file);

/* The stream with a name such as "ImageInfo/Angles", in any letter case. Its size is 0 if there is
 * none. */
cone_io_stream cone_io_compound_find(const cone_io_compound *file, const char *name);

/* Reads `size` bytes from `offset` of a stream, or fails. */
cone_status cone_io_compound_read(const cone_io_compound *file, cone_io_stream stream,
                                  int64_t offset, void *bytes, int64_t size, cone_error *error);

CONE_END_DECLARATIONS

#endif
