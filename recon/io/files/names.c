#include "recon/io/files/names.h"

#include "recon/io/files/files.h"
#include "recon/io/text/text.h"

#define FLAT_WORDS                                                                                 \
  " flat flats flatfield flatfields ff white whites whitefield bright brightfield gain ob "        \
  "openbeam open air blank empty flood ref refhst io "
#define DARK_WORDS " dark darks darkfield darkfields darkend darkcurrent dc df di offset black "
#define DEFECT_WORDS " defects badpixels pixmask mask "
#define PREVIEW_WORDS " preview thumb thumbnail thumbnails "

/* Words that say when or how flats were taken, and not of what. */
#define QUALIFIERS                                                                                 \
  " before after pre post start end first last initial final field fields beam current image "     \
  "images img frame frames scan run avg average mean median tif tiff png mha mhd nrrd nii gz "     \
  "jpg jpeg bmp dcm dicom ima vtk hnc raw bin dat h hdf nx nxs nexus data "

static const char *const WORDS[] = {
    [CONE_IO_FLAT] = FLAT_WORDS, [CONE_IO_DARK] = DARK_WORDS, [CONE_IO_DEFECTS] = DEFECT_WORDS};

static cone_io_span name_of(const char *path) {
  return cone_io_span_of(cone_io_base_name(path));
}

static int is_in_sample(cone_io_span word, const char *sample) {
  for (cone_io_span other = {0}; cone_io_next_word(name_of(sample), &other);) {
    int is_same = other.length == word.length;
    for (int k = 0; is_same && k < word.length; ++k) {
      is_same = cone_io_lower(word.start[k]) == cone_io_lower(other.start[k]);
    }
    if (is_same) {
      return 1;
    }
  }
  return 0;
}

static int has_any(const char *path, const char *words, const char *sample) {
  for (cone_io_span word = {0}; cone_io_next_word(name_of(path), &word);) {
    if (cone_io_is_listed(word, words) && !is_in_sample(word, sample)) {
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
  return has_any(path, FLAT_WORDS DARK_WORDS DEFECT_WORDS PREVIEW_WORDS, sample);
}

int cone_io_names_only_flats(const char *path, const char *sample) {
  for (cone_io_span word = {0}; cone_io_next_word(name_of(path), &word);) {
    if (!cone_io_is_listed(word, FLAT_WORDS DARK_WORDS QUALIFIERS) && !is_in_sample(word, sample)) {
      return 0;
    }
  }
  return 1;
}

int cone_io_names_only_flats_or_darks(const char *path) {
  return has_any(path, FLAT_WORDS DARK_WORDS, "") && cone_io_names_only_flats(path, "");
}
