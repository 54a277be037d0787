/* TIFF through libtiff, which unlike ITK can read a band of a page. Spacing and the order of rows
 * are those that ITK gives. */
#define _POSIX_C_SOURCE 200809L
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tiffio.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/colour.h"
#include "recon/io/readers/packed.h"
#include "recon/io/readers/stack.h"
#include "recon/io/text/text.h"

#define MM_PER_INCH 25.4
#define MM_PER_CM 10.0
#define MAX_TAG_BYTES (64 << 20)
#define MOST_SAMPLES 4

typedef struct tiff_page {
  uint64_t directory;
  int64_t offset; /* of the pixels if they lie packed, else 0 */
  int bottom_up;
} tiff_page;

typedef struct tiff_file {
  int swapped;
  cone_pixel_type stored_type;
  double slope, intercept; /* of ImageJ's calibration; the slope is 0 if there is none */
  int64_t page_count;
  tiff_page pages[];
} tiff_file;

/* A file that libtiff has open, and the first error that it reported. */
typedef struct tiff_reader {
  TIFF *tiff;
  int64_t length;
  char complaint[256];
} tiff_reader;

/* The strips or the tiles of a page. */
typedef struct tiff_blocks {
  uint32_t width, height;
  int samples;   /* of a pixel */
  int planes;    /* 1, or `samples` if each has blocks of its own */
  int64_t bytes; /* of a block, with all its planes */
} tiff_blocks;

static int note_error(TIFF *tiff, void *user, const char *module, const char *format,
                      va_list arguments) {
  (void)tiff, (void)module;
  tiff_reader *reader = user;
  if (reader && !reader->complaint[0]) {
    (void)vsnprintf(reader->complaint, sizeof reader->complaint, format, arguments);
  }
  return 1;
}

static cone_status damaged(const tiff_reader *reader, cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "it is cut off, or is no valid TIFF%s%s",
                        reader->complaint[0] ? ": " : "", reader->complaint);
}

/* The mode always has "m": a mapped file would count as resident memory. */
static cone_status start_reader(const char *path, const char *mode, tmsize_t largest_allocation,
                                tiff_reader *reader, cone_error *error) {
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(path, &descriptor, &reader->length, error));
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (options) {
    TIFFOpenOptionsSetErrorHandlerExtR(options, note_error, reader);
    TIFFOpenOptionsSetWarningHandlerExtR(options, note_error, NULL);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, largest_allocation);
    reader->tiff = TIFFFdOpenExt(descriptor, cone_io_base_name(path), mode, options);
    TIFFOpenOptionsFree(options);
  }
  if (!reader->tiff) {
    close(descriptor);
    return options ? damaged(reader, error) : cone_io_out_of_memory(error);
  }
  return CONE_OK;
}

static uint16_t short_tag(TIFF *tiff, uint32_t tag, uint16_t otherwise) {
  (void)TIFFGetField(tiff, tag, &otherwise);
  return otherwise;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag, uint32_t otherwise) {
  (void)TIFFGetField(tiff, tag, &otherwise);
  return otherwise;
}

/* libtiff can decode such a page to RGB. */
static int is_jpeg_in_colour(TIFF *tiff) {
  return short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) == PHOTOMETRIC_YCBCR &&
         short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_JPEG;
}

/* The one further sample of a grey page may also be a second image, and must say that it is not. */
static int has_alpha(TIFF *tiff) {
  uint16_t count = 0;
  const uint16_t *kinds = NULL;
  return short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) == MOST_SAMPLES ||
         (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1 &&
          kinds[0] != EXTRASAMPLE_UNSPECIFIED);
}

static cone_status find_type(TIFF *tiff, cone_pixel_type *type, cone_error *error) {
  static const struct {
    uint16_t format;
    cone_pixel_type type;
  } types[] = {{SAMPLEFORMAT_UINT, CONE_UINT8},    {SAMPLEFORMAT_UINT, CONE_UINT16},
               {SAMPLEFORMAT_UINT, CONE_UINT32},   {SAMPLEFORMAT_INT, CONE_INT16},
               {SAMPLEFORMAT_INT, CONE_INT32},     {SAMPLEFORMAT_IEEEFP, CONE_FLOAT32},
               {SAMPLEFORMAT_IEEEFP, CONE_FLOAT64}};

  const uint16_t samples = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
  const uint16_t photometric = short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const int is_colour = photometric == PHOTOMETRIC_RGB || is_jpeg_in_colour(tiff);
  if (samples > MOST_SAMPLES ||
      (samples != (is_colour ? 3 : 1) && samples != (is_colour ? 3 : 1) + has_alpha(tiff))) {
    return cone_io_refuse_colour(error);
  }
  const uint16_t bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1);
  const uint16_t format = short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
  for (size_t index = 0; index < sizeof types / sizeof types[0]; ++index) {
    if (types[index].format == format && 8 * cone_pixel_size(types[index].type) == bits) {
      *type = types[index].type;
      return CONE_OK;
    }
  }
  return cone_error_set(error, CONE_UNSUPPORTED,
                        "%d-bit pixels of sample format %d are not supported", bits, format);
}

