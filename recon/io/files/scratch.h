/* Nameless files that hold the pixels of a compressed image, unpacked. Thread-safe. */
#ifndef RECON_IO_FILES_SCRATCH_H
#define RECON_IO_FILES_SCRATCH_H

#include <stdint.h>

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Opens a file with no name for `size` bytes. It is in memory if the caller counts it against the
 * memory budget, and otherwise in $TMPDIR. */
cone_status cone_io_open_scratch(int64_t size, int is_budgeted, int *descriptor, cone_error *error);

cone_status cone_io_put_scratch(int descriptor, int64_t offset, const void *bytes, int64_t size,
                                cone_error *error);

cone_status cone_io_append_scratch(int descriptor, const void *bytes, int64_t size,
                                   cone_error *error);

/* A descriptor for data that are only to be verified. */
#define CONE_IO_NO_SCRATCH (-1)

/* Appends the `size` bytes that the zlib or gzip data at `offset` of `path` hold, and verifies
 * their checksum. */
cone_status cone_io_inflate_to_scratch(const char *path, int64_t offset, int64_t size,
                                       int descriptor, cone_error *error);

CONE_END_DECLARATIONS

#endif
