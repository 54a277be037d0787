#define _GNU_SOURCE

#include "recon/io/files/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hal/base.h"
#include "recon/io/text/text.h"

enum {
  STAT_BLOCK_SIZE = 512,
  SNIFFED_BYTES = 16384,
  SHORTEST_EARLY_WRITE =
      1 << 18 /* shorter runs wait for their neighbours, to reach the disk together */
};

cone_status cone_io_system_error(cone_error *error, const char *action, const char *path) {
  return cone_error_set(error, CONE_IO_ERROR, "cannot %s %s: %s", action, path, strerror(errno));
}

cone_status cone_io_make_path(char path[CONE_IO_PATH_SIZE], cone_error *error, const char *format,
                              ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(path, CONE_IO_PATH_SIZE, format, arguments);
  va_end(arguments);
  if (length < 0 || length >= CONE_IO_PATH_SIZE) {
    return cone_error_set(error, CONE_IO_ERROR, "the path %.200s... is too long", path);
  }
  return CONE_OK;
}

cone_status cone_io_make_folder(const char *path, cone_error *error) {
  if (mkdir(path, 0777) != 0 && errno != EEXIST) {
    return cone_io_system_error(error, "create", path);
  }
  return CONE_OK;
}

/* Returns zero, with errno set, on failure. */
static int put(int file, int64_t offset, const char *bytes, int64_t size) {
  for (int64_t done = 0; done < size;) {
    const ssize_t count = pwrite(file, bytes + done, (size_t)(size - done), offset + done);
    if (count < 0 && errno != EINTR) {
      return 0;
    }
    done += cone_max(count, 0);
  }
  return 1;
}

/* Takes the disk space now, which also makes writing faster. Returns zero, with errno set, if there
 * is too little. */
static int reserve(int file, int64_t size) {
  return fallocate(file, 0, 0, size) == 0 || (errno != ENOSPC && errno != EDQUOT);
}

/* A network file system may report a full disk only when the file is closed. */
static cone_status close_written(int file, int written, const char *path, cone_error *error) {
  const cone_status status = written ? CONE_OK : cone_io_system_error(error, "write", path);
  if (close(file) != 0 && status == CONE_OK) {
    return cone_io_system_error(error, "write", path);
  }
  return status;
}

cone_status cone_io_create_file(const char *path, const void *head, int64_t head_size, int64_t size,
                                cone_error *error) {
  const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) {
    return cone_io_system_error(error, "create", path);
  }
  const int written = put(file, 0, head, head_size) && ftruncate(file, size) == 0 &&
                      (size == head_size || reserve(file, size));
  return close_written(file, written, path, error);
}

/* The index, in an array of `size`, at which row b of slice c of `region` begins. */
static int64_t row_start(const int64_t size[3], const cone_region *region, int64_t b, int64_t c) {
  return ((region->first[2] + c) * size[1] + region->first[1] + b) * size[0] + region->first[0];
}

static cone_status put_box(const char *path, int64_t offset, const int64_t size[3],
                           int64_t pixel_size, const cone_region *region, const void *pixels,
                           int is_kept, cone_error *error) {
  /* Opening the file for each piece makes it visible to other machines as soon as it is written. */
  const int file = open(path, O_WRONLY | O_CLOEXEC);
  if (file < 0) {
    return cone_io_system_error(error, "write", path);
  }
  const int64_t run_rows = region->size[0] == size[0] ? region->size[1] : 1;
  const int64_t run_bytes = run_rows * region->size[0] * pixel_size;
  const char *next = pixels;
  int written = 1;
  for (int64_t c = 0; c < region->size[2] && written; c++) {
    for (int64_t b = 0; b < region->size[1] && written; b += run_rows, next += run_bytes) {
      const int64_t at = offset + row_start(size, region, b, c) * pixel_size;
      written = put(file, at, next, run_bytes);
      if (written && is_kept && run_bytes >= SHORTEST_EARLY_WRITE) {
        /* Only a hint: the disk starts now, alongside the computing, and not at the final sync. */
        (void)sync_file_range(file, at, run_bytes, SYNC_FILE_RANGE_WRITE);
      }
    }
  }
  return close_written(file, written, path, error);
}

cone_status cone_io_write_box(const char *path, int64_t offset, const int64_t size[3],
                              int64_t pixel_size, const cone_region *region, const void *pixels,
                              cone_error *error) {
  return put_box(path, offset, size, pixel_size, region, pixels, 1, error);
}

cone_status cone_io_stage_box(const char *path, int64_t offset, const int64_t size[3],
                              int64_t pixel_size, const cone_region *region, const void *pixels,
                              cone_error *error) {
  return put_box(path, offset, size, pixel_size, region, pixels, 0, error);
}

void cone_io_start_flush(const char *path, int64_t size) {
  const int file = open(path, O_WRONLY | O_CLOEXEC);
  if (file >= 0) {
    (void)sync_file_range(file, 0, size, SYNC_FILE_RANGE_WRITE);
    close(file);
  }
}

