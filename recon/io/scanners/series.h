/* Telling the views from the other images of a folder. */
#ifndef RECON_IO_SCANNERS_SERIES_H
#define RECON_IO_SCANNERS_SERIES_H

#include <stdint.h>

#include "recon/io/scan/flats.h"
#include "recon/io/scanners/description.h"

CONE_BEGIN_DECLARATIONS

/* What the metadata say about the views' files. A zeroed struct means that they give no hint. */
typedef struct cone_io_view_hints {
  const char *subfolder; /* where they are, if it exists */
  const char *prefix;    /* of their names, which go on with a number; a renamed scan has another */
  int64_t first_number;  /* the most that the first one's number can be, if `numbered` */
  int numbered;
} cone_io_view_hints;

/* Fills description->views, unless it is filled: with the files that the user's pattern picks, or
 * else the folder's main series of images. A gap in their numbers is an error that names the
 * missing file. */
cone_status cone_io_description_find_views(cone_io_description *description,
                                           const cone_io_view_hints *hints, cone_error *error);

/* Fails, naming a file, unless the views' files are description->planned or one more. That one is
 * dropped if the others, at description->angle_step, make a full turn. */
cone_status cone_io_description_count_views(cone_io_description *description, cone_error *error);

/* The one of these folders that could hold views, or NULL if there is none or more than one. */
const char *cone_io_only_view_folder(const cone_io_file_list *folders);

/* Whether the folder has images that could be views, or one subfolder with such. */
int cone_io_may_hold_views(const char *folder);

CONE_END_DECLARATIONS

#endif
