/* ITK's image formats, for C: MetaImage, NRRD, NIfTI, VTK, TIFF and PNG, chosen by extension.
 *
 * The functions are thread-safe, and neither throw nor print. Their errors do not name the file.
 * To read pixels, prefer image_file.h, which reads in pieces.
 */
#ifndef RECON_IO_READERS_ITK_BRIDGE_H
#define RECON_IO_READERS_ITK_BRIDGE_H

#include <stdint.h>

#include "conebeam/image.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_io_itk_header {
  int dimensions; /* 2 or 3; with 2, grid.size[2] is 1 */
  cone_grid grid;
  cone_pixel_type type;
} cone_io_itk_header;

typedef enum cone_io_encoding {
  CONE_IO_ENCODING_OTHER = 0, /* only ITK can read the pixels */
  CONE_IO_ENCODING_RAW,
  CONE_IO_ENCODING_DEFLATE /* one zlib or gzip stream */
} cone_io_encoding;

/* Where a file keeps its packed pixels. */
typedef struct cone_io_layout {
  cone_io_encoding encoding;
  char *path;     /* from malloc, if they are in a file of their own */
  int64_t offset; /* of the pixels or the stream, in bytes; -1 if the pixels end the file */
  int64_t skip;   /* bytes of the inflated stream that come before the pixels */
  int swapped;    /* nonzero if their byte order is not this machine's */
} cone_io_layout;

/* `layout` may be NULL. Colour and vector images fail with CONE_UNSUPPORTED. */
cone_status cone_io_itk_read_header(const char *path, cone_io_itk_header *header,
                                    cone_io_layout *layout, cone_error *error);

/* Reads all pixels, packed, after checking that the file still has the header's size and type. */
cone_status cone_io_itk_read(const char *path, const cone_io_itk_header *header, void *pixels,
                             cone_error *error);

/* An image of vectors of three numbers, whose fourth dimension, if it has one, counts frames. */
typedef struct cone_io_itk_field {
  cone_grid grid;
  int64_t frames;
  cone_pixel_type type; /* CONE_FLOAT32 or CONE_FLOAT64 */
  cone_io_layout layout;
} cone_io_itk_field;

/* With NULL `numbers` it fills *field, whose layout's path the caller frees. Otherwise it reads
 * them all, if *field still holds. */
cone_status cone_io_itk_read_field(const char *path, cone_io_itk_field *field, void *numbers,
                                   cone_error *error);

/* Writes packed pixels straight to `path`. Only names that end in ".gz", and PNG, are compressed.
 */
cone_status cone_io_itk_write(const char *path, const cone_io_itk_header *header,
                              const void *pixels, cone_error *error);

CONE_END_DECLARATIONS

#endif
