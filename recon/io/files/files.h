/* Files as bytes: reading exactly, and replacing safely. Thread-safe. */
#ifndef RECON_IO_FILES_FILES_H
#define RECON_IO_FILES_FILES_H

#include <stdint.h>

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Sets CONE_OUT_OF_MEMORY, and returns it. */
static inline cone_status cone_io_out_of_memory(cone_error *error) {
  (void)cone_error_set(error, CONE_OUT_OF_MEMORY, "out of memory");
  return CONE_OUT_OF_MEMORY;
}

/* Unless `status` is CONE_OK, puts "name: " in front of the message. Returns `status`. */
static inline cone_status cone_io_blame(const char *name, cone_status status, cone_error *error) {
  if (status != CONE_OK && error) {
    (void)cone_error_set(error, status, "%s: %s", name, error->message);
  }
  return status;
}

/* Opens a regular file for reading, and gives its length unless `size` is NULL. The errors of this
 * and the next two do not name the file. */
cone_status cone_io_open_file(const char *path, int *descriptor, int64_t *size, cone_error *error);

cone_status cone_io_file_size(const char *path, int64_t *size, cone_error *error);

/* Reads all `size` bytes, or fails. */
cone_status cone_io_read_at(int descriptor, int64_t offset, void *bytes, int64_t size,
                            cone_error *error);

/* What follows the last slash. */
const char *cone_io_base_name(const char *path);

/* Fails unless a file could be created under this name. */
cone_status cone_io_check_writable(const char *path, cone_error *error);

/* Whether both names lead to one existing file. */
int cone_io_same_file(const char *left, const char *right);

/* Has `write` make a hidden file beside `path`, with the same extension, and renames it to `path`
 * once it is on the disk. After a failure, which names `path`, an older file is intact. */
typedef cone_status (*cone_io_file_writer)(const char *path, const void *user, cone_error *error);
cone_status cone_io_replace_file(const char *path, cone_io_file_writer write, const void *user,
                                 cone_error *error);

CONE_END_DECLARATIONS

#endif
