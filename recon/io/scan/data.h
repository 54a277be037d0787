/* A scan that is ready to be reconstructed, wherever it came from. */
#ifndef RECON_IO_SCAN_DATA_H
#define RECON_IO_SCAN_DATA_H

#include "conebeam/corrections.h"
#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/motion.h"
#include "recon/io/files/file_list.h"
#include "recon/io/readers/reading.h"
#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* The geometry in the terms of a folder's settings. Offsets are in stored pixels, angles in
 * degrees. A zeroed struct means that those settings cannot describe it. */
typedef struct cone_io_turntable_settings {
  int known, clockwise, horizontal;
  double first_angle;
  double axis_offset, axis_tilt;
  double offset_typed, tilt_typed; /* how much of those two the user added to the metadata's */
  double
      arc_views; /* the number of views that `arc` spans, with its sign; 0 if a list overrides it */
  int arc_assumed, direction_assumed; /* neither the metadata nor the user stated it */
} cone_io_turntable_settings;

/* It owns its stack and its geometry, and each array of its corrections and its motion, which come
 * from `allocator`. */
typedef struct cone_io_scan {
  cone_io_stack stack;
  cone_geometry *geometry; /* for stack.detector */
  cone_corrections corrections;
  cone_motion motion; /* its signal and its field are NULL unless they were given */
  const char *format; /* static text, such as "Nikon" */
  int centre_known;   /* zero if the metadata give no offset of the rotation axis */
  cone_io_turntable_settings turntable;
  cone_io_file_list metadata_files; /* inputs besides stack.files */
  cone_io_reading reading;          /* of its views, flats and darks */
  cone_io_file_list later_parts;    /* the metadata files of the scans that are connected to it */
  double height;                    /* of the stage, in mm; it places such parts */
  double energy;                    /* of the photons in keV, or 0 if it is not stated */
  double propagation; /* mm behind the object, as in a parallel beam; 0 if it is not stated */
  int is_mirrored;    /* nonzero once the geometry follows the setting `mirror` */
  int is_helical;     /* nonzero if the metadata say so, but give no feed */
  cone_logger logger;
  int is_inverted;          /* nonzero if its TIFF files store the brightest reading as 0 */
  int64_t cache_bytes;      /* that the stack keeps for itself, at most */
  cone_allocator allocator; /* zero is malloc */
} cone_io_scan;

/* Accepts a zeroed scan, and leaves one. */
void cone_io_scan_close(cone_io_scan *scan);

/* Adds a copy of `path` to the metadata files. */
cone_status cone_io_scan_add_file(cone_io_scan *scan, const char *path, cone_error *error);

/* An array of zeros for the scan's corrections. Returns NULL, and sets CONE_OUT_OF_MEMORY, on
 * failure. */
void *cone_io_scan_allocate(const cone_io_scan *scan, int64_t count, size_t size,
                            cone_error *error);

/* Releases such an array. Accepts NULL. */
void cone_io_scan_release(const cone_io_scan *scan, const void *array);

/* The program may take 100 MB besides its budget. This much of that is not code, and goes towards
 * what is held outside a filter or an estimate. */
#define CONE_IO_ALLOWANCE (INT64_C(24) << 20)

/* The memory that the images of its corrections and its motion take. */
int64_t cone_io_scan_bytes(const cone_io_scan *scan);

/* Frees a scan's flats, and the levels of single views, which were relative to them. */
void cone_io_scan_drop_flats(cone_io_scan *scan);

/* Frees all of its corrections, for a stack that now gives line integrals. */
void cone_io_scan_drop_corrections(cone_io_scan *scan);

/* As in crop_bin_median.h, with the images of the corrections cropped or binned alike.
 * Cropped views also leave the geometry, if it lists them. After a failure the scan can only be
 * closed. */
cone_status cone_io_scan_crop(cone_io_scan *scan, const int64_t lower[3], const int64_t upper[3],
                              cone_error *error);
cone_status cone_io_scan_bin(cone_io_scan *scan, const int64_t factors[3], cone_error *error);

CONE_END_DECLARATIONS

#endif
