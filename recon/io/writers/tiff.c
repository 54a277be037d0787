/* TIFF: a folder with a file for each slice, or one file with a page for each. TIFF has tags for
 * the spacing within a slice only, so the rest goes into the description, in the form that ImageJ
 * reads.
 */
#include <stdarg.h>
#include <tiffio.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/writers/format.h"

#define DESCRIPTION_VERSION 1
#define MILLIMETRES_PER_CENTIMETRE 10.0

enum {
  STRIP_BYTES = 1 << 20,
  PAGE_OVERHEAD = 4096 /* at least the tags of a page */
};

static cone_status describe(cone_io_target *target, cone_error *error) {
  (void)error;
  const cone_grid *grid = &target->grid;
  cone_io_add_to_header(target, "ImageJ=1.54\nunit=cm\nspacing=%.17g\n",
                        grid->spacing[2] / MILLIMETRES_PER_CENTIMETRE);
  if (target->type == CONE_UINT16) {
    cone_io_add_to_header(target, "cf=0\nc0=%.17g\nc1=%.17g\nvunit=%s\n", target->intercept,
                          target->slope, target->hounsfield ? "HU" : "1/mm");
  }
  cone_io_add_to_header(target, "conebeam_version=%d\nspacing_mm=%.17g %.17g %.17g\n",
                        DESCRIPTION_VERSION, grid->spacing[0], grid->spacing[1], grid->spacing[2]);
  cone_io_add_to_header(target, "origin_mm=%.17g %.17g %.17g\ndirection=", grid->origin[0],
                        grid->origin[1], grid->origin[2]);
  for (int element = 0; element < 9; element++) {
    cone_io_add_to_header(target, "%.17g%c", grid->direction[element], element < 8 ? ' ' : '\n');
  }
  return CONE_OK;
}

/* Keeps libtiff from printing. Whatever fails in writing leaves its reason in errno. */
static int stay_quiet(TIFF *file, void *user, const char *module, const char *format,
                      va_list arguments) {
  (void)file, (void)user, (void)module, (void)format, (void)arguments;
  return 1;
}

static TIFF *create_file(const cone_io_target *target, const char *path, int64_t pages) {
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (!options) {
    return NULL;
  }
  TIFFOpenOptionsSetErrorHandlerExtR(options, stay_quiet, NULL);
  TIFFOpenOptionsSetWarningHandlerExtR(options, stay_quiet, NULL);
  /* The tables of strips take far less than a thousandth of the pixels. */
  const int64_t page_bytes = cone_io_slice_bytes(target) * 1001 / 1000 + PAGE_OVERHEAD;
  TIFF *file = TIFFOpenExt(path, pages * page_bytes > UINT32_MAX ? "w8" : "w", options);
  TIFFOpenOptionsFree(options);
  return file;
}

/* Returns zero on failure. */
static int write_page(const cone_io_target *target, TIFF *file, const char *pixels) {
  const cone_grid *grid = &target->grid;
  const int64_t row_bytes = grid->size[0] * cone_pixel_size(target->type);
  const int64_t strip_rows = cone_min(cone_divide_up(STRIP_BYTES, row_bytes), grid->size[1]);
  TIFFSetField(file, TIFFTAG_IMAGEWIDTH, (uint32_t)grid->size[0]);
  TIFFSetField(file, TIFFTAG_IMAGELENGTH, (uint32_t)grid->size[1]);
  TIFFSetField(file, TIFFTAG_ROWSPERSTRIP, (uint32_t)strip_rows);
  TIFFSetField(file, TIFFTAG_SAMPLESPERPIXEL, 1);
  TIFFSetField(file, TIFFTAG_BITSPERSAMPLE, (int)(8 * cone_pixel_size(target->type)));
  TIFFSetField(file, TIFFTAG_SAMPLEFORMAT,
               target->type == CONE_UINT16 ? SAMPLEFORMAT_UINT : SAMPLEFORMAT_IEEEFP);
  TIFFSetField(file, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  TIFFSetField(file, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(file, TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER);
  TIFFSetField(file, TIFFTAG_XRESOLUTION, MILLIMETRES_PER_CENTIMETRE / grid->spacing[0]);
  TIFFSetField(file, TIFFTAG_YRESOLUTION, MILLIMETRES_PER_CENTIMETRE / grid->spacing[1]);
  TIFFSetField(file, TIFFTAG_IMAGEDESCRIPTION, target->header);
  for (int64_t row = 0; row < grid->size[1]; row += strip_rows) {
    const int64_t bytes = cone_min(strip_rows, grid->size[1] - row) * row_bytes;
    if (TIFFWriteRawStrip(file, row / strip_rows, (void *)(pixels + row * row_bytes), bytes) < 0) {
      return 0;
    }
  }
  return TIFFWriteDirectory(file);
}

static cone_status write_slice(const cone_io_target *target, const cone_region *region,
                               const void *pixels, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_series_path(target, region->first[2], path, error));
  TIFF *file = create_file(target, path, 1);
  if (!file) {
    return cone_io_system_error(error, "create", path);
  }
  const cone_status status =
      write_page(target, file, pixels) ? CONE_OK : cone_io_system_error(error, "write", path);
  TIFFClose(file);
  return status;
}

/* The tags follow the pixels, so a file that is cut off does not open. */
static int is_whole(const cone_io_target *target, const char *path) {
  cone_io_image_file file;
  const int opens = cone_io_image_file_open(path, &target->allocator, &file, NULL) == CONE_OK &&
                    file.type == target->type && file.grid.size[0] == target->grid.size[0] &&
                    file.grid.size[1] == target->grid.size[1];
  cone_io_image_file_close(&file);
  return opens;
}

static int holds_slices(const cone_io_target *target, const cone_region *box) {
  return cone_io_series_holds(target, box, is_whole);
}

static cone_status write_pages(const cone_io_target *target, const cone_io_slices *slices,
                               TIFF *file, char *pixels, cone_error *error) {
  for (int64_t slice = 0; slice < target->grid.size[2]; slice++) {
    CONE_TRY(slices->read(slices->user, slice, pixels, error));
    if (!write_page(target, file, pixels)) {
      return cone_io_system_error(error, "write", target->path);
    }
  }
  return CONE_OK;
}

static cone_status write_all(const cone_io_target *target, const cone_io_slices *slices,
                             cone_error *error) {
  TIFF *file = create_file(target, target->path, target->grid.size[2]);
  if (!file) {
    return cone_io_system_error(error, "create", target->path);
  }
  char *pixels = cone_hal_allocate(&target->allocator, cone_io_slice_bytes(target), error);
  const cone_status status =
      pixels ? write_pages(target, slices, file, pixels, error) : CONE_OUT_OF_MEMORY;
  cone_hal_release(&target->allocator, pixels);
  TIFFClose(file);
  return status;
}

const cone_io_format cone_io_format_tiff = {
    .name = "tiff", .describe = describe, .write_all = write_all};

const cone_io_format cone_io_format_tiff_stack = {.name = "tiff-stack",
                                                  .is_folder = 1,
                                                  .series_suffix = ".tif",
                                                  .whole_slices = 1,
                                                  .describe = describe,
                                                  .write = write_slice,
                                                  .read = cone_io_series_read,
                                                  .holds = holds_slices};
