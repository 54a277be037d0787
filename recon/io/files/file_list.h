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
} cone_io_file_pattern;

/* Like strcmp, but runs of digits compare as numbers, so that "p2" comes before "p10". */
int cone_io_natural_compare(const char *left, const char *right);

/* Whether the name ends in `extension`, in any letter case. */
int cone_io_has_extension(const char *path, const char *extension);

/* Appends a copy of `path`. */
cone_status cone_io_file_list_add(cone_io_file_list *list, const char *path, cone_error *error);

/* Leaves an empty list. */
void cone_io_file_list_free(cone_io_file_list *list);

/* The paths of all files in `folder` but the hidden ones, in natural order. */
cone_status cone_io_list_folder(const char *folder, cone_io_file_list *list, cone_error *error);

/* The same for the folders in it. */
cone_status cone_io_list_subfolders(const char *folder, cone_io_file_list *list, cone_error *error);

/* Fails if the pattern is malformed or has no such group. */
cone_status cone_io_check_pattern(const cone_io_file_pattern *pattern, cone_error *error);

/* The images of `folder` that match, in order; there may be none. Matching files of no known format
 * are dropped, with one warning to `logger`, which may be NULL. */
cone_status cone_io_find_images(const char *folder, const cone_io_file_pattern *pattern,
                                const cone_logger *logger, cone_io_file_list *list,
                                cone_error *error);

CONE_END_DECLARATIONS

#endif
