#include "recon/io/pictures/picture.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/itk_bridge.h"

/* This share of the pixels is black, and as many are white. */
#define CLIPPED_SHARE 0.005
/* Of more samples than this, only some are looked at: their stride is a prime, against patterns. */
#define FEW_SAMPLES 768
#define STRIDE 13

static int compare_floats(const void *left, const void *right) {
  const float a = *(const float *)left, b = *(const float *)right;
  return (a > b) - (a < b);
}

cone_status cone_io_find_window(const float *samples, int64_t count, cone_io_grey_window *window,
                                cone_error *error) {
  const int64_t stride = count > FEW_SAMPLES ? STRIDE : 1;
  count = cone_divide_up(count, stride);
  float *sorted = malloc(count * sizeof *sorted);
  if (!sorted) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t index = 0; index < count; ++index) {
    sorted[index] = isfinite(samples[index * stride]) ? samples[index * stride] : 0;
  }
  qsort(sorted, count, sizeof *sorted, compare_floats);
  int64_t clipped = (int64_t)(CLIPPED_SHARE * (double)count);
  clipped = sorted[clipped] < sorted[count - 1 - clipped] ? clipped : 0;
  *window = (cone_io_grey_window){sorted[clipped], sorted[count - 1 - clipped]};
  free(sorted);
  return CONE_OK;
}

uint8_t cone_io_grey(cone_io_grey_window window, double value) {
  const double scale = window.white > window.black ? UINT8_MAX / (window.white - window.black) : 0;
  return (uint8_t)fmin(fmax((value - window.black) * scale + 0.5, 0), UINT8_MAX);
}

typedef struct picture {
  cone_io_itk_header header;
  const uint8_t *pixels;
} picture;

static cone_status write_file(const char *path, const void *user, cone_error *error) {
  const picture *image = user;
  return cone_io_itk_write(path, &image->header, image->pixels, error);
}

cone_status cone_io_write_picture(const char *path, const uint8_t *pixels, int64_t width,
                                  int64_t height, cone_error *error) {
  const picture image = {{2, cone_grid_centred(width, height, 1, 1), CONE_UINT8}, pixels};
  return cone_io_replace_file(path, write_file, &image, error);
}
