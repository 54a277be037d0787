/* Hands a format its pixels in bands of rows, so that no step of writing holds a whole slice. The
 * values come from memory or from the staging file, and are converted to the target's type. */
#ifndef RECON_IO_WRITERS_BANDS_H
#define RECON_IO_WRITERS_BANDS_H

#include "recon/io/writers/format.h"

CONE_BEGIN_DECLARATIONS

/* Set the first four fields, and call cone_io_bands_open. */
struct cone_io_bands {
  const cone_io_target *target;
  cone_region rectangle; /* of one slice */
  const float *voxels;   /* its packed values, or NULL to read them from `staged` */
  const cone_io_target *staged;
  float *values;
  void *pixels;
};

/* pixel = round((value - intercept) / slope), within the range of the type. NaN becomes the lowest.
 */
void cone_io_quantise(const cone_io_target *target, const float *values, int64_t count,
                      uint16_t *pixels);

/* Reverses the bytes of each of `count` pixels. `to` may be `from`. */
void cone_io_swap_bytes(const cone_io_target *target, const void *from, int64_t count, void *to);

/* Whether the target's pixels are other than the values as they come. */
static inline int cone_io_converts(const cone_io_target *target) {
  return target->type != CONE_FLOAT32 || target->is_big_endian;
}

/* Widens `extremes`, the least and the greatest value so far, to the finite ones of `values`. */
void cone_io_widen_extremes(const float *values, int64_t count, float extremes[2]);

/* The rows of every band of a slice but the last. */
int64_t cone_io_band_rows(const cone_io_target *target);

/* Close the bands after a failure too. */
cone_status cone_io_bands_open(cone_io_bands *bands, cone_error *error);
void cone_io_bands_close(cone_io_bands *bands);

/* Takes one band, packed. `bytes` is its size. */
typedef cone_status cone_io_band_taker(void *user, const cone_region *band, const void *pixels,
                                       int64_t bytes, cone_error *error);

/* Calls `take` with each band of the rectangle, from the first row on. */
cone_status cone_io_for_each_band(const cone_io_bands *bands, cone_io_band_taker *take, void *user,
                                  cone_error *error);

/* Writes all bands in a row into an existing file, from `offset` on. */
cone_status cone_io_write_bands(const cone_io_bands *bands, const char *path, int64_t offset,
                                cone_error *error);

CONE_END_DECLARATIONS

#endif