static void find_spacing(TIFF *tiff, double spacing[2]) {
  const uint16_t unit = short_tag(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE);
  float across = 1, down = 1;
  (void)TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &across);
  (void)TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &down);
  if ((unit == RESUNIT_INCH || unit == RESUNIT_CENTIMETER) && across > 0 && down > 0) {
    const double length = unit == RESUNIT_INCH ? MM_PER_INCH : MM_PER_CM;
    spacing[0] = length / across;
    spacing[1] = length / down;
  }
}

static cone_status find_blocks(const tiff_reader *reader, const cone_io_image_file *file,
                               tiff_blocks *blocks, cone_error *error) {
  TIFF *tiff = reader->tiff;
  const int64_t *size = file->grid.size;
  const uint32_t strip_rows = cone_min(long_tag(tiff, TIFFTAG_ROWSPERSTRIP, UINT32_MAX), size[1]);
  blocks->width = TIFFIsTiled(tiff) ? long_tag(tiff, TIFFTAG_TILEWIDTH, 0) : size[0];
  blocks->height = TIFFIsTiled(tiff) ? long_tag(tiff, TIFFTAG_TILELENGTH, 0) : strip_rows;
  if (cone_io_check_image_size((int64_t[]){blocks->width, blocks->height, 1}, NULL) != CONE_OK) {
    return damaged(reader, error);
  }
  blocks->samples = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
  const int is_planar =
      short_tag(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE;
  blocks->planes = is_planar ? blocks->samples : 1;
  blocks->bytes =
      (int64_t)blocks->width * blocks->height * blocks->samples * cone_pixel_size(file->type);
  return CONE_OK;
}

/* Checks that the file holds all blocks of the current page, and finds out if they lie packed. */
static cone_status locate_pixels(const tiff_reader *reader, cone_io_image_file *file,
                                 tiff_page *page, cone_error *error) {
  TIFF *tiff = reader->tiff;
  tiff_blocks blocks = {0};
  CONE_TRY(find_blocks(reader, file, &blocks, error));
  const uint16_t compression = short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  if (!TIFFIsCODECConfigured(compression)) {
    return cone_error_set(error, CONE_UNSUPPORTED, "compression %d is not supported", compression);
  }
  int packed = compression == COMPRESSION_NONE && !TIFFIsTiled(tiff) && blocks.samples == 1 &&
               short_tag(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) == FILLORDER_MSB2LSB;
  const uint64_t start = TIFFGetStrileOffset(tiff, 0);
  const uint32_t count = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  for (uint32_t block = 0; block < count; ++block) {
    const uint64_t offset = TIFFGetStrileOffset(tiff, block);
    const uint64_t bytes = TIFFGetStrileByteCount(tiff, block);
    if (offset == 0 || bytes == 0 || offset > INT64_MAX / 2 || bytes > INT64_MAX / 2) {
      return damaged(reader, error);
    }
    CONE_TRY(cone_io_check_length(reader->length, (int64_t)(offset + bytes), error));
    packed = packed && offset == start + (uint64_t)block * blocks.bytes;
  }
  page->offset = packed ? (int64_t)start : 0;
  file->whole_views |= !packed && blocks.height >= file->grid.size[1];
  /* libtiff holds a block as it is stored, and we hold it decoded. */
  file->read_memory = cone_max(file->read_memory, packed ? CONE_IO_CHUNK_BYTES : 2 * blocks.bytes);
  const int64_t bytes = file->grid.size[0] * file->grid.size[1] * cone_pixel_size(file->type);
  return packed ? cone_io_check_length(reader->length, page->offset + bytes, error) : CONE_OK;
}

static cone_status append_page(cone_io_image_file *file, tiff_page page, cone_error *error) {
  tiff_file *state = file->state;
  const int64_t count = state->page_count;
  if (count == CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it has over %d pages", CONE_MAX_VIEWS);
  }
  if ((count & (count - 1)) == 0) {
    if (!(state = realloc(file->state, sizeof *state + cone_max(2 * count, 1) * sizeof page))) {
      return cone_io_out_of_memory(error);
    }
    file->state = state;
  }
  state->pages[state->page_count++] = page;
  file->grid.size[2] = state->page_count;
  return CONE_OK;
}

static cone_status add_current_page(const tiff_reader *reader, cone_io_image_file *file,
                                    cone_error *error) {
  TIFF *tiff = reader->tiff;
  int64_t *size = file->grid.size;
  const int64_t columns = long_tag(tiff, TIFFTAG_IMAGEWIDTH, 0);
  const int64_t rows = long_tag(tiff, TIFFTAG_IMAGELENGTH, 0);
  cone_pixel_type type = CONE_FLOAT32;
  CONE_TRY(find_type(tiff, &type, error));
  if (((const tiff_file *)file->state)->page_count == 0) {
    size[0] = columns;
    size[1] = rows;
    file->type = type;
    find_spacing(tiff, file->grid.spacing);
    CONE_TRY(cone_io_check_image_size(size, error));
  } else if (columns != size[0] || rows != size[1] || type != file->type) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "page %lld differs from the first in its size or pixel type",
                          (long long)size[2] + 1);
  }
  const uint16_t orientation = short_tag(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  if (orientation != ORIENTATION_TOPLEFT && orientation != ORIENTATION_BOTLEFT) {
    return cone_error_set(error, CONE_UNSUPPORTED, "orientation %d is not supported", orientation);
  }
  tiff_page page = {TIFFCurrentDirOffset(tiff), 0, orientation == ORIENTATION_BOTLEFT};
  CONE_TRY(locate_pixels(reader, file, &page, error));
  return append_page(file, page, error);
}

