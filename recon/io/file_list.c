#define _GNU_SOURCE
#include "recon/io/file_list.h"

#include <dirent.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "hal/base.h"
#include "recon/io/files.h"
#include "recon/io/image_file.h"

#define DIGITS "0123456789"
#define MAX_GROUPS 10 /* of a pattern, the whole match included */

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

static cone_status add_entries(DIR *entries, const char *folder, cone_io_file_list *list,
                               cone_error *error) {
  const char *separator = cone_io_has_extension(folder, "/") ? "" : "/";
  for (;;) {
    errno = 0;
    const struct dirent *entry = readdir(entries);
    if (!entry) {
      return errno ? cannot_list(folder, error) : CONE_OK;
    }
    if (entry->d_name[0] == '.' || is_folder(entries, entry)) {
      continue;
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

cone_status cone_io_list_folder(const char *folder, cone_io_file_list *list, cone_error *error) {
  *list = (cone_io_file_list){0};
  DIR *entries = opendir(folder);
  if (!entries) {
    return cannot_list(folder, error);
  }
  const cone_status status = add_entries(entries, folder, list, error);
  closedir(entries);
  if (status != CONE_OK) {
    cone_io_file_list_free(list);
  } else if (list->count > 1) {
    qsort(list->paths, list->count, sizeof *list->paths, compare_paths);
  }
  return status;
}

static cone_status compile(const cone_io_file_pattern *pattern, regex_t *regex, cone_error *error) {
  const int code = regcomp(regex, pattern->regexp, REG_EXTENDED);
  if (code != 0) {
    char cause[128];
    (void)regerror(code, regex, cause, sizeof cause);
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' is not a regular expression: %s",
                          pattern->regexp, cause);
  }
  if (pattern->submatch < 0 || pattern->submatch > cone_min(regex->re_nsub, MAX_GROUPS - 1)) {
    regfree(regex);
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "'%s' has no submatch %lld",
                          pattern->regexp, (long long)pattern->submatch);
  }
  return CONE_OK;
}

cone_status cone_io_check_pattern(const cone_io_file_pattern *pattern, cone_error *error) {
  regex_t regex;
  CONE_TRY(compile(pattern, &regex, error));
  regfree(&regex);
  return CONE_OK;
}

typedef struct match {
  const char *path;
  const char *key; /* the matched text, within the path */
  int64_t key_length;
  double number; /* that the key begins with, or infinity */
} match;

static int compare_keys(const void *left, const void *right) {
  const match *a = left, *b = right;
  int order = memcmp(a->key, b->key, cone_min(a->key_length, b->key_length));
  order = order ? order : (a->key_length > b->key_length) - (a->key_length < b->key_length);
  return order ? order : compare_paths(&a->path, &b->path);
}

static int compare_numbers(const void *left, const void *right) {
  const match *a = left, *b = right;
  const int order = (a->number > b->number) - (a->number < b->number);
  return order ? order : compare_paths(&a->path, &b->path);
}

static void warn(const cone_logger *logger, const cone_error *warning) {
  if (logger && logger->write) {
    logger->write(logger->user, CONE_LOG_WARNING, warning->message);
  }
}

static cone_status sort_by_number(match *matches, int64_t count, const cone_logger *logger,
                                  cone_error *error) {
  const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) {
    return cone_io_out_of_memory(error);
  }
  cone_error warning = {0};
  for (int64_t index = count - 1; index >= 0; --index) {
    match *item = &matches[index];
    char key[NAME_MAX + 1], *end = NULL;
    (void)snprintf(key, sizeof key, "%.*s", (int)item->key_length, item->key);
    item->number = strtod_l(key, &end, plain);
    if (end == key || !isfinite(item->number)) {
      item->number = INFINITY;
      (void)cone_error_set(&warning, CONE_INVALID_ARGUMENT,
                           "the match '%s' is not a number; such files go last, in natural order",
                           key);
    }
  }
  freelocale(plain);
  if (warning.status != CONE_OK) {
    warn(logger, &warning);
  }
  qsort(matches, count, sizeof *matches, compare_numbers);
  return CONE_OK;
}

/* Fills `matches` from `all`, in the same order, and returns their number. */
static int64_t select_images(const cone_io_file_list *all, const regex_t *regex, int64_t submatch,
                             const cone_logger *logger, match *matches) {
  int64_t count = 0, dropped = 0;
  const char *example = NULL;
  for (int64_t index = 0; index < all->count; ++index) {
    const char *path = all->paths[index], *name = cone_io_base_name(path);
    regmatch_t groups[MAX_GROUPS];
    if (regexec(regex, name, MAX_GROUPS, groups, 0) != 0) {
      continue;
    }
    const cone_io_image_format *format = cone_io_image_format_of(name);
    if (format && format->is_padding && format->is_padding(path)) {
      continue;
    }
    if (format) {
      const regmatch_t key = groups[submatch];
      matches[count++] = (match){path, name + cone_max(key.rm_so, 0), key.rm_eo - key.rm_so, 0};
    } else if (dropped++ == 0) {
      example = path;
    }
  }
  if (dropped > 0) {
    cone_error warning;
    (void)cone_error_set(&warning, CONE_UNSUPPORTED,
                         "left out %lld matching file%s of no known image format, such as %s",
                         (long long)dropped, dropped == 1 ? "" : "s", example);
    warn(logger, &warning);
  }
  return count;
}

static cone_status order_images(const cone_io_file_list *all, const regex_t *regex,
                                const cone_io_file_pattern *pattern, const cone_logger *logger,
                                cone_io_file_list *list, cone_error *error) {
  match *matches = calloc(all->count + 1, sizeof *matches);
  if (!matches) {
    return cone_io_out_of_memory(error);
  }
  const int64_t count = select_images(all, regex, pattern->submatch, logger, matches);
  cone_status status = CONE_OK;
  if (pattern->numeric) {
    status = sort_by_number(matches, count, logger, error);
  } else if (pattern->by_match) {
    qsort(matches, count, sizeof *matches, compare_keys);
  }
  for (int64_t index = 0; status == CONE_OK && index < count; ++index) {
    status = cone_io_file_list_add(list, matches[index].path, error);
  }
  free(matches);
  return status;
}

cone_status cone_io_find_images(const char *folder, const cone_io_file_pattern *pattern,
                                const cone_logger *logger, cone_io_file_list *list,
                                cone_error *error) {
  *list = (cone_io_file_list){0};
  regex_t regex;
  CONE_TRY(compile(pattern, &regex, error));
  cone_io_file_list all;
  cone_status status = cone_io_list_folder(folder, &all, error);
  if (status == CONE_OK) {
    status = order_images(&all, &regex, pattern, logger, list, error);
  }
  if (status != CONE_OK) {
    cone_io_file_list_free(list);
  }
  cone_io_file_list_free(&all);
  regfree(&regex);
  return status;
}
