/* Grey pictures for people to look at. */
#ifndef RECON_IO_PICTURES_PICTURE_H
#define RECON_IO_PICTURES_PICTURE_H

#include <stdint.h>

#include "conebeam/status.h"

/* The values that become black and white. */
typedef struct cli_window {
  double black, white;
} cli_window;

/* A window that leaves out a few extreme values. There must be at least one sample. */
cone_status cli_find_window(const float *samples, int64_t count, cli_window *window,
                            cone_error *error);

uint8_t cli_grey(cli_window window, double value);

/* The top row comes first. The file appears under its name only when it is complete. */
cone_status cli_write_picture(const char *path, const uint8_t *pixels, int64_t width,
                              int64_t height, cone_error *error);

#endif