/* Past 4 GB, ImageJ writes one directory, and says in its description how many pages follow. */
static cone_status add_imagej_pages(const tiff_reader *reader, cone_io_image_file *file,
                                    cone_error *error) {
  static const char program[] = "ImageJ=", key[] = "\nimages=";
  tiff_page page = ((const tiff_file *)file->state)->pages[0];
  const char *description = NULL;
  if (page.offset == 0 || !TIFFGetField(reader->tiff, TIFFTAG_IMAGEDESCRIPTION, &description) ||
      strncmp(description, program, strlen(program)) != 0 ||
      !(description = strstr(description, key))) {
    return CONE_OK;
  }
  const int64_t count = strtoll(description + strlen(key), NULL, 10);
  const int64_t bytes = file->grid.size[0] * file->grid.size[1] * cone_pixel_size(file->type);
  /* A single page that was cut out of a stack may have kept the description. */
  if (page.offset + 2 * bytes > reader->length) {
    return CONE_OK;
  }
  while (file->grid.size[2] < count) {
    page.offset += bytes;
    CONE_TRY(cone_io_check_length(reader->length, page.offset + bytes, error));
    CONE_TRY(append_page(file, page, error));
  }
  return CONE_OK;
}

/* Leaves *value as it is if the description has no such line. `key` is like "\nc0=". */
static void read_imagej_number(const char *description, const char *key, double *value) {
  const char *found = strstr(description, key);
  if (found) {
    found += strlen(key);
    (void)cone_io_span_number((cone_io_span){found, (int)strcspn(found, "\n")}, value);
  }
}

/* ImageJ stores signed 16-bit pixels as unsigned ones, with the straight line c0 + c1 x back to
 * them. conebeam's own 16-bit volumes have such a line too, and are read as their levels. */
static cone_status find_calibration(TIFF *tiff, tiff_file *state, cone_error *error) {
  const char *description = NULL;
  double function = -1, intercept = 0, slope = 1;
  if (TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description) &&
      cone_io_starts_with(description, "ImageJ=") && !strstr(description, "\nconebeam_version=")) {
    read_imagej_number(description, "\ncf=", &function);
    read_imagej_number(description, "\nc0=", &intercept);
    read_imagej_number(description, "\nc1=", &slope);
  }
  if (function > 0) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "ImageJ's calibration cf=%g is no straight line; convert it to 32-bit",
                          function);
  }
  state->slope = slope == 1 && intercept == 0 ? 0 : slope;
  state->intercept = intercept;
  return CONE_OK;
}

