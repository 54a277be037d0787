/* The numbers in the names of a series of files. */
#ifndef RECON_IO_FILES_NUMBERING_H
#define RECON_IO_FILES_NUMBERING_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/files/file_list.h"

CONE_BEGIN_DECLARATIONS

/* If the names differ in one number, fails unless it rises evenly, from `first` at most (or from
 * anything, if that is negative). Sets *unbroken to how many files come before the fault. */
cone_status cone_io_check_numbering(const cone_io_file_list *files, int64_t first,
                                    int64_t *unbroken, cone_error *error);

/* Fails with the name of the file that should have followed this one. */
cone_status cone_io_report_missing_after(const char *path, cone_error *error);

CONE_END_DECLARATIONS

#endif
