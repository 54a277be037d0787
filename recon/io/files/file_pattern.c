/* The images that the user picks: by a regular expression, as rtkfdk does, or by wildcards. */
#define _GNU_SOURCE
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hal/base.h"
#include "hal/os/plain_locale.h"
#include "recon/base/log.h"
#include "recon/io/files/file_list.h"
#include "recon/io/files/file_order.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/image_file.h"

#define MAX_GROUPS 10 /* of a pattern, the whole match included */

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

/* By the number, then by the key as bytes, then by the name. An order that does not use one of the
 * first two leaves it zero. */
static int compare_matches(const void *left, const void *right) {
  const match *a = left, *b = right;
  int order = (a->number > b->number) - (a->number < b->number);
  order = order ? order : memcmp(a->key, b->key, cone_min(a->key_length, b->key_length));
  order = order ? order : (a->key_length > b->key_length) - (a->key_length < b->key_length);
  return order ? order : cone_io_compare_names(a->path, b->path, 0);
}

static void turn_keys_into_numbers(match *matches, int64_t count, const cone_logger *logger) {
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  match odd = {0};
  for (match *item = matches; item < matches + count; ++item) {
    char key[NAME_MAX + 1], *end = NULL;
    (void)snprintf(key, sizeof key, "%.*s", (int)item->key_length, item->key);
    item->number = strtod(key, &end);
    if (end == key || !isfinite(item->number)) {
      item->number = INFINITY;
      odd = odd.key ? odd : *item;
    }
    item->key_length = 0;
  }
  cone_hal_leave_plain_locale(locales);
  if (odd.key) {
    cone_warn(logger, "match-not-a-number",
              "the match '%.*s' is not a number; such files go last, in natural order",
              (int)odd.key_length, odd.key);
  }
}

/* Of the files that match, only those of the highest rank are taken. 0 is no image. */
static int rank_of(const char *path, int is_raw) {
  const cone_io_image_format *format = cone_io_image_format_of(path);
  if (!format || format == &cone_io_raw_format) {
    return is_raw ? (format ? 5 : 4) : format != NULL;
  }
  return format->is_secondary ? 2 : 3;
}

static int highest_rank(const cone_io_file_list *all, const regex_t *regex, int is_raw) {
  int highest = 1;
  for (int64_t index = 0; index < all->count; ++index) {
    const int rank = rank_of(all->paths[index], is_raw);
    if (rank > highest && regexec(regex, cone_io_base_name(all->paths[index]), 0, NULL, 0) == 0) {
      highest = rank;
    }
  }
  return highest;
}

/* Whether it is the report or the geometry that a job wrote beside an image. */
static int is_beside_image(const char *name) {
  if (!cone_io_has_extension(name, ".json") && !cone_io_has_extension(name, ".xml")) {
    return 0;
  }
  char image[CONE_IO_PATH_SIZE];
  (void)snprintf(image, sizeof image, "%.*s", (int)(strrchr(name, '.') - name), name);
  return cone_io_image_format_of(image) != NULL;
}

/* Fills `matches` from `all`, in the same order, and returns their number. */
static int64_t select_images(const cone_io_file_list *all, const regex_t *regex,
                             const cone_io_file_pattern *pattern, const cone_logger *logger,
                             match *matches) {
  int64_t count = 0, dropped = 0;
  const char *example = NULL;
  const int wanted = highest_rank(all, regex, pattern->is_raw);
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
    if (rank_of(name, pattern->is_raw) == wanted) {
      const regmatch_t key = groups[pattern->submatch];
      matches[count++] = (match){path, name + cone_max(key.rm_so, 0), key.rm_eo - key.rm_so, 0};
    } else if (!is_beside_image(name) && dropped++ == 0) {
      example = path;
    }
  }
  if (dropped > 0) {
    cone_warn(logger, "files-left-out", "left out %lld matching file%s of %s, such as %s",
              (long long)dropped, dropped == 1 ? "" : "s",
              cone_io_image_format_of(example) ? "another format" : "no known image format",
              example);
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
  const int64_t count = select_images(all, regex, pattern, logger, matches);
  cone_status status = CONE_OK;
  if (pattern->numeric) {
    turn_keys_into_numbers(matches, count, logger);
  }
  if (pattern->numeric || pattern->by_match) {
    qsort(matches, count, sizeof *matches, compare_matches);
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
  cone_io_file_list all = {0};
  cone_status status = cone_io_list(folder, CONE_IO_FILES, 0, &all, error);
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

static cone_status list_matches(const char *pattern, cone_io_file_list *list, cone_error *error) {
  glob_t matches = {0};
  cone_status status =
      glob(pattern, 0, NULL, &matches) == GLOB_NOSPACE ? cone_io_out_of_memory(error) : CONE_OK;
  int wanted = 1;
  for (size_t k = 0; k < matches.gl_pathc; ++k) {
    wanted = (int)cone_max(wanted, rank_of(matches.gl_pathv[k], 0));
  }
  for (size_t k = 0; status == CONE_OK && k < matches.gl_pathc; ++k) {
    if (rank_of(matches.gl_pathv[k], 0) == wanted) {
      status = cone_io_file_list_add(list, matches.gl_pathv[k], error);
    }
  }
  globfree(&matches);
  return status;
}

cone_status cone_io_list_named_images(const char *name, cone_io_file_list *list,
                                      cone_error *error) {
  struct stat facts;
  const int64_t before = list->count;
  if (stat(name, &facts) != 0) {
    CONE_TRY(list_matches(name, list, error));
  } else if (S_ISDIR(facts.st_mode)) {
    CONE_TRY(cone_io_list_images(name, 0, list, error));
  } else {
    CONE_TRY(cone_io_file_list_add(list, name, error));
  }
  return list->count > before
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: there is no such image", name);
}
