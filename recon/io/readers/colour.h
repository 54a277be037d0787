/* One value a pixel from images that store several: grey as RGB, or one channel of a colour. */
#ifndef RECON_IO_READERS_COLOUR_H
#define RECON_IO_READERS_COLOUR_H

#include "recon/io/readers/image_file.h"

CONE_BEGIN_DECLARATIONS

/* A run of pixels whose samples have the file's type. Steps are in bytes, and may be negative. */
typedef struct cone_io_samples {
  const void *first; /* the red or grey sample of the first pixel */
  int count;         /* 1 or 2 are grey, 3 or more are red, green and blue. Alpha is not read */
  int64_t sample_step, pixel_step;
} cone_io_samples;

/* Stores `count` packed pixels. Unless the user has chosen a channel, it fails if red, green and
 * blue differ. */
cone_status cone_io_take_channel(const cone_io_image_file *file, const cone_io_samples *samples,
                                 int64_t count, void *pixels, cone_error *error);

/* The same for the rectangle of `region` in a whole view, whose rows follow without a gap. */
cone_status cone_io_take_rectangle(const cone_io_image_file *file, cone_io_samples view,
                                   const cone_region *region, void *pixels, cone_error *error);

CONE_END_DECLARATIONS

#endif
