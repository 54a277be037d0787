/* TIFF, as one file with a page for each slice or as a folder with a file for each.
 *
 *   header | the pixels of all pages | the description | for each page: its tables, its directory
 *
 * libtiff cannot write pages out of order, and ImageJ needs their pixels in one run, so the layout
 * is made here (TIFF 6.0 section 2; BigTIFF has the same with words of 8 bytes). The description is
 * in the form that ImageJ and tifffile read.
 */
#include <math.h>
#include <string.h>
#include <tiffio.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"
#include "recon/io/writers/bands.h"
#include "recon/io/writers/format.h"

#define MILLIMETRES_PER_CENTIMETRE 10.0

enum {
  PAGE_OVERHEAD = 4096, /* at least the tags of a page */
  MOST_TAGS = 15,
  RATIONAL_SIZE = 8
};

static void add_description(cone_io_target *target, int64_t pages) {
  const cone_grid *grid = &target->grid;
  cone_io_add_to_header(target, "ImageJ=1.54\n");
  if (pages > 1) {
    cone_io_add_to_header(target, "images=%lld\nslices=%lld\n", (long long)pages, (long long)pages);
  }
  cone_io_add_to_header(target, "unit=cm\nspacing=%.17g\n",
                        grid->spacing[2] / MILLIMETRES_PER_CENTIMETRE);
  /* ImageJ gives signed pixels a calibration of its own, which these keys would replace. */
  if (target->type == CONE_UINT16) {
    cone_io_add_to_header(target, "cf=0\nc0=%.17g\nc1=%.17g\n", target->intercept, target->slope);
  }
  if (target->type != CONE_FLOAT32) {
    cone_io_add_to_header(target, "vunit=%s\n", target->unit);
  }
  cone_io_add_to_header(target, "conebeam_version=%d\nspacing_mm=%.17g %.17g %.17g\n",
                        cone_io_keys_version(target), grid->spacing[0], grid->spacing[1],
                        grid->spacing[2]);
  cone_io_add_to_header(target, "origin_mm=%.17g %.17g %.17g\ndirection=", grid->origin[0],
                        grid->origin[1], grid->origin[2]);
  for (int element = 0; element < 9; element++) {
    cone_io_add_to_header(target, "%.17g%c", grid->direction[element], element < 8 ? ' ' : '\n');
  }
}

static cone_status describe_pages(cone_io_target *target, cone_error *error) {
  (void)error;
  add_description(target, target->grid.size[2]);
  return CONE_OK;
}

static cone_status describe_slice(cone_io_target *target, cone_error *error) {
  (void)error;
  add_description(target, 1);
  return CONE_OK;
}

typedef struct layout {
  int64_t pages, strips;
  int64_t word;                   /* bytes of an offset */
  int64_t pixels, description;    /* where they start */
  int64_t blocks;                 /* where the first page's tables start */
  int64_t table_size, block_size; /* of a page's tables, and of those with its directory */
  int64_t end;
} layout;

static layout get_layout(const cone_io_target *target, int64_t pages) {
  /* The tables of strips take far less than a thousandth of the pixels. */
  const int64_t page_bytes = cone_io_slice_bytes(target) * 1001 / 1000 + PAGE_OVERHEAD;
  layout file = {.pages = pages, .word = pages * page_bytes > UINT32_MAX ? 8 : 4};
  file.strips = cone_divide_up(target->grid.size[1], cone_io_band_rows(target));
  file.pixels = 2 * file.word;
  file.description = file.pixels + pages * cone_io_slice_bytes(target);
  file.blocks = cone_round_up(file.description + target->header_size + 1, 8);
  file.table_size = 2 * (file.strips * file.word + RATIONAL_SIZE);
  file.block_size =
      file.table_size + (file.word == 8 ? 8 : 2) + MOST_TAGS * (4 + 2 * file.word) + file.word;
  file.end = file.blocks + pages * file.block_size;
  return file;
}

static char *put(char *to, int64_t value, int64_t size) {
  for (int64_t byte = 0; byte < size; byte++) {
    *to++ = (char)(value >> 8 * byte);
  }
  return to;
}

/* Pixels to the centimetre. Some readers take both numbers as signed. */
static int64_t get_resolution(double spacing) {
  const double value = fmin(MILLIMETRES_PER_CENTIMETRE / spacing, INT32_MAX);
  const int64_t denominator = (int64_t)(INT32_MAX / fmax(value, 1));
  return llround(value * (double)denominator) | denominator << 32;
}

