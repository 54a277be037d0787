#include "recon/io/files/names.h"

#include <string.h>

#include "recon/io/files/files.h"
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

int cone_io_names_flats(const char *path, cone_io_flat_kind kind, const char *sample) {
  /* "dark_ref" is a dark. */
  return has_any(path, WORDS[kind], sample) && !has_any(path, PREVIEW_WORDS, sample) &&
         (kind != CONE_IO_FLAT || !has_any(path, DARK_WORDS, sample));
}

int cone_io_names_no_view(const char *path, const char *sample) {
  return has_any(path, FLAT_WORDS, sample) || has_any(path, DARK_WORDS, sample) ||
         has_any(path, DEFECT_WORDS, sample) || has_any(path, PREVIEW_WORDS, sample);
}
