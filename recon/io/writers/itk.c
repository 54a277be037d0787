/* NRRD with a detached header, which ITK writes for us. */
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/readers/itk_bridge.h"
#include "recon/io/writers/bands.h"

static cone_status append_band(void *user, const cone_region *band, const void *pixels,
                               int64_t bytes, cone_error *error) {
  (void)band, (void)error;
  char **end = user;
  *end = (char *)memcpy(*end, pixels, bytes) + bytes;
  return CONE_OK;
}

static cone_status write_all(const cone_io_target *target, cone_io_bands *slices,
                             cone_error *error) {
  char *pixels = cone_hal_allocate(&target->allocator, cone_io_volume_bytes(target), error);
  char *end = pixels;
  cone_status status = pixels ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t slice = 0; slice < target->grid.size[2] && status == CONE_OK; slice++) {
    slices->rectangle.first[2] = slice;
    status = cone_io_for_each_band(slices, append_band, (void *)&end, error);
  }
  if (status == CONE_OK) {
    const cone_io_itk_header header = {.dimensions = 3, .grid = target->grid, .type = target->type};
    status = cone_io_itk_write(target->path, &header, pixels, error);
  }
  cone_hal_release(&target->allocator, pixels);
  return cone_io_blame(target->path, status, error);
}

const cone_io_format cone_io_format_itk = {
    .name = "itk", .whole_volume = 1, .write_all = write_all};
