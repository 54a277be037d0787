#define _GNU_SOURCE
#include "recon/io/files/file_list.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "hal/base.h"
#include "recon/io/files/file_order.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/image_file.h"

#define MAX_FILES 1000000 /* in one folder */

int cone_io_has_extension(const char *path, const char *extension) {
  const size_t length = strlen(path), tail = strlen(extension);
  return length >= tail && strcasecmp(path + length - tail, extension) == 0;
}

cone_status cone_io_file_list_add(cone_io_file_list *list, const char *path, cone_error *error) {
  /* The array doubles whenever the count reaches a power of two. */
  if ((list->count & (list->count - 1)) == 0) {
    char **paths = realloc(list->paths, cone_max(2 * list->count, 1) * sizeof *paths);
    if (!paths) {
      return cone_io_out_of_memory(error);
    }
    list->paths = paths;
  }
  if (!(list->paths[list->count] = strdup(path))) {
    return cone_io_out_of_memory(error);
  }
  ++list->count;
  return CONE_OK;
}

void cone_io_file_list_free(cone_io_file_list *list) {
  for (int64_t index = 0; index < list->count; ++index) {
    free(list->paths[index]);
  }
  free(list->paths);
  *list = (cone_io_file_list){0};
}

static int is_folder(DIR *folder, const struct dirent *entry) {
  struct stat facts;
  if (entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK) {
    return entry->d_type == DT_DIR;
  }
  return fstatat(dirfd(folder), entry->d_name, &facts, 0) == 0 && S_ISDIR(facts.st_mode);
}

static int is_wanted(const char *name, cone_io_entry_kind kind) {
  return kind == CONE_IO_FILES || kind == CONE_IO_FOLDERS ||
         (cone_io_image_format_of(name) &&
          (kind == CONE_IO_ALL_IMAGES || !cone_io_is_secondary(name)));
}

static cone_status cannot_list(const char *folder, cone_error *error) {
  return cone_error_set(error, CONE_IO_ERROR, "%s: cannot list this folder: %s", folder,
                        strerror(errno));
}

static cone_status add_entries(DIR *entries, const char *folder, cone_io_entry_kind kind,
                               cone_io_file_list *list, cone_error *error) {
  const char *separator = cone_io_has_extension(folder, "/") ? "" : "/";
  for (;;) {
    errno = 0;
    const struct dirent *entry = readdir(entries);
    if (!entry) {
      return errno ? cannot_list(folder, error) : CONE_OK;
    }
    if (entry->d_name[0] == '.' || is_folder(entries, entry) != (kind == CONE_IO_FOLDERS) ||
        !is_wanted(entry->d_name, kind)) {
      continue;
    }
    if (list->count == MAX_FILES) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: holds more than the limit of %d files", folder, MAX_FILES);
    }
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", folder, separator, entry->d_name) < 0) {
      return cone_io_out_of_memory(error);
    }
    const cone_status status = cone_io_file_list_add(list, path, error);
    free(path);
    CONE_TRY(status);
  }
}

static int compare_paths(const void *left, const void *right) {
  return cone_io_compare_names(*(char *const *)left, *(char *const *)right, 0);
}

cone_status cone_io_list(const char *folder, cone_io_entry_kind kind, int depth,
                         cone_io_file_list *list, cone_error *error) {
  DIR *entries = opendir(folder);
  if (!entries) {
    return cannot_list(folder, error);
  }
  const int64_t first = list->count;
  cone_status status = add_entries(entries, folder, kind, list, error);
  closedir(entries);
  if (status == CONE_OK && list->count > first) {
    qsort(list->paths + first, list->count - first, sizeof *list->paths, compare_paths);
  }
  cone_io_file_list subfolders = {0};
  if (status == CONE_OK && depth > 0) {
    status = cone_io_list(folder, CONE_IO_FOLDERS, 0, &subfolders, error);
  }
  for (int64_t k = 0; status == CONE_OK && k < subfolders.count; ++k) {
    status = cone_io_list(subfolders.paths[k], kind, depth - 1, list, error);
  }
  cone_io_file_list_free(&subfolders);
  return status;
}

cone_status cone_io_list_images(const char *folder, int depth, cone_io_file_list *list,
                                cone_error *error) {
  const int64_t before = list->count;
  CONE_TRY(cone_io_list(folder, CONE_IO_IMAGES, depth, list, error));
  return list->count > before ? CONE_OK
                              : cone_io_list(folder, CONE_IO_ALL_IMAGES, depth, list, error);
}

static int compare_by_series(const void *left, const void *right) {
  const char *one = *(char *const *)left, *other = *(char *const *)right;
  const int order = cone_io_compare_names(one, other, CONE_IO_IGNORE_CASE | CONE_IO_IGNORE_NUMBERS);
  return order ? order : cone_io_compare_names(one, other, CONE_IO_IGNORE_CASE);
}

void cone_io_group_series(cone_io_file_list *list) {
  if (list->count > 1) {
    qsort(list->paths, list->count, sizeof *list->paths, compare_by_series);
  }
}

int64_t cone_io_series_length(const cone_io_file_list *list, int64_t first) {
  int64_t end = first + 1;
  while (end < list->count && cone_io_same_series(list->paths[first], list->paths[end])) {
    ++end;
  }
  return end - first;
}
