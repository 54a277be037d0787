/* What the user says about image files that the files cannot say themselves. */
#ifndef RECON_IO_READERS_READING_H
#define RECON_IO_READERS_READING_H

#include <stdint.h>

#include "conebeam/image.h"

/* In the order of the words of `channel`. */
typedef enum cone_io_channel {
  CONE_IO_GREY,
  CONE_IO_RED,
  CONE_IO_GREEN,
  CONE_IO_BLUE
} cone_io_channel;

/* A zeroed struct says nothing. */
typedef struct cone_io_reading {
  cone_io_channel channel;
  int64_t raw_size[2]; /* the columns and rows of files that have no header of a known format */
  cone_pixel_type raw_type;
  int64_t raw_header; /* bytes to skip at the start of each */
  int raw_big_endian;
} cone_io_reading;

#endif
