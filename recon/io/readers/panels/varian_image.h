/* Varian's images: .hnd from the On-Board Imager, .xim from TrueBeam and ProBeam. Thread-safe. */
#ifndef RECON_IO_READERS_PANELS_VARIAN_IMAGE_H
#define RECON_IO_READERS_PANELS_VARIAN_IMAGE_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/readers/image_file.h"

CONE_BEGIN_DECLARATIONS

/* A parsed file, which points into its bytes. Numbers that the file does not give are NaN. */
typedef struct cone_io_varian_image {
  int64_t size[2];          /* both 0 in the empty frames that pad some scans */
  double spacing[2];        /* mm */
  double angle;             /* of the X-ray source, in degrees */
  double detector_shift[2]; /* mm, lateral and longitudinal */
  double chamber;           /* the tube's output, as its monitor chamber measured it */
  const uint8_t *codes;     /* two bits for each compressed pixel, or NULL if none is compressed */
  const uint8_t *pixels;
  int64_t pixel_bytes;
  int64_t width; /* bytes in a pixel that is not compressed */
} cone_io_varian_image;

cone_status cone_io_parse_xim(const uint8_t *bytes, int64_t size, cone_io_varian_image *image,
                              cone_error *error);
cone_status cone_io_parse_hnd(const uint8_t *bytes, int64_t size, cone_io_varian_image *image,
                              cone_error *error);

/* Stores size[0] * size[1] pixels. A parsed image has no more pixels than its file has bytes. */
cone_status cone_io_varian_decode(const cone_io_varian_image *image, int32_t *pixels,
                                  cone_error *error);

/* Reads all but the pixels of a file of either kind. Errors name the file. */
cone_status cone_io_varian_properties(const char *path, const cone_allocator *allocator,
                                      cone_io_varian_image *image, cone_error *error);

/* A reading of 0 marks a dead pixel, and is delivered as NaN so that the filter replaces it. */
extern const cone_io_image_format cone_io_varian_format;

CONE_END_DECLARATIONS

#endif