cone_status cone_io_write_file_at(const char *path, int64_t offset, const void *bytes, int64_t size,
                                  cone_error *error) {
  const cone_region row = {.size = {size, 1, 1}};
  return cone_io_write_box(path, offset, row.size, 1, &row, bytes, error);
}

cone_status cone_io_read_box(const char *path, int64_t offset, const int64_t size[3],
                             int64_t pixel_size, const cone_region *region, void *pixels,
                             cone_error *error) {
  int file;
  CONE_TRY(cone_io_blame(path, cone_io_open_file(path, &file, NULL, error), error));
  const int64_t run_rows = region->size[0] == size[0] ? region->size[1] : 1;
  const int64_t run_bytes = run_rows * region->size[0] * pixel_size;
  char *next = pixels;
  cone_status status = CONE_OK;
  for (int64_t c = 0; c < region->size[2] && status == CONE_OK; c++) {
    for (int64_t b = 0; b < region->size[1] && status == CONE_OK; b += run_rows) {
      const int64_t at = offset + row_start(size, region, b, c) * pixel_size;
      status = cone_io_read_at(file, at, next, run_bytes, error);
      next += run_bytes;
    }
  }
  close(file);
  return cone_io_blame(path, status, error);
}

cone_status cone_io_read_file_at(const char *path, int64_t offset, void *bytes, int64_t size,
                                 cone_error *error) {
  const cone_region row = {.size = {size, 1, 1}};
  return cone_io_read_box(path, offset, row.size, 1, &row, bytes, error);
}

int64_t cone_io_length_of(const char *path) {
  struct stat file;
  return stat(path, &file) == 0 && S_ISREG(file.st_mode) ? file.st_size : -1;
}

int cone_io_file_ends_with(const char *path, const void *bytes, int64_t size) {
  char found[16];
  const int64_t start = cone_io_length_of(path) - size;
  return start >= 0 && cone_io_read_file_at(path, start, found, size, NULL) == CONE_OK &&
         memcmp(found, bytes, size) == 0;
}

int cone_io_file_mentions(const char *path, const char *words) {
  int descriptor = -1;
  int64_t size = 0;
  if (cone_io_open_file(path, &descriptor, &size, NULL) != CONE_OK) {
    return 0;
  }
  char start[SNIFFED_BYTES];
  size = cone_min(size, SNIFFED_BYTES);
  const cone_status status = cone_io_read_at(descriptor, 0, start, size, NULL);
  (void)close(descriptor);
  return status == CONE_OK && cone_io_span_contains((cone_io_span){start, (int)size}, words);
}

cone_status cone_io_walk_tree(const char *path, cone_io_tree_visitor *visit, void *user,
                              cone_error *error) {
  char *roots[] = {(char *)path, NULL};
  FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
  if (!tree) {
    return cone_io_system_error(error, "read", path);
  }
  cone_status status = CONE_OK;
  for (const FTSENT *entry; status == CONE_OK && (entry = fts_read(tree));) {
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR) {
      errno = entry->fts_errno;
      status = errno == ENOENT ? CONE_OK : cone_io_system_error(error, "read", entry->fts_path);
    } else if (entry->fts_info != FTS_D) {
      const char *name = entry->fts_path + strlen(path) + (entry->fts_level > 0);
      status = visit(user, entry->fts_path, name, entry->fts_statp, error);
    }
  }
  fts_close(tree);
  return status;
}

static cone_status remove_entry(void *spared, const char *path, const char *name,
                                const struct stat *facts, cone_error *error) {
  (void)facts;
  return !*name || (spared && strcmp(name, spared) == 0) || remove(path) == 0
             ? CONE_OK
             : cone_io_system_error(error, "remove", path);
}

cone_status cone_io_empty_folder(const char *path, const char *spared, cone_error *error) {
  return cone_io_walk_tree(path, remove_entry, (void *)spared, error);
}

static cone_status sync_entry(void *user, const char *path, const char *name,
                              const struct stat *facts, cone_error *error) {
  (void)user, (void)name;
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return cone_io_system_error(error, "write", path);
  }
  /* Not every file system can sync a folder. */
  const int is_synced = fsync(file) == 0 || (S_ISDIR(facts->st_mode) && errno == EINVAL);
  return close_written(file, is_synced, path, error);
}

cone_status cone_io_sync_tree(const char *path, cone_error *error) {
  return cone_io_walk_tree(path, sync_entry, NULL, error);
}

static cone_status add_bytes(void *bytes, const char *path, const char *name,
                             const struct stat *facts, cone_error *error) {
  (void)path, (void)name, (void)error;
  *(int64_t *)bytes += S_ISREG(facts->st_mode) ? facts->st_blocks * STAT_BLOCK_SIZE : 0;
  return CONE_OK;
}

int64_t cone_io_folder_bytes(const char *path) {
  int64_t bytes = 0;
  (void)cone_io_walk_tree(path, add_bytes, &bytes, NULL);
  return bytes;
}
