#define _GNU_SOURCE

#include "recon/io/files/names.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/text/text.h"

static const char *const FLAT_WORDS[] = {
    "flat",       "flats",  "flatfield",   "flatfields", "ff", "white",    "whites",
    "whitefield", "bright", "brightfield", "gain",       "ob", "openbeam", "air",
    "blank",      "ref",    "refhst",      "io",         NULL};
static const char *const DARK_WORDS[] = {"dark", "darks", "darkfield", "darkfields", "darkend",
                                         "df",   "di",    "offset",    NULL};
static const char *const DEFECT_WORDS[] = {"defects", "badpixels", "pixmask", "mask", NULL};
static const char *const PREVIEW_WORDS[] = {"preview", "thumb", "thumbnail", "thumbnails", NULL};

static const char *const *const WORDS[] = {
    [CONE_IO_FLAT] = FLAT_WORDS, [CONE_IO_DARK] = DARK_WORDS, [CONE_IO_DEFECTS] = DEFECT_WORDS};

static int is_lower(char c) {
  return c >= 'a' && c <= 'z';
}

static int is_letter(char c) {
  return is_lower(cone_io_lower(c));
}

/* Words end at anything but a letter, and where "camelCase" changes case. */
static int is_boundary(const char *name, const char *at) {
  return at == name || !is_letter(at[-1]) || !is_letter(*at) ||
         (is_lower(at[-1]) && !is_lower(*at));
}

static int has_word(const char *name, const char *word) {
  for (const char *at = name; *at; ++at) {
    if (cone_io_lower(*at) == *word && is_boundary(name, at) && cone_io_starts_with(at, word) &&
        is_boundary(name, at + strlen(word))) {
      return 1;
    }
  }
  return 0;
}

static int has_any(const char *path, const char *const *words, const char *sample) {
  for (; *words; ++words) {
    if (has_word(cone_io_base_name(path), *words) && !has_word(cone_io_base_name(sample), *words)) {
      return 1;
    }
  }
  return 0;
}

int cone_io_names_reference(const char *path, cone_io_flat_kind kind, const char *sample) {
  /* "dark_ref" is a dark. */
  return has_any(path, WORDS[kind], sample) && !has_any(path, PREVIEW_WORDS, sample) &&
         (kind != CONE_IO_FLAT || !has_any(path, DARK_WORDS, sample));
}

int cone_io_names_no_view(const char *path, const char *sample) {
  return has_any(path, FLAT_WORDS, sample) || has_any(path, DARK_WORDS, sample) ||
         has_any(path, DEFECT_WORDS, sample) || has_any(path, PREVIEW_WORDS, sample);
}

/* A number, with its sign and its fraction, counts as one "0". */
static int next_in_series(const char **name) {
  const size_t length = strspn(*name, "0123456789.+-");
  if (strcspn(*name, "0123456789") < length) {
    *name += length;
    return '0';
  }
  return **name ? (unsigned char)cone_io_lower(*(*name)++) : 0;
}

int cone_io_compare_series(const char *left, const char *right) {
  left = cone_io_base_name(left);
  right = cone_io_base_name(right);
  for (;;) {
    const int one = next_in_series(&left);
    const int other = next_in_series(&right);
    if (one != other || !one) {
      return one - other;
    }
  }
}

cone_status cone_io_list_images(const char *folder, cone_io_file_list *list, cone_error *error) {
  cone_io_file_list files;
  cone_status status = cone_io_list_folder(folder, &files, error);
  for (int64_t k = 0; status == CONE_OK && k < files.count; ++k) {
    if (cone_io_image_format_of(files.paths[k])) {
      status = cone_io_file_list_add(list, files.paths[k], error);
    }
  }
  cone_io_file_list_free(&files);
  return status;
}

cone_status cone_io_list_images_below(const char *folder, int depth, cone_io_file_list *list,
                                      cone_error *error) {
  CONE_TRY(cone_io_list_images(folder, list, error));
  cone_io_file_list subfolders = {0};
  cone_status status = depth > 0 ? cone_io_list_subfolders(folder, &subfolders, error) : CONE_OK;
  for (int64_t k = 0; status == CONE_OK && k < subfolders.count; ++k) {
    status = cone_io_list_images_below(subfolders.paths[k], depth - 1, list, error);
  }
  cone_io_file_list_free(&subfolders);
  return status;
}

static cone_status list_matches(const char *pattern, cone_io_file_list *list, cone_error *error) {
  glob_t matches = {0};
  cone_status status =
      glob(pattern, 0, NULL, &matches) == GLOB_NOSPACE ? cone_io_out_of_memory(error) : CONE_OK;
  for (size_t k = 0; status == CONE_OK && k < matches.gl_pathc; ++k) {
    if (cone_io_image_format_of(matches.gl_pathv[k])) {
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
    CONE_TRY(cone_io_list_images(name, list, error));
  } else {
    CONE_TRY(cone_io_file_list_add(list, name, error));
  }
  return list->count > before
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: there is no such image", name);
}