static int get_sample_format(const cone_io_target *target) {
  return target->type == CONE_FLOAT32 ? SAMPLEFORMAT_IEEEFP
         : target->type == CONE_INT16 ? SAMPLEFORMAT_INT
                                      : SAMPLEFORMAT_UINT;
}

static void make_block(const cone_io_target *target, const layout *file, int64_t page,
                       char *block) {
  const cone_grid *grid = &target->grid;
  const int64_t word = file->word, strips = file->strips,
                place = file->blocks + page * file->block_size;
  const int64_t bytes = cone_io_slice_bytes(target), first = file->pixels + page * bytes;
  const int64_t strip_bytes = bytes / grid->size[1] * cone_io_band_rows(target);
  const int64_t across = get_resolution(grid->spacing[0]), down = get_resolution(grid->spacing[1]);
  memset(block, 0, file->block_size);
  char *end = put(put(block, across, RATIONAL_SIZE), down, RATIONAL_SIZE);
  const int64_t tables = place + (end - block);
  for (int64_t strip = 0; strip < strips; strip++) {
    end = put(end, first + strip * strip_bytes, word);
  }
  for (int64_t strip = 0; strip < strips; strip++) {
    end = put(end, cone_min(strip_bytes, bytes - strip * strip_bytes), word);
  }

  /* A value that fits a word stands in its entry. Any other is given by its offset. */
  const int is_big = word == 8, offset_type = is_big ? TIFF_LONG8 : TIFF_LONG;

  const struct {
    int tag, type;
    int64_t count, value;
  } entries[MOST_TAGS] = {
      {TIFFTAG_IMAGEWIDTH, TIFF_LONG, 1, grid->size[0]},
      {TIFFTAG_IMAGELENGTH, TIFF_LONG, 1, grid->size[1]},
      {TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 1, INT64_C(8) * cone_pixel_size(target->type)},
      {TIFFTAG_COMPRESSION, TIFF_SHORT, 1, COMPRESSION_NONE},
      {TIFFTAG_PHOTOMETRIC, TIFF_SHORT, 1, PHOTOMETRIC_MINISBLACK},
      {TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, target->header_size + 1, file->description},
      {TIFFTAG_STRIPOFFSETS, offset_type, strips, strips == 1 ? first : tables},
      {TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, 1, 1},
      {TIFFTAG_ROWSPERSTRIP, TIFF_LONG, 1, cone_io_band_rows(target)},
      {TIFFTAG_STRIPBYTECOUNTS, offset_type, strips, strips == 1 ? bytes : tables + strips * word},
      {TIFFTAG_XRESOLUTION, TIFF_RATIONAL, 1, is_big ? across : place},
      {TIFFTAG_YRESOLUTION, TIFF_RATIONAL, 1, is_big ? down : place + RATIONAL_SIZE},
      {TIFFTAG_PLANARCONFIG, TIFF_SHORT, 1, PLANARCONFIG_CONTIG},
      {TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, 1, RESUNIT_CENTIMETER},
      {TIFFTAG_SAMPLEFORMAT, TIFF_SHORT, 1, get_sample_format(target)}};

  end = put(end, MOST_TAGS - (page > 0), is_big ? 8 : 2);
  for (int index = 0; index < MOST_TAGS; index++) {
    if (page == 0 || entries[index].tag != TIFFTAG_IMAGEDESCRIPTION) {
      end = put(put(end, entries[index].tag, 2), entries[index].type, 2);
      end = put(put(end, entries[index].count, word), entries[index].value, word);
    }
  }
  put(end, page + 1 < file->pages ? place + file->block_size + file->table_size : 0, word);
}

/* Makes a file of `size` bytes that starts with the header. */
static cone_status create_file(const layout *file, const char *path, int64_t size,
                               cone_error *error) {
  char header[16];
  char *end = put(header, TIFF_LITTLEENDIAN, 2);
  end = file->word == 8 ? put(put(end, TIFF_VERSION_BIG, 2), file->word, 4)
                        : put(end, TIFF_VERSION_CLASSIC, 2);
  put(end, file->blocks + file->table_size, file->word);
  return cone_io_create_file(path, header, file->pixels, size, error);
}

