/* The formats that ITK writes for us: a PNG for each slice, and NRRD with a detached header. */
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "recon/io/readers/itk_bridge.h"
#include "recon/io/writers/format.h"

static cone_status write_slice(const cone_io_target *target, const cone_region *region,
                               const void *pixels, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_series_path(target, region->first[2], path, error));
  cone_io_itk_header header = {.dimensions = 2, .grid = target->grid, .type = target->type};
  header.grid.size[2] = 1;
  return cone_io_blame(path, cone_io_itk_write(path, &header, pixels, error), error);
}

static cone_status write_all(const cone_io_target *target, const cone_io_slices *slices,
                             cone_error *error) {
  char *pixels = malloc(cone_io_volume_bytes(target));
  cone_status status = pixels ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t slice = 0; slice < target->grid.size[2] && status == CONE_OK; slice++) {
    status = slices->read(slices->user, slice, pixels + slice * cone_io_slice_bytes(target), error);
  }
  if (status == CONE_OK) {
    const cone_io_itk_header header = {.dimensions = 3, .grid = target->grid, .type = target->type};
    status = cone_io_itk_write(target->path, &header, pixels, error);
  }
  free(pixels);
  return cone_io_blame(target->path, status, error);
}

const cone_io_format cone_io_format_png_stack = {.name = "png-stack",
                                                 .only_16_bit = 1,
                                                 .is_folder = 1,
                                                 .series_suffix = ".png",
                                                 .whole_slices = 1,
                                                 .write = write_slice};

const cone_io_format cone_io_format_itk = {
    .name = "itk", .whole_volume = 1, .write_all = write_all};
