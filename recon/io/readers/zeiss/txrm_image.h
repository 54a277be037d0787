/* Zeiss (Xradia) .txrm and .xrm: a compound file with a stream for each image and for each value.
 */
#ifndef RECON_IO_READERS_ZEISS_TXRM_IMAGE_H
#define RECON_IO_READERS_ZEISS_TXRM_IMAGE_H

#include "recon/io/readers/image_file.h"
#include "recon/io/readers/zeiss/compound_file.h"

CONE_BEGIN_DECLARATIONS

extern const cone_io_image_format cone_io_txrm_format;

/* The stream's first 32-bit integer, or `otherwise`. */
int64_t cone_io_txrm_integer(const cone_io_compound *file, const char *name, int64_t otherwise);

/* The stream's first float, or `otherwise` if there is no finite one. */
double cone_io_txrm_real(const cone_io_compound *file, const char *name, double otherwise);

/* Stores the stream's first `count` floats, `stride` apart. Fails unless they are there and finite.
 */
cone_status cone_io_txrm_reals(const cone_io_compound *file, const char *name, int64_t count,
                               double *values, int64_t stride, cone_error *error);

/* The pixel type that a DataType stream names. */
cone_status cone_io_txrm_type(const cone_io_compound *file, const char *name, cone_pixel_type *type,
                              cone_error *error);

/* Columns, rows, and the images that were taken. */
cone_status cone_io_txrm_size(const cone_io_compound *file, int64_t size[3], cone_error *error);

CONE_END_DECLARATIONS

#endif
