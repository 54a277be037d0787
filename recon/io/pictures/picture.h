/* Grey pictures for people to look at. */
#ifndef RECON_IO_PICTURES_PICTURE_H
#define RECON_IO_PICTURES_PICTURE_H

#include <stdint.h>

#include "conebeam/status.h"

/* The values that become black and white. */
typedef struct cone_io_grey_window {
  double black, white;
} cone_io_grey_window;

/* A window that leaves out a few extreme values. There must be at least one sample. */
cone_status cone_io_find_window(const float *samples, int64_t count, cone_io_grey_window *window,
                                cone_error *error);

uint8_t cone_io_grey(cone_io_grey_window window, double value);

/* The top row comes first. The file appears under its name only when it is complete. */
cone_status cone_io_write_picture(const char *path, const uint8_t *pixels, int64_t width,
                                  int64_t height, cone_error *error);

#endif
