#include "recon/io/writers/bands.h"

#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"

void cone_io_quantise(const cone_io_target *target, const float *values, int64_t count,
                      uint16_t *levels) {
  const double scale = 1 / target->slope, intercept = target->intercept;
  for (int64_t index = 0; index < count; index++) {
    const double level = (values[index] - intercept) * scale + 0.5;
    const double positive = level > 0 ? level : 0;
    levels[index] = (uint16_t)(positive < CONE_IO_LEVELS ? positive : CONE_IO_LEVELS);
  }
}

void cone_io_widen_extremes(const float *values, int64_t count, float extremes[2]) {
  float low = extremes[0], high = extremes[1];
  for (int64_t index = 0; index < count; index++) {
    /* A new extreme is rare, so this branch costs less than a chain of minima would. */
    if (!(values[index] >= low && values[index] <= high) && isfinite(values[index])) {
      low = fminf(low, values[index]);
      high = fmaxf(high, values[index]);
    }
  }
  extremes[0] = low;
  extremes[1] = high;
}

int64_t cone_io_band_rows(const cone_io_target *target) {
  const int64_t row_bytes = target->grid.size[0] * cone_pixel_size(target->type);
  return cone_min(cone_divide_up(CONE_IO_BAND_BYTES, row_bytes), target->grid.size[1]);
}

cone_status cone_io_bands_open(cone_io_bands *bands, cone_error *error) {
  const cone_io_target *target = bands->target;
  const int64_t count = cone_io_band_rows(target) * bands->rectangle.size[0];
  if (!bands->voxels) {
    CONE_TRY(cone_io_target_allocate(target, count * (int64_t)sizeof(float),
                                     (void **)&bands->values, error));
  }
  return target->type == CONE_UINT16
             ? cone_io_target_allocate(target, count * (int64_t)sizeof(uint16_t),
                                       (void **)&bands->levels, error)
             : CONE_OK;
}

void cone_io_bands_close(cone_io_bands *bands) {
  cone_hal_release(&bands->target->allocator, bands->values);
  cone_hal_release(&bands->target->allocator, bands->levels);
}

cone_status cone_io_for_each_band(const cone_io_bands *bands, cone_io_band_taker *take, void *user,
                                  cone_error *error) {
  const cone_region *whole = &bands->rectangle;
  const int64_t rows = cone_io_band_rows(bands->target);
  for (int64_t row = 0; row < whole->size[1]; row += rows) {
    cone_region band = *whole;
    band.first[1] += row;
    band.size[1] = cone_min(rows, whole->size[1] - row);
    const int64_t count = band.size[0] * band.size[1];
    const void *pixels = bands->voxels ? bands->voxels + row * band.size[0] : bands->values;
    if (!bands->voxels) {
      CONE_TRY(cone_io_raw_read(bands->staged, &band, bands->values, error));
    }
    if (bands->levels) {
      cone_io_quantise(bands->target, pixels, count, bands->levels);
      pixels = bands->levels;
    }
    CONE_TRY(take(user, &band, pixels, count * cone_pixel_size(bands->target->type), error));
  }
  return CONE_OK;
}
