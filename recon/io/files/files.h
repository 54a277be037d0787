/* Files as bytes: reading exactly, and replacing safely. Thread-safe. */
#ifndef RECON_IO_FILES_FILES_H
#define RECON_IO_FILES_FILES_H

#include <stdint.h>

#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

#define CONE_IO_PATH_SIZE 4096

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

/* The folder that holds `path`, as a name that ends in a dot. */
void cone_io_folder_of(const char *path, char folder[CONE_IO_PATH_SIZE]);

/* The name that `path` stands for if it is a symbolic link, or else itself. It need not exist. */
cone_status cone_io_follow_links(const char *path, char target[CONE_IO_PATH_SIZE],
                                 cone_error *error);

/* The one absolute name of the place that `path` leads to. It need not exist. */
cone_status cone_io_resolve(const char *path, char place[CONE_IO_PATH_SIZE], cone_error *error);

/* If `older` exists, gives `newer` its mode and, as far as that is allowed, its owner and group. */
cone_status cone_io_inherit_mode(const char *older, const char *newer, cone_error *error);

/* Waits until the folder that holds `path` is on the disk, which makes a rename last. */
cone_status cone_io_sync_name(const char *path, cone_error *error);

/* The one way in which finished work gets its name: `from` takes the mode of an older `to`, and
 * then its place. An older folder with files ends up at `from` or at `aside`, which is NULL for a
 * file. */
cone_status cone_io_move_into_place(const char *from, const char *to, const char *aside,
                                    cone_error *error);

/* Fails if it can be known now that nothing could be moved to `path`, which is not a link. */
cone_status cone_io_check_movable(const char *path, cone_error *error);

/* Fails unless a file could be created under this name. */
cone_status cone_io_check_writable(const char *path, cone_error *error);

/* Whether both names lead to one existing file. */
int cone_io_same_file(const char *left, const char *right);

/* Has `write` fill conebeam-unfinished.NAME beside `path`, and renames that to `path` once it is on
 * the disk. It follows a link and keeps the mode. After a failure, which names `path`, an older
 * file is intact. What a kill leaves is removed by the next call for the same name. */
typedef cone_status (*cone_io_file_writer)(const char *path, const void *user, cone_error *error);
cone_status cone_io_replace_file(const char *path, cone_io_file_writer write, const void *user,
                                 cone_error *error);

/* The same without waiting for the disk, which may be busy with gigabytes of a volume. The file
 * survives the end of the process, but not always that of the machine. */
cone_status cone_io_replace_file_lazily(const char *path, cone_io_file_writer write,
                                        const void *user, cone_error *error);

CONE_END_DECLARATIONS

#endif
