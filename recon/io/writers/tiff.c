/* TIFF: a folder with a file for each slice, or one file with a page for each. TIFF has tags for
 * the spacing within a slice only, so the rest goes into the description, in the form that ImageJ
 * reads.
 */
#include <stdarg.h>
#include <string.h>
#include <tiffio.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/writers/bands.h"
#include "recon/io/writers/format.h"

#define DESCRIPTION_VERSION 1
#define MILLIMETRES_PER_CENTIMETRE 10.0

enum { PAGE_OVERHEAD = 4096 }; /* at least the tags of a page */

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

static TIFF *open_quietly(const char *path, const char *mode) {
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (!options) {
    return NULL;
  }
  TIFFOpenOptionsSetErrorHandlerExtR(options, stay_quiet, NULL);
  TIFFOpenOptionsSetWarningHandlerExtR(options, stay_quiet, NULL);
  TIFF *file = TIFFOpenExt(path, mode, options);
  TIFFOpenOptionsFree(options);
  return file;
}

static TIFF *create_file(const cone_io_target *target, const char *path, int64_t pages) {
  /* The tables of strips take far less than a thousandth of the pixels. */
  const int64_t page_bytes = cone_io_slice_bytes(target) * 1001 / 1000 + PAGE_OVERHEAD;
  return open_quietly(path, pages * page_bytes > UINT32_MAX ? "w8" : "w");
}

typedef struct page {
  TIFF *file;
  uint32_t next_strip;
} page;

static cone_status write_strip(void *user, const cone_region *band, const void *pixels,
                               int64_t bytes, cone_error *error) {
  (void)band;
  page *open = user;
  return TIFFWriteRawStrip(open->file, open->next_strip++, (void *)pixels, bytes) < 0
             ? cone_io_system_error(error, "write", TIFFFileName(open->file))
             : CONE_OK;
}

static cone_status write_page(const cone_io_target *target, TIFF *file, const cone_io_bands *slice,
                              cone_error *error) {
  const cone_grid *grid = &target->grid;
  TIFFSetField(file, TIFFTAG_IMAGEWIDTH, (uint32_t)grid->size[0]);
  TIFFSetField(file, TIFFTAG_IMAGELENGTH, (uint32_t)grid->size[1]);
  TIFFSetField(file, TIFFTAG_ROWSPERSTRIP, (uint32_t)cone_io_band_rows(target));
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
  CONE_TRY(cone_io_for_each_band(slice, write_strip, &(page){file, 0}, error));
  return TIFFWriteDirectory(file) ? CONE_OK
                                  : cone_io_system_error(error, "write", TIFFFileName(file));
}

static cone_status write_slice(const cone_io_target *target, const cone_io_bands *slice,
                               cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_series_path(target, slice->rectangle.first[2], path, error));
  TIFF *file = create_file(target, path, 1);
  if (!file) {
    return cone_io_system_error(error, "create", path);
  }
  const cone_status status = write_page(target, file, slice, error);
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

static int is_ours(const char *folder, const char *name, const char *path) {
  (void)folder, (void)name;
  TIFF *file = open_quietly(path, "rm");
  const char *description = NULL;
  const int is_marked = file && TIFFGetField(file, TIFFTAG_IMAGEDESCRIPTION, &description) &&
                        strstr(description, "\nconebeam_version=");
  if (file) {
    TIFFClose(file);
  }
  return is_marked;
}

static cone_status write_all(const cone_io_target *target, cone_io_bands *slices,
                             cone_error *error) {
  TIFF *file = create_file(target, target->path, target->grid.size[2]);
  if (!file) {
    return cone_io_system_error(error, "create", target->path);
  }
  cone_status status = CONE_OK;
  for (int64_t slice = 0; slice < target->grid.size[2] && status == CONE_OK; slice++) {
    slices->rectangle.first[2] = slice;
    status = write_page(target, file, slices, error);
  }
  TIFFClose(file);
  return status;
}

const cone_io_format cone_io_format_tiff = {
    .name = "tiff", .describe = describe, .write_all = write_all};

const cone_io_format cone_io_format_tiff_stack = {.name = "tiff-stack",
                                                  .is_folder = 1,
                                                  .series_suffix = ".tif",
                                                  .describe = describe,
                                                  .write_slice = write_slice,
                                                  .read = cone_io_series_read,
                                                  .holds = holds_slices,
                                                  .is_ours = is_ours};
