/* PNG through libpng, which unlike ITK holds one row at a time, and can be kept from
 * printing. Spacing and values are those that ITK gives. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <png.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/colour.h"

#define DECODER_BYTES (1 << 20) /* libpng's rows and zlib's window, at the widest */

typedef struct png_reader {
  png_structp png;
  png_infop info;
  cone_error *error;
  int passes;
  int most_channels;
  cone_io_image_file found; /* the size, spacing and type in the header */
  png_bytep rows;           /* one row, or all of an interlaced image */
} png_reader;

static void fail(png_structp png, const char *message) {
  const png_reader *reader = png_get_error_ptr(png);
  (void)cone_error_set(reader->error, CONE_INVALID_ARGUMENT,
                       "it is cut off, or is no valid PNG: %s", message);
  png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message) {
  (void)png, (void)message;
}

static cone_status read_header(png_reader *reader) {
  png_structp png = reader->png;
  png_infop info = reader->info;
  png_read_info(png, info);
  cone_grid *grid = &reader->found.grid;
  grid->size[0] = png_get_image_width(png, info);
  grid->size[1] = png_get_image_height(png, info);
  int unit = 0;
  (void)png_get_sCAL(png, info, &unit, &grid->spacing[0], &grid->spacing[1]);
  const int bits = png_get_bit_depth(png, info);
  reader->found.type = bits == 16 ? CONE_UINT16 : CONE_UINT8;
  if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE) {
    png_set_palette_to_rgb(png);
  } else if (bits < 8) {
    png_set_expand_gray_1_2_4_to_8(png);
  }
  if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
    png_set_swap(png);
  }
  png_color_8p significant = NULL;
  if (png_get_sBIT(png, info, &significant)) {
    png_set_shift(png, significant);
  }
  reader->most_channels = png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY ? 1 : 4;
  reader->passes = png_set_interlace_handling(png);
  return CONE_OK;
}

static cone_status read_rows(png_reader *reader, const cone_io_image_file *file,
                             const cone_region *region, char *pixels) {
  const int64_t *size = file->grid.size, bytes = cone_pixel_size(file->type);
  if (memcmp(reader->found.grid.size, size, sizeof file->grid.size) != 0 ||
      reader->found.type != file->type) {
    return cone_error_set(reader->error, CONE_IO_ERROR, "the file has changed since it was opened");
  }
  png_read_update_info(reader->png, reader->info);
  const int channels = png_get_channels(reader->png, reader->info);
  const int is_interlaced = reader->passes > 1;
  const int64_t pitch = size[0] * channels * bytes, width = region->size[0] * bytes;
  if (!(reader->rows = cone_hal_allocate_zeros(
            &file->allocator, (is_interlaced ? size[1] : 1) * pitch, reader->error))) {
    return CONE_OUT_OF_MEMORY;
  }
  /* The rows after the band are decoded too, because the checksums follow them. */
  for (int pass = 1; pass <= reader->passes; ++pass) {
    for (int64_t row = 0; row < size[1]; ++row) {
      png_bytep decoded = reader->rows + (is_interlaced ? row * pitch : 0);
      png_read_row(reader->png, decoded, NULL);
      const int64_t place = row - region->first[1];
      if (pass == reader->passes && place >= 0 && place < region->size[1]) {
        const cone_io_samples samples = {decoded + region->first[0] * channels * bytes, channels,
                                         bytes, channels * bytes};
        CONE_TRY(cone_io_take_channel(file, &samples, region->size[0], pixels + place * width,
                                      reader->error));
      }
    }
  }
  png_read_end(reader->png, NULL);
  return CONE_OK;
}

/* libpng fails by jumping back here. */
static cone_status decode(png_reader *reader, const cone_io_image_file *file,
                          const cone_region *region, void *pixels) {
  if (setjmp(png_jmpbuf(reader->png))) {
    return CONE_INVALID_ARGUMENT;
  }
  CONE_TRY(read_header(reader));
  return region ? read_rows(reader, file, region, pixels) : CONE_OK;
}

/* Reads the header, and then `region` unless it is NULL. */
static cone_status run_reader(png_reader *reader, const cone_io_image_file *file,
                              const cone_region *region, void *pixels) {
  int descriptor = -1;
  CONE_TRY(cone_io_open_file(file->path, &descriptor, NULL, reader->error));
  FILE *stream = fdopen(descriptor, "rb");
  if (!stream) {
    close(descriptor);
    return cone_io_out_of_memory(reader->error);
  }
  reader->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, reader, fail, ignore_warning);
  reader->info = png_create_info_struct(reader->png);
  png_init_io(reader->png, stream);
  const cone_status status =
      reader->info ? decode(reader, file, region, pixels) : cone_io_out_of_memory(reader->error);
  png_destroy_read_struct(&reader->png, &reader->info, NULL);
  cone_hal_release(&file->allocator, reader->rows);
  (void)fclose(stream);
  return status;
}

static cone_status open_png(cone_io_image_file *file, cone_error *error) {
  png_reader reader = {.error = error, .found.grid = file->grid};
  CONE_TRY(run_reader(&reader, file, NULL, NULL));
  file->grid = reader.found.grid;
  file->type = reader.found.type;
  file->whole_views = 1;
  const int64_t view_bytes = file->grid.size[0] * file->grid.size[1] * cone_pixel_size(file->type);
  file->read_memory = reader.most_channels * (DECODER_BYTES + (reader.passes > 1 ? view_bytes : 0));
  return CONE_OK;
}

static cone_status read_png(const cone_io_image_file *file, const cone_region *region, void *pixels,
                            cone_error *error) {
  png_reader reader = {.error = error, .found.grid = file->grid};
  return run_reader(&reader, file, region, pixels);
}

const cone_io_image_format cone_io_png_format = {
    .extensions = (const char *const[]){".png", NULL},
    .open = open_png,
    .read = read_png,
};
