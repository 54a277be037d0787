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
#include "recon/io/files/files.h"

#define DIGITS "0123456789"
#define MAX_FILES 1000000 /* in one folder */

static int is_digit(char character) {
  return character >= '0' && character <= '9';
}

int cone_io_natural_compare(const char *left, const char *right) {
  const char *a = left, *b = right;
  while (*a && *b) {
    if (is_digit(*a) && is_digit(*b)) {
      a += strspn(a, "0");
      b += strspn(b, "0");
      const size_t a_digits = strspn(a, DIGITS), b_digits = strspn(b, DIGITS);
      if (a_digits != b_digits) {
        return a_digits < b_digits ? -1 : 1;
      }
      const int order = memcmp(a, b, a_digits);
      if (order != 0) {
        return order;
      }
      a += a_digits;
      b += b_digits;
    } else if (*a == *b) {
      ++a;
      ++b;
    } else {
      break;
    }
  }
  return *a != *b ? (unsigned char)*a - (unsigned char)*b : strcmp(left, right);
}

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

static cone_status cannot_list(const char *folder, cone_error *error) {
  return cone_error_set(error, CONE_IO_ERROR, "%s: cannot list this folder: %s", folder,
                        strerror(errno));
}

static cone_status add_entries(DIR *entries, const char *folder, int folders,
                               cone_io_file_list *list, cone_error *error) {
  const char *separator = cone_io_has_extension(folder, "/") ? "" : "/";
  for (;;) {
    errno = 0;
    const struct dirent *entry = readdir(entries);
    if (!entry) {
      return errno ? cannot_list(folder, error) : CONE_OK;
    }
    if (entry->d_name[0] == '.' || is_folder(entries, entry) != folders) {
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
  return cone_io_natural_compare(cone_io_base_name(*(char *const *)left),
                                 cone_io_base_name(*(char *const *)right));
}

static cone_status list_entries(const char *folder, int folders, cone_io_file_list *list,
                                cone_error *error) {
  *list = (cone_io_file_list){0};
  DIR *entries = opendir(folder);
  if (!entries) {
    return cannot_list(folder, error);
  }
  const cone_status status = add_entries(entries, folder, folders, list, error);
  closedir(entries);
  if (status != CONE_OK) {
    cone_io_file_list_free(list);
  } else if (list->count > 1) {
    qsort(list->paths, list->count, sizeof *list->paths, compare_paths);
  }
  return status;
}

cone_status cone_io_list_folder(const char *folder, cone_io_file_list *list, cone_error *error) {
  return list_entries(folder, 0, list, error);
}

cone_status cone_io_list_subfolders(const char *folder, cone_io_file_list *list,
                                    cone_error *error) {
  return list_entries(folder, 1, list, error);
}
