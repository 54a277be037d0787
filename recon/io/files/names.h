/* What the names of files and folders say about them. */
#ifndef RECON_IO_FILES_NAMES_H
#define RECON_IO_FILES_NAMES_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/files/file_list.h"
#include "recon/io/scan/flats.h"

CONE_BEGIN_DECLARATIONS

/* Whether one of the words in the last part of `path` is usual for that kind of image. Words that
 * are also in `sample`, the name of a view, belong to the sample and do not count. It may be "". */
int cone_io_names_reference(const char *path, cone_io_flat_kind kind, const char *sample);

/* The same for flats, darks, defect maps, previews and thumbnails together. */
int cone_io_names_no_view(const char *path, const char *sample);

/* Orders paths by what is left of their names without numbers and letter case, so that the files of
 * a series compare equal. */
int cone_io_compare_series(const char *left, const char *right);

/* Appends the images in `folder`, in natural order. */
cone_status cone_io_list_images(const char *folder, cone_io_file_list *list, cone_error *error);

/* The same, followed by those of its subfolders, down to `depth` levels. */
cone_status cone_io_list_images_below(const char *folder, int depth, cone_io_file_list *list,
                                      cone_error *error);

/* Appends the images that the user means by a file, a folder or a pattern with wildcards. Fails if
 * there is none. */
cone_status cone_io_list_named_images(const char *name, cone_io_file_list *list, cone_error *error);

CONE_END_DECLARATIONS

#endif
