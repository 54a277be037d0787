/* What the names of files and folders say about them. */
#ifndef RECON_IO_FILES_NAMES_H
#define RECON_IO_FILES_NAMES_H

#include "recon/io/files/file_list.h"

CONE_BEGIN_DECLARATIONS

typedef enum cone_io_flat_kind { CONE_IO_FLAT, CONE_IO_DARK, CONE_IO_DEFECTS } cone_io_flat_kind;

/* Whether one of the words in the last part of `path` is usual for that kind of image. Words that
 * are also in `sample`, the name of a view, belong to the sample and do not count. It may be "". */
int cone_io_names_flats(const char *path, cone_io_flat_kind kind, const char *sample);

/* The same for flats, darks, defect maps, previews and thumbnails together. */
int cone_io_names_no_view(const char *path, const char *sample);

/* Whether the name has no word that could be another sample's, as "white_oak" has. */
int cone_io_names_only_flats(const char *path, const char *sample);

/* Whether it is named as flats or darks, and as nothing else. */
int cone_io_names_only_flats_or_darks(const char *path);

CONE_END_DECLARATIONS

#endif
