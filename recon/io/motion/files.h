/* The files that describe an object's motion. Errors do not name the file. */
#ifndef RECON_IO_MOTION_FILES_H
#define RECON_IO_MOTION_FILES_H

#include "conebeam/host.h"
#include "conebeam/motion.h"
#include "conebeam/status.h"
#include "recon/io/files/file_list.h"

/* Reads a phase for each view, from a table of one column or of the views' numbers and one column.
 * *phases comes from malloc, and is NULL after a failure. */
cone_status cone_io_read_signal(const char *path, double **phases, int64_t *count,
                                cone_error *error);

/* Sets the motion's field, grid and frame count from an image of vectors. The field comes from
 * `allocator` and must be released also after a failure. It may take up to `budget` bytes. The
 * files that are read are added to `inputs`. */
cone_status cone_io_read_field(const char *path, const cone_allocator *allocator, int64_t budget,
                               cone_motion *motion, cone_io_file_list *inputs, cone_error *error);

#endif
