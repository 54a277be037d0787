#include "recon/io/writers/bands.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"

void cone_io_quantise(const cone_io_target *target, const float *values, int64_t count,
                      uint16_t *pixels) {
  const double scale = 1 / target->slope, lowest = cone_io_lowest_value(target);
  const uint16_t sign = cone_io_sign_bit(target);
  for (int64_t index = 0; index < count; index++) {
    const double level = (values[index] - lowest) * scale + 0.5;
    const double positive = level > 0 ? level : 0;
    pixels[index] = (uint16_t)(positive < CONE_IO_LEVELS ? positive : CONE_IO_LEVELS) ^ sign;
  }
}

void cone_io_swap_bytes(const cone_io_target *target, const void *from, int64_t count, void *to) {
  for (int64_t index = 0; index < count; index++) {
    if (target->type == CONE_FLOAT32) {
      uint32_t word;
      memcpy(&word, (const float *)from + index, sizeof word);
      memcpy((float *)to + index, &(uint32_t){__builtin_bswap32(word)}, sizeof word);
    } else {
      ((uint16_t *)to)[index] = __builtin_bswap16(((const uint16_t *)from)[index]);
    }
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
  return cone_io_converts(target)
             ? cone_io_target_allocate(target, count * cone_pixel_size(target->type),
                                       &bands->pixels, error)
             : CONE_OK;
}

void cone_io_bands_close(cone_io_bands *bands) {
  cone_hal_release(&bands->target->allocator, bands->values);
  cone_hal_release(&bands->target->allocator, bands->pixels);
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
    if (bands->target->type != CONE_FLOAT32) {
      cone_io_quantise(bands->target, pixels, count, bands->pixels);
      pixels = bands->pixels;
    }
    if (bands->target->is_big_endian) {
      cone_io_swap_bytes(bands->target, pixels, count, bands->pixels);
      pixels = bands->pixels;
    }
    CONE_TRY(take(user, &band, pixels, count * cone_pixel_size(bands->target->type), error));
  }
  return CONE_OK;
}

typedef struct file_end {
  const char *path;
  int64_t offset;
} file_end;

static cone_status append_band(void *user, const cone_region *band, const void *pixels,
                               int64_t bytes, cone_error *error) {
  (void)band;
  file_end *end = user;
  end->offset += bytes;
  return cone_io_write_file_at(end->path, end->offset - bytes, pixels, bytes, error);
}

cone_status cone_io_write_bands(const cone_io_bands *bands, const char *path, int64_t offset,
                                cone_error *error) {
  return cone_io_for_each_band(bands, append_band, &(file_end){path, offset}, error);
}
