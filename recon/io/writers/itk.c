/* The formats that ITK writes for us: a PNG for each slice, and NRRD with a detached header. */
#include "hal/base.h"
#include "hal/os/memory.h"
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

static int is_whole(const cone_io_target *target, const char *path) {
  (void)target;
  static const char last_chunk[] = "IEND\xae\x42\x60\x82";
  return cone_io_file_ends_with(path, last_chunk, sizeof last_chunk - 1);
}

static int holds_slices(const cone_io_target *target, const cone_region *box) {
  return cone_io_series_holds(target, box, is_whole);
}

static cone_status write_all(const cone_io_target *target, const cone_io_slices *slices,
                             cone_error *error) {
  char *pixels = cone_hal_allocate(&target->allocator, cone_io_volume_bytes(target), error);
  cone_status status = pixels ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t slice = 0; slice < target->grid.size[2] && status == CONE_OK; slice++) {
    status = slices->read(slices->user, slice, pixels + slice * cone_io_slice_bytes(target), error);
  }
  if (status == CONE_OK) {
    const cone_io_itk_header header = {.dimensions = 3, .grid = target->grid, .type = target->type};
    status = cone_io_itk_write(target->path, &header, pixels, error);
  }
  cone_hal_release(&target->allocator, pixels);
  return cone_io_blame(target->path, status, error);
}

const cone_io_format cone_io_format_png_stack = {.name = "png-stack",
                                                 .only_16_bit = 1,
                                                 .is_folder = 1,
                                                 .series_suffix = ".png",
                                                 .whole_slices = 1,
                                                 .write = write_slice,
                                                 .read = cone_io_series_read,
                                                 .holds = holds_slices};

const cone_io_format cone_io_format_itk = {
    .name = "itk", .whole_volume = 1, .write_all = write_all};
