/* The one order of file names, in which runs of digits compare as numbers: "p2" before "p10". */
#ifndef RECON_IO_FILES_FILE_ORDER_H
#define RECON_IO_FILES_FILE_ORDER_H

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

/* What a comparison passes over. Without numbers, the files of one series compare equal. */
enum { CONE_IO_IGNORE_CASE = 1, CONE_IO_IGNORE_NUMBERS = 2 };

/* Like strcmp, on the last parts of two paths. `ignored` is 0 or a sum of the above. */
int cone_io_compare_names(const char *left, const char *right, int ignored);

static inline int cone_io_same_series(const char *left, const char *right) {
  return cone_io_compare_names(left, right, CONE_IO_IGNORE_CASE | CONE_IO_IGNORE_NUMBERS) == 0;
}

CONE_END_DECLARATIONS

#endif