static cone_status write_tags(const cone_io_target *target, const layout *file, const char *path,
                              cone_error *error) {
  CONE_TRY(cone_io_write_file_at(path, file->description, target->header, target->header_size + 1,
                                 error));
  void *block;
  CONE_TRY(cone_io_target_allocate(target, file->block_size, &block, error));
  cone_status status = CONE_OK;
  for (int64_t page = 0; page < file->pages && status == CONE_OK; page++) {
    make_block(target, file, page, block);
    status = cone_io_write_file_at(path, file->blocks + page * file->block_size, block,
                                   file->block_size, error);
  }
  cone_hal_release(&target->allocator, block);
  return status;
}

static layout layout_of_pages(const cone_io_target *target) {
  return get_layout(target, target->grid.size[2]);
}

static int64_t size_of_pages(const cone_io_target *target) {
  return layout_of_pages(target).end;
}

static cone_status create_pages(const cone_io_target *target, cone_error *error) {
  const layout file = layout_of_pages(target);
  return create_file(&file, target->path, file.end, error);
}

static cone_status write_pages(const cone_io_target *target, const cone_region *region,
                               const void *pixels, cone_error *error) {
  return cone_io_write_box(target->path, layout_of_pages(target).pixels, target->grid.size,
                           cone_pixel_size(target->type), region, pixels, error);
}

static cone_status read_pages(const cone_io_target *target, const cone_region *region, void *pixels,
                              cone_error *error) {
  return cone_io_read_box(target->path, layout_of_pages(target).pixels, target->grid.size,
                          cone_pixel_size(target->type), region, pixels, error);
}

static int holds_pages(const cone_io_target *target, const cone_region *box) {
  (void)box;
  return cone_io_length_of(target->path) == size_of_pages(target);
}

static cone_status finish_pages(const cone_io_target *target, cone_error *error) {
  const layout file = layout_of_pages(target);
  return write_tags(target, &file, target->path, error);
}

static cone_status write_slice(const cone_io_target *target, const cone_io_bands *slice,
                               cone_error *error) {
  const layout file = get_layout(target, 1);
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_series_path(target, slice->rectangle.first[2], path, error));
  CONE_TRY(create_file(&file, path, file.pixels, error));
  CONE_TRY(cone_io_write_bands(slice, path, file.pixels, error));
  return write_tags(target, &file, path, error);
}

static cone_status read_slice(const cone_io_target *target, const cone_region *region, void *pixels,
                              cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_series_path(target, region->first[2], path, error));
  cone_region rectangle = *region;
  rectangle.first[2] = 0;
  return cone_io_read_box(path, get_layout(target, 1).pixels, target->grid.size,
                          cone_pixel_size(target->type), &rectangle, pixels, error);
}

static int stay_quiet(TIFF *file, void *user, const char *module, const char *format,
                      va_list arguments) {
  (void)file, (void)user, (void)module, (void)format, (void)arguments;
  return 1;
}

/* The tags follow the pixels, so a file that is cut off does not open. */
static int is_whole(const cone_io_target *target, const char *path) {
  (void)target;
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (!options) {
    return 0;
  }
  TIFFOpenOptionsSetErrorHandlerExtR(options, stay_quiet, NULL);
  TIFFOpenOptionsSetWarningHandlerExtR(options, stay_quiet, NULL);
  TIFF *file = TIFFOpenExt(path, "rm", options);
  TIFFOpenOptionsFree(options);
  const char *description = NULL;
  const int is_marked = file && TIFFGetField(file, TIFFTAG_IMAGEDESCRIPTION, &description) &&
                        strstr(description, "\nconebeam_version=");
  if (file) {
    TIFFClose(file);
  }
  return is_marked;
}

static int holds_slices(const cone_io_target *target, const cone_region *box) {
  return cone_io_series_holds(target, box, is_whole);
}

static int is_ours(const char *folder, const char *name, const char *path) {
  (void)folder, (void)name;
  return is_whole(NULL, path);
}

const cone_io_format cone_io_format_tiff = {.name = "tiff",
                                            .disk = size_of_pages,
                                            .describe = describe_pages,
                                            .create = create_pages,
                                            .write = write_pages,
                                            .read = read_pages,
                                            .holds = holds_pages,
                                            .finish = finish_pages};

const cone_io_format cone_io_format_tiff_stack = {.name = "tiff-stack",
                                                  .is_folder = 1,
                                                  .series_suffix = ".tif",
                                                  .describe = describe_slice,
                                                  .write_slice = write_slice,
                                                  .read = read_slice,
                                                  .holds = holds_slices,
                                                  .is_ours = is_ours};
