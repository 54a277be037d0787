/* A scan that is ready to be reconstructed, wherever it came from. */
#ifndef RECON_IO_SCAN_H
#define RECON_IO_SCAN_H

#include "conebeam/corrections.h"
#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "recon/io/stack.h"

CONE_BEGIN_DECLARATIONS

/* It owns its stack and its geometry, and each array of its corrections, which come from malloc. */
typedef struct cone_io_scan {
  cone_io_stack stack;
  cone_geometry *geometry; /* for stack.detector */
  cone_corrections corrections;
  const char *format; /* static text, such as "Nikon" */
  int centre_known;   /* zero if the metadata give no offset of the rotation axis */
  char **metadata_files; /* geometry, flats and the like: inputs besides stack.files; from malloc */
  int64_t metadata_file_count;
} cone_io_scan;

/* Accepts a zeroed scan, and leaves one. */
void cone_io_scan_close(cone_io_scan *scan);

CONE_END_DECLARATIONS

#endif
