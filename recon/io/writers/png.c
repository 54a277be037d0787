/* A folder with a 16-bit PNG for each slice. libpng takes a slice row by row, and fails by jumping
 * back to the latest setjmp. */
#define _GNU_SOURCE

#include <png.h>
#include <stdio.h>
#include <zlib.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/writers/bands.h"

#define PROGRAM "conebeam"

typedef struct png_writer {
  const char *path;
  png_structp png;
  png_infop info;
} png_writer;

static void fail(png_structp png, const char *message) {
  (void)message; /* errno has the cause */
  png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message) {
  (void)png, (void)message;
}

static cone_status write_header(const png_writer *writer, const cone_grid *grid, FILE *file,
                                cone_error *error) {
  png_structp png = writer->png;
  if (setjmp(png_jmpbuf(png))) {
    return cone_io_system_error(error, "write", writer->path);
  }
  png_init_io(png, file);
  /* Noise holds no repeated strings, so one filter and a search for runs lose little. */
  png_set_filter(png, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_SUB);
  png_set_compression_strategy(png, Z_RLE);
  png_set_IHDR(png, writer->info, grid->size[0], grid->size[1], 16, PNG_COLOR_TYPE_GRAY,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  /* ITK reads these two numbers as millimetres, whatever the unit. */
  png_set_sCAL(png, writer->info, PNG_SCALE_METER, grid->spacing[0], grid->spacing[1]);
  const png_text mark = {
      .compression = PNG_TEXT_COMPRESSION_NONE, .key = "Software", .text = PROGRAM};
  png_set_text(png, writer->info, &mark, 1);
  png_write_info(png, writer->info);
  if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
    png_set_swap(png);
  }
  return CONE_OK;
}

static cone_status write_band(void *user, const cone_region *band, const void *pixels,
                              int64_t bytes, cone_error *error) {
  const png_writer *writer = user;
  if (setjmp(png_jmpbuf(writer->png))) {
    return cone_io_system_error(error, "write", writer->path);
  }
  for (int64_t row = 0; row < band->size[1]; row++) {
    png_write_row(writer->png, (png_const_bytep)pixels + row * (bytes / band->size[1]));
  }
  return CONE_OK;
}

static cone_status write_end(const png_writer *writer, cone_error *error) {
  if (setjmp(png_jmpbuf(writer->png))) {
    return cone_io_system_error(error, "write", writer->path);
  }
  png_write_end(writer->png, NULL);
  return CONE_OK;
}

static cone_status write_image(png_writer *writer, const cone_io_bands *slice, FILE *file,
                               cone_error *error) {
  CONE_TRY(write_header(writer, &slice->target->grid, file, error));
  CONE_TRY(cone_io_for_each_band(slice, write_band, writer, error));
  return write_end(writer, error);
}

static cone_status write_slice(const cone_io_target *target, const cone_io_bands *slice,
                               cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_series_path(target, slice->rectangle.first[2], path, error));
  FILE *file = fopen(path, "wbe");
  if (!file) {
    return cone_io_system_error(error, "create", path);
  }
  png_writer writer = {
      path, png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail, ignore_warning), NULL};
  writer.info = png_create_info_struct(writer.png);
  const cone_status status =
      writer.info ? write_image(&writer, slice, file, error) : cone_io_out_of_memory(error);
  png_destroy_write_struct(&writer.png, &writer.info);
  if (fclose(file) != 0 && status == CONE_OK) {
    return cone_io_system_error(error, "write", path);
  }
  cone_io_start_flush(path, 0);
  return status;
}

static cone_status read_rectangle(const cone_io_target *target, const cone_region *region,
                                  void *pixels, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  cone_io_image_file file;
  CONE_TRY(cone_io_series_path(target, region->first[2], path, error));
  CONE_TRY(cone_io_image_file_open(path, &target->allocator, &file, error));
  cone_region rectangle = *region;
  rectangle.first[2] = 0;
  const cone_status status =
      file.type == target->type
          ? cone_io_image_file_read(&file, &rectangle, pixels, error)
          : cone_error_set(error, CONE_IO_ERROR, "%s is no slice of this volume", path);
  cone_io_image_file_close(&file);
  return status;
}

static int is_whole(const cone_io_target *target, const char *path) {
  (void)target;
  static const char last_chunk[] = "IEND\xae\x42\x60\x82";
  return cone_io_file_ends_with(path, last_chunk, sizeof last_chunk - 1);
}

static int holds_slices(const cone_io_target *target, const cone_region *box) {
  return cone_io_series_holds(target, box, is_whole);
}

/* The slices of release 0.1.0 have no mark, so the report beside their folder stands for one. */
static int is_ours(const char *folder, const char *name, const char *path) {
  (void)name;
  char report[CONE_IO_PATH_SIZE];
  return cone_io_file_mentions(path, PROGRAM) ||
         (cone_io_make_path(report, NULL, "%s.json", folder) == CONE_OK &&
          cone_io_file_mentions(report, "\"" PROGRAM "\": \"0.1.0\""));
}

const cone_io_format cone_io_format_png_stack = {.name = "png-stack",
                                                 .only_16_bit = 1,
                                                 .only_unsigned = 1,
                                                 .is_folder = 1,
                                                 .series_suffix = ".png",
                                                 .write_slice = write_slice,
                                                 .read = read_rectangle,
                                                 .holds = holds_slices,
                                                 .is_ours = is_ours};