/* Sets the type that reading gives, and what the tags say about the pixels' meaning. */
static void describe_values(int zero_is_white, cone_io_image_file *file) {
  tiff_file *state = file->state;
  state->stored_type = file->type;
  if (state->slope == 0) {
    file->white_level = !zero_is_white              ? 0
                        : file->type == CONE_UINT8  ? UINT8_MAX
                        : file->type == CONE_UINT16 ? UINT16_MAX
                                                    : 0;
  } else if (file->type == CONE_UINT16 && state->slope == 1 && state->intercept == INT16_MIN) {
    file->type = CONE_INT16;
  } else {
    file->read_memory += file->grid.size[0] * file->grid.size[1] * cone_pixel_size(file->type);
    file->type = CONE_FLOAT32;
  }
}

static cone_status add_pages(tiff_reader *reader, cone_io_image_file *file, cone_error *error) {
  TIFF *tiff = reader->tiff;
  if (!(file->state = calloc(1, sizeof(tiff_file)))) {
    return cone_io_out_of_memory(error);
  }
  ((tiff_file *)file->state)->swapped = TIFFIsByteSwapped(tiff);
  CONE_TRY(find_calibration(tiff, file->state, error));
  file->grid.size[2] = 1;
  for (;;) {
    const int is_thumbnail =
        (long_tag(tiff, TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
    const int is_last = TIFFLastDirectory(tiff);
    const int64_t before = ((const tiff_file *)file->state)->page_count;
    if (!is_thumbnail || (is_last && before == 0)) {
      CONE_TRY(add_current_page(reader, file, error));
    }
    if (is_last) {
      return before == 0 ? add_imagej_pages(reader, file, error) : CONE_OK;
    }
    reader->complaint[0] = '\0';
    if (!TIFFReadDirectory(tiff)) {
      return damaged(reader, error);
    }
  }
}

static cone_status open_tiff(cone_io_image_file *file, cone_error *error) {
  tiff_reader reader = {0};
  CONE_TRY(start_reader(file->path, "rmc", MAX_TAG_BYTES, &reader, error));
  cone_status status = CONE_OK;
  const uint16_t photometric = short_tag(reader.tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  if (photometric == PHOTOMETRIC_PALETTE) {
    file->format = &cone_io_itk_format; /* which looks the pixels up */
    status = file->format->open(file, error);
  } else if ((status = add_pages(&reader, file, error)) == CONE_OK) {
    describe_values(photometric == PHOTOMETRIC_MINISWHITE, file);
  }
  TIFFClose(reader.tiff);
  return status;
}

/* Decodes the block whose first pixel is (left, top), and copies what `region` has of it. */
static cone_status read_block(const tiff_reader *reader, const cone_io_image_file *file,
                              const tiff_blocks *blocks, int64_t left, int64_t top, char *block,
                              const cone_region *region, char *pixels, cone_error *error) {
  TIFF *tiff = reader->tiff;
  const int64_t bytes = cone_pixel_size(file->type), plane_bytes = blocks->bytes / blocks->planes;
  const int64_t pixel_step = bytes * blocks->samples / blocks->planes;
  const int64_t first = cone_max(left, region->first[0]);
  const int64_t end = cone_min(left + blocks->width, region->first[0] + region->size[0]);
  const int64_t bottom = cone_min(top + blocks->height, region->first[1] + region->size[1]);
  for (int plane = 0; plane < blocks->planes; ++plane) {
    char *to = block + plane * plane_bytes;
    const tmsize_t decoded =
        TIFFIsTiled(tiff)
            ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), to, plane_bytes)
            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), to, plane_bytes);
    if (decoded < (bottom - top) * blocks->width * pixel_step) {
      return damaged(reader, error);
    }
  }
  for (int64_t row = cone_max(top, region->first[1]); row < bottom; ++row) {
    const int64_t to = (row - region->first[1]) * region->size[0] + first - region->first[0];
    const int64_t from = (row - top) * blocks->width + first - left;
    const cone_io_samples samples = {block + from * pixel_step, blocks->samples,
                                     blocks->planes > 1 ? plane_bytes : bytes, pixel_step};
    CONE_TRY(cone_io_take_channel(file, &samples, end - first, pixels + to * bytes, error));
  }
  return CONE_OK;
}

