/* A scanner's folder as a scan. docs/scanners.md has the formats and their conventions. */
#ifndef RECON_IO_SCANNERS_FOLDER_H
#define RECON_IO_SCANNERS_FOLDER_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/status.h"
#include "recon/io/files/file_list.h"
#include "recon/io/scan/data.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_io_optional {
  double value;
  int given;
} cone_io_optional;

/* What the user says, which replaces what the metadata say. Zero says nothing. Lengths are in
 * millimetres and angles in degrees. Messages call these by the names of the settings. */
typedef struct cone_io_folder_options {
  double source_to_axis, source_to_detector;
  double pitch[2];
  int parallel;
  int horizontal_axis;
  int clockwise, counterclockwise; /* how the object turns, seen from above */
  int mirror;     /* nonzero: reflect the geometry, and so the volume, in the plane x = 0 */
  int is_helical; /* nonzero: the caller makes the orbit a helix */
  cone_io_optional arc, first_angle;
  cone_io_optional axis_offset; /* pixels from the middle of the image */
  cone_io_optional axis_tilt, axis_lean;
  const char *angles_path;
  const char *vectors_path;
  const char *geometry_path;    /* RTK's XML, for a centred detector with the folder's pitch */
  cone_io_file_pattern pattern; /* its regexp picks the views */
  cone_io_reading reading;
  const char *dataset; /* of the frames in an HDF5 file */
  int sinograms;
  const char *ignored; /* metadata to pass over and not refuse, separated by commas */
  int open_beam_given; /* nonzero: the caller sets it, so look for neither flats nor air */
  int normalises;      /* nonzero: the caller evens out the source, so it may flicker */
  int dark_given;
  int are_line_integrals;
  int levels_given[2]; /* for the flats and the darks: nonzero if a number replaces them */
  int measures_levels; /* nonzero: the caller measures each view's open beam, so look for flats only
                        */
  /* Nonzero: the scan is still being taken. The geometry then has all planned views, and the stack
   * only the first file, which must be there. */
  int growing;
  int is_part;        /* nonzero: the path is from a scan's later_parts */
  int64_t view_count; /* planned, where nothing else tells */
  cone_logger logger;
  cone_allocator allocator; /* becomes the scan's */
} cone_io_folder_options;

/* `path` is a folder, or the metadata file of one scan in it. On failure the scan is left zeroed.
 */
cone_status cone_io_folder_open(const char *path, const cone_io_folder_options *options,
                                cone_io_scan *scan, cone_error *error);

/* The files of the views, in order, without reading their pixels. If options->growing, these are
 * the views up to the first that has not come yet, and there may be none. */
cone_status cone_io_folder_views(const char *path, const cone_io_folder_options *options,
                                 cone_io_file_list *views, cone_error *error);

CONE_END_DECLARATIONS

#endif
