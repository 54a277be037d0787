/* File operations that fail with CONE_IO_ERROR and a message that names the file. */
#ifndef RECON_IO_FILES_DISK_H
#define RECON_IO_FILES_DISK_H

#include <stdint.h>
#include <sys/stat.h>

#include "conebeam/stream.h"
#include "recon/io/files/files.h"

CONE_BEGIN_DECLARATIONS

/* Reports errno, as "cannot ACTION PATH: reason". */
cone_status cone_io_system_error(cone_error *error, const char *action, const char *path);

/* Formats a path, and fails if it is too long. */
cone_status cone_io_make_path(char path[CONE_IO_PATH_SIZE], cone_error *error, const char *format,
                              ...) CONE_PRINTF(3, 4);

/* Accepts a folder that is there already. */
cone_status cone_io_make_folder(const char *path, cone_error *error);

/* Makes a file of `size` bytes that starts with `head` and goes on with zeros. */
cone_status cone_io_create_file(const char *path, const void *head, int64_t head_size, int64_t size,
                                cone_error *error);

/* Stores packed `pixels` as `region` of the array that starts `offset` bytes into an existing file
 * and has the given `size`. */
cone_status cone_io_write_box(const char *path, int64_t offset, const int64_t size[3],
                              int64_t pixel_size, const cone_region *region, const void *pixels,
                              cone_error *error);

/* The same for a file that is soon removed, and so need never reach the disk. */
cone_status cone_io_stage_box(const char *path, int64_t offset, const int64_t size[3],
                              int64_t pixel_size, const cone_region *region, const void *pixels,
                              cone_error *error);

/* Has the disk start on the first `size` bytes of a file, or on all if that is 0. Only a hint. */
void cone_io_start_flush(const char *path, int64_t size);

/* The reverse of cone_io_write_box. */
cone_status cone_io_read_box(const char *path, int64_t offset, const int64_t size[3],
                             int64_t pixel_size, const cone_region *region, void *pixels,
                             cone_error *error);

/* The size of a regular file, or -1. */
int64_t cone_io_length_of(const char *path);

/* Whether the last `size` bytes of a file, at most 16, are these. */
int cone_io_file_ends_with(const char *path, const void *bytes, int64_t size);

/* Whether the start of a file holds `words`, in any letter case. */
int cone_io_file_mentions(const char *path, const char *words);

cone_status cone_io_write_file_at(const char *path, int64_t offset, const void *bytes, int64_t size,
                                  cone_error *error);

cone_status cone_io_read_file_at(const char *path, int64_t offset, void *bytes, int64_t size,
                                 cone_error *error);

/* `name` is the part of `path` below the root, and is empty for the root itself. */
typedef cone_status cone_io_tree_visitor(void *user, const char *path, const char *name,
                                         const struct stat *facts, cone_error *error);

/* Visits everything under `path`, hidden or not, and each folder after its content. It follows no
 * link. A root that does not exist is an empty tree. */
cone_status cone_io_walk_tree(const char *path, cone_io_tree_visitor *visit, void *user,
                              cone_error *error);

/* Removes all that a folder holds, but for a file called `spared`, which may be NULL. */
cone_status cone_io_empty_folder(const char *path, const char *spared, cone_error *error);

/* Waits until a folder and all under it are on the disk. */
cone_status cone_io_sync_tree(const char *path, cone_error *error);

/* The disk that the files under a folder take up. */
int64_t cone_io_folder_bytes(const char *path);

CONE_END_DECLARATIONS

#endif
