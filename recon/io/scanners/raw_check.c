#include "recon/io/scanners/raw_check.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/readers/image_file.h"

enum { MOST_PIXELS = 1 << 20 }; /* that are looked at, from the middle rows */

/* The differences between rows, over those from the mean. It is about 1.4 for noise, is that too if
 * the values are no numbers, and is NaN if nothing can be said. */
static double roughness(const cone_io_scan *scan, const cone_io_reading *reading) {
  const int64_t columns = reading->raw_size[0];
  const int64_t rows = cone_min(reading->raw_size[1], cone_max(MOST_PIXELS / columns, 2));
  const cone_region middle = {{0, (reading->raw_size[1] - rows) / 2, 0}, {columns, rows, 1}};
  const int64_t count = columns * rows;
  cone_io_image_file file = {0};
  float *pixels = rows > 1 ? malloc(count * sizeof *pixels) : NULL;
  double result = NAN, mean = 0, steps = 0, spread = 0;
  if (pixels &&
      cone_io_image_file_open_as(scan->stack.files[0], reading, NULL, &file, NULL) == CONE_OK &&
      file.format == &cone_io_raw_format &&
      cone_io_image_file_read_floats(&file, &middle, pixels, NULL) == CONE_OK) {
    for (int64_t k = 0; k < count; ++k) {
      mean += pixels[k] / (double)count;
    }
    for (int64_t k = columns; k < count; ++k) {
      steps += fabs((double)pixels[k] - pixels[k - columns]);
      spread += fabs(pixels[k] - mean);
    }
    result = isfinite(mean) ? steps / spread : sqrt(2);
  }
  cone_io_image_file_close(&file);
  free(pixels);
  return result;
}

void cone_io_check_raw_layout(const cone_io_scan *scan) {
  const cone_io_reading *given = &scan->reading;
  const double limit = given->raw_size[0] > 0 ? roughness(scan, given) / 2 : NAN;
  cone_io_reading turned = *given, swapped = *given;
  turned.raw_size[0] = given->raw_size[1];
  turned.raw_size[1] = given->raw_size[0];
  swapped.raw_big_endian = !given->raw_big_endian;
  const char *doubt = isnan(limit)                        ? NULL
                      : roughness(scan, &swapped) < limit ? "in the other byte order; check "
                                                            "`raw_big_endian`"
                      : roughness(scan, &turned) < limit
                          ? "with columns and rows exchanged; check `raw_size`"
                          : NULL;
  if (doubt) {
    cone_warn(&scan->logger, "raw-layout", "%s: looks more like an image %s", scan->stack.files[0],
              doubt);
  }
}