static cone_status read_blocks(const tiff_reader *reader, const cone_io_image_file *file,
                               const cone_region *region, void *pixels, cone_error *error) {
  tiff_blocks blocks = {0};
  CONE_TRY(find_blocks(reader, file, &blocks, error));
  if (is_jpeg_in_colour(reader->tiff)) {
    (void)TIFFSetField(reader->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  }
  char *block = cone_hal_allocate(&file->allocator, blocks.bytes, error);
  cone_status status = block ? CONE_OK : CONE_OUT_OF_MEMORY;
  const int64_t *first = region->first, *size = region->size;
  for (int64_t top = first[1] - first[1] % blocks.height; top < first[1] + size[1];
       top += blocks.height) {
    for (int64_t left = first[0] - first[0] % blocks.width;
         status == CONE_OK && left < first[0] + size[0]; left += blocks.width) {
      status = read_block(reader, file, &blocks, left, top, block, region, pixels, error);
    }
  }
  cone_hal_release(&file->allocator, block);
  return status;
}

static cone_status read_stored(const cone_io_image_file *file, const tiff_page *page,
                               const cone_region *region, void *pixels, cone_error *error) {
  if (page->offset != 0) {
    const cone_io_packed_view view = {page->offset, file->grid.size[0], file->type,
                                      ((const tiff_file *)file->state)->swapped, &file->allocator};
    int descriptor = -1;
    CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, error));
    const cone_status status = cone_io_read_packed(descriptor, &view, region, pixels, error);
    close(descriptor);
    return status;
  }
  tiff_reader reader = {0};
  CONE_TRY(start_reader(file->path, "rmch", MAX_TAG_BYTES + file->read_memory, &reader, error));
  const cone_status status = TIFFSetSubDirectory(reader.tiff, page->directory)
                                 ? read_blocks(&reader, file, region, pixels, error)
                                 : damaged(&reader, error);
  TIFFClose(reader.tiff);
  return status;
}

static void reverse_rows(char *pixels, int64_t rows, int64_t row_bytes) {
  for (int64_t row = 0; row < rows / 2; ++row) {
    char *upper = pixels + row * row_bytes, *lower = pixels + (rows - 1 - row) * row_bytes;
    for (int64_t index = 0; index < row_bytes; ++index) {
      const char byte = upper[index];
      upper[index] = lower[index];
      lower[index] = byte;
    }
  }
}

static cone_status read_upright(const cone_io_image_file *file, const cone_region *region,
                                void *pixels, cone_error *error) {
  const tiff_page *page = &((const tiff_file *)file->state)->pages[region->first[2]];
  cone_region stored = *region;
  if (page->bottom_up) {
    stored.first[1] = file->grid.size[1] - region->first[1] - region->size[1];
  }
  CONE_TRY(read_stored(file, page, &stored, pixels, error));
  if (page->bottom_up) {
    reverse_rows(pixels, region->size[1], region->size[0] * cone_pixel_size(file->type));
  }
  return CONE_OK;
}

static cone_status read_tiff(const cone_io_image_file *file, const cone_region *region,
                             void *pixels, cone_error *error) {
  const tiff_file *state = file->state;
  const int64_t count = region->size[0] * region->size[1];
  if (state->slope == 0 || file->type == CONE_INT16) {
    CONE_TRY(read_upright(file, region, pixels, error));
    for (int64_t index = 0; state->slope != 0 && index < count; ++index) {
      ((int16_t *)pixels)[index] = (int16_t)(((const uint16_t *)pixels)[index] + INT16_MIN);
    }
    return CONE_OK;
  }
  cone_io_image_file as_stored = *file;
  as_stored.type = state->stored_type;
  void *stored =
      cone_hal_allocate(&file->allocator, count * cone_pixel_size(as_stored.type), error);
  const cone_status status =
      stored ? read_upright(&as_stored, region, stored, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    float *values = pixels;
    cone_io_to_floats(stored, as_stored.type, count, values);
    for (int64_t index = 0; index < count; ++index) {
      values[index] = (float)(state->intercept + state->slope * values[index]);
    }
  }
  cone_hal_release(&file->allocator, stored);
  return status;
}

const cone_io_image_format cone_io_tiff_format = {
    .extensions = (const char *const[]){".tif", ".tiff", NULL},
    .open = open_tiff,
    .read = read_tiff,
};
