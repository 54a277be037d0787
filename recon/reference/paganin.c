/* The gain is even along each axis, so Hartley's transform along each turns the filter into a
 * product. That transform is real, and is its own inverse but for a factor. */
#include "recon/reference/paganin.h"

#include "hal/base.h"
#include "hal/os/memory.h"

/* Transforms each row of `from`, and stores it as a column of `to`. `wave` has room for a row. */
static void transform_rows(const double *from, int64_t width, int64_t height, double *wave,
                           double *to) {
  for (int64_t k = 0; k < width; ++k) {
    const double angle = 2 * CONE_PI * (double)k / (double)width;
    wave[k] = (cos(angle) + sin(angle)) / sqrt((double)width);
  }
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t k = 0; k < width; ++k) {
      double sum = 0;
      for (int64_t x = 0, phase = 0; x < width; ++x) {
        sum += from[y * width + x] * wave[phase];
        phase += phase + k < width ? k : k - width;
      }
      to[k * height + y] = sum;
    }
  }
}

static double damping(double length, int64_t bin, int64_t bins) {
  return pow(2 * CONE_PI * length * (double)cone_min(bin, bins - bin) / (double)bins, 2);
}

cone_status cone_reference_paganin(const cone_paganin *filter, float *transmission,
                                   const cone_allocator *allocator, cone_error *error) {
  const int64_t columns = filter->size[0], left = cone_paganin_reach(filter, 0);
  const int64_t rows = filter->size[1], top = cone_paganin_reach(filter, 1);
  const int64_t width = columns + 2 * left, height = rows + 2 * top, count = width * height;
  double *image =
      cone_hal_allocate(allocator, (size_t)(2 * count + width + height) * sizeof *image, error);
  if (!image) {
    return CONE_OUT_OF_MEMORY;
  }
  double *turned = image + count, *wave = turned + count;
  for (int64_t at = 0; at < count; ++at) {
    const int64_t column = cone_min(cone_max(at % width - left, 0), columns - 1);
    const int64_t row = cone_min(cone_max(at / width - top, 0), rows - 1);
    image[at] = transmission[row * columns + column];
  }
  transform_rows(image, width, height, wave, turned);
  transform_rows(turned, height, width, wave, image);
  for (int64_t at = 0; at < count; ++at) {
    image[at] /= 1 + damping(filter->lengths[0], at % width, width) +
                 damping(filter->lengths[1], at / width, height);
  }
  transform_rows(image, width, height, wave, turned);
  transform_rows(turned, height, width, wave, image);
  for (int64_t at = 0; at < columns * rows; ++at) {
    transmission[at] = (float)image[(at / columns + top) * width + at % columns + left];
  }
  cone_hal_release(allocator, image);
  return CONE_OK;
}
