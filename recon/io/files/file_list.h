/* Lists of files: finding them in a folder, and putting them in order. */
#ifndef RECON_IO_FILES_FILE_LIST_H
#define RECON_IO_FILES_FILE_LIST_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* A zeroed list is empty. The array and each path come from malloc. */
typedef struct cone_io_file_list {
  char **paths;
  int64_t count;
} cone_io_file_list;

/* Which images of a folder are the projections, and in what order: rtkfdk's flags. */
typedef struct cone_io_file_pattern {
  const char *regexp; /* POSIX extended; a name must contain a match */
  int by_match;     /* nonzero: sort by the matched text. Ties, or else all, go in natural order */
  int64_t submatch; /* the group that is the matched text; 0 is the whole match */
  int numeric;      /* nonzero: compare the matched text as a number, not as bytes */
  int is_raw;       /* nonzero: take the files of bare pixels that match, and no others */
} cone_io_file_pattern;

/* Whether the name ends in `extension`, in any letter case. */
int cone_io_has_extension(const char *path, const char *extension);

/* Appends a copy of `path`. */
cone_status cone_io_file_list_add(cone_io_file_list *list, const char *path, cone_error *error);

/* Leaves an empty list. */
void cone_io_file_list_free(cone_io_file_list *list);

typedef enum cone_io_entry_kind {
  CONE_IO_FILES,
  CONE_IO_IMAGES, /* without those of the secondary formats: see readers/image_file.h */
  CONE_IO_ALL_IMAGES,
  CONE_IO_FOLDERS
} cone_io_entry_kind;

/* Appends the paths of that kind in `folder`, in natural order and without hidden ones, and then
 * those in its subfolders, down to `depth` levels. Free the list after a failure too. */
cone_status cone_io_list(const char *folder, cone_io_entry_kind kind, int depth,
                         cone_io_file_list *list, cone_error *error);

/* Appends the folder's images, or those of the secondary formats if it has no others. */
cone_status cone_io_list_images(const char *folder, int depth, cone_io_file_list *list,
                                cone_error *error);

/* Sorts a list so that the files of each series follow one another, in natural order. */
void cone_io_group_series(cone_io_file_list *list);

/* In such a list, the number of files from `first` to the end of its series. */
int64_t cone_io_series_length(const cone_io_file_list *list, int64_t first);

/* What the user picks, in file_pattern.c */

/* Appends the images that a file, a folder or a name with wildcards stands for. Fails if there is
 * none. */
cone_status cone_io_list_named_images(const char *name, cone_io_file_list *list, cone_error *error);

/* Fails if the pattern is malformed or has no such group. */
cone_status cone_io_check_pattern(const cone_io_file_pattern *pattern, cone_error *error);

/* The images of `folder` that match, in order; there may be none. Matching files of no known format
 * are dropped, with one warning to `logger`, which may be NULL. */
cone_status cone_io_find_images(const char *folder, const cone_io_file_pattern *pattern,
                                const cone_logger *logger, cone_io_file_list *list,
                                cone_error *error);

CONE_END_DECLARATIONS

#endif
