#include "recon/io/readers/colour.h"

#include <string.h>

#include "hal/base.h"

cone_status cone_io_take_channel(const cone_io_image_file *file, const cone_io_samples *samples,
                                 int64_t count, void *pixels, cone_error *error) {
  const int64_t bytes = cone_pixel_size(file->type), step = samples->sample_step;
  if (samples->pixel_step == bytes && samples->count == 1) {
    memcpy(pixels, samples->first, count * bytes);
    return CONE_OK;
  }
  const cone_io_channel channel = samples->count < 3 ? CONE_IO_RED : file->reading.channel;
  const int64_t offset = channel == CONE_IO_GREY ? 0 : (channel - CONE_IO_RED) * step;
  char *to = pixels;
  int differ = 0;
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const char *from = (const char *)samples->first + pixel * samples->pixel_step + offset;
    for (const char *end = from + bytes; from < end; ++from) {
      *to++ = *from;
      differ |= channel == CONE_IO_GREY && (*from != from[step] || *from != from[2 * step]);
    }
  }
  return !differ ? CONE_OK
                 : cone_error_set(error, CONE_UNSUPPORTED,
                                  "it is a colour image, whose red, green and blue differ; choose "
                                  "one with `channel`");
}

cone_status cone_io_take_rectangle(const cone_io_image_file *file, cone_io_samples view,
                                   const cone_region *region, void *pixels, cone_error *error) {
  const char *start = view.first;
  const int64_t width = region->size[0], pitch = width * cone_pixel_size(file->type);
  for (int64_t row = 0; row < region->size[1]; ++row) {
    const int64_t first = (region->first[1] + row) * file->grid.size[0] + region->first[0];
    view.first = start + first * view.pixel_step;
    CONE_TRY(cone_io_take_channel(file, &view, width, (char *)pixels + row * pitch, error));
  }
  return CONE_OK;
}
