/* JPEG through libjpeg-turbo: baseline, progressive, 12-bit and lossless. Thread-safe. */
#ifndef RECON_IO_READERS_JPEG_FORMAT_H
#define RECON_IO_READERS_JPEG_FORMAT_H

#include "recon/io/readers/image_file.h"

CONE_BEGIN_DECLARATIONS

/* The memory that the decoder may take for an image of this size. */
int64_t cone_io_jpeg_memory(const cone_grid *grid);

/* Stores the rectangle of `region`. The stream must have the file's columns and rows, and samples
 * that fit its type, which has 8 or 16 bits. */
cone_status cone_io_jpeg_decode(const cone_io_image_file *file, const uint8_t *bytes, int64_t size,
                                const cone_region *region, void *pixels, cone_error *error);

CONE_END_DECLARATIONS

#endif
