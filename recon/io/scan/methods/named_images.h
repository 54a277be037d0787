/* The images besides the views that a method reads: `input`, `mask` and `weights`. Each is a file,
 * or a folder or a pattern of slices. Every error names the setting. */
#ifndef RECON_IO_SCAN_METHODS_NAMED_IMAGES_H
#define RECON_IO_SCAN_METHODS_NAMED_IMAGES_H

#include "recon/io/scan/scan.h"

typedef struct cone_named_image {
  char setting[16]; /* in backquotes */
  const char *name; /* points into the scan's options */
  cone_io_stack stack;
  cone_grid grid;
  int has_place; /* zero if the file does not say where its voxels are, as TIFF does not */
} cone_named_image;

/* Reads the headers. The setting must be given. Close the image even after a failure. */
cone_status cone_named_image_open(const cone_scan *scan, const char *setting,
                                  cone_named_image *image, cone_error *error);

/* Accepts a zeroed image. */
void cone_named_image_close(cone_named_image *image);

/* Fails unless it has the size of `grid`, and lies there too if it has a place. */
cone_status cone_named_image_match(const cone_named_image *image, const cone_grid *grid,
                                   cone_error *error);

/* Stores a rectangle of one slice as packed float32. Fails if a value is not finite. Thread-safe.
 */
cone_status cone_named_image_read(const cone_named_image *image, const cone_region *region,
                                  float *values, cone_error *error);

/* Appends the files of each such image that the settings name. */
cone_status cone_scan_list_named_images(const cone_scan *scan, cone_io_file_list *files,
                                        cone_error *error);

/* Replaces *grid by that of `input`, if that is given and no setting describes another. */
cone_status cone_scan_take_input_grid(const cone_scan *scan, cone_grid *grid, cone_error *error);

#endif
