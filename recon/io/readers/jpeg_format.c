#include "recon/io/readers/jpeg_format.h"

#include <setjmp.h>
#include <stdio.h>

#include <jconfig.h> /* the codes in jerror.h depend on it */
#include <jerror.h>
#include <jpeglib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/bytes.h"
#include "recon/io/readers/colour.h"

#define LARGEST_FILE (256LL << 20)
#define ROW_BUFFER_BYTES (8 << 20) /* libjpeg's, at the widest */
#define MOST_SCANS 100             /* of a progressive image, each of which passes over all of it */

typedef struct jpeg_reader {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  cone_error *error;
} jpeg_reader;

static void fail(j_common_ptr jpeg) {
  jpeg_reader *reader = jpeg->client_data;
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  (void)cone_error_set(reader->error, CONE_INVALID_ARGUMENT,
                       "it is cut off, or is no valid JPEG: %s", message);
  longjmp(reader->escape, 1);
}

/* libjpeg only warns of damaged pixels, and makes up others. */
static void fail_on_damage(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  if (level < 0 && code != JWRN_JFIF_MAJOR && code != JWRN_NOT_SEQUENTIAL &&
      code != JWRN_EXTRANEOUS_DATA) {
    fail(jpeg);
  }
}

static void limit_scans(j_common_ptr jpeg) {
  jpeg_reader *reader = jpeg->client_data;
  if (reader->jpeg.input_scan_number > MOST_SCANS) {
    (void)cone_error_set(reader->error, CONE_INVALID_ARGUMENT, "it has over %d progressive scans",
                         MOST_SCANS);
    longjmp(reader->escape, 1);
  }
}

/* A progressive image keeps a 16-bit coefficient for each sample of up to three channels. */
int64_t cone_io_jpeg_memory(const cone_grid *grid) {
  return ROW_BUFFER_BYTES + 6 * grid->size[0] * grid->size[1];
}

/* `row` has room for 16 bits a sample. Leaves samples of `bytes` bytes in it. */
static void read_row(j_decompress_ptr jpeg, int64_t bytes, JSAMPROW row) {
  if (jpeg->data_precision > 12) {
    (void)jpeg16_read_scanlines(jpeg, &(J16SAMPROW){(J16SAMPROW)row}, 1);
  } else if (jpeg->data_precision > 8) {
    (void)jpeg12_read_scanlines(jpeg, &(J12SAMPROW){(J12SAMPROW)row}, 1);
  } else {
    (void)jpeg_read_scanlines(jpeg, &row, 1);
    for (int64_t k = (int64_t)jpeg->output_width * jpeg->output_components; bytes == 2 && k--;) {
      ((uint16_t *)row)[k] = row[k];
    }
  }
}

static cone_status read_rows(jpeg_reader *reader, const cone_io_image_file *file,
                             const cone_region *region, char *pixels) {
  j_decompress_ptr jpeg = &reader->jpeg;
  const int64_t bytes = cone_pixel_size(file->type), width = region->size[0];
  if (jpeg->image_width != file->grid.size[0] || jpeg->image_height != file->grid.size[1] ||
      jpeg->data_precision > 8 * bytes) {
    return cone_error_set(reader->error, CONE_INVALID_ARGUMENT,
                          "its JPEG data have %u x %u pixels of %d bits, unlike its header",
                          jpeg->image_width, jpeg->image_height, jpeg->data_precision);
  }
  (void)jpeg_start_decompress(jpeg);
  const int channels = jpeg->output_components;
  JSAMPROW row = jpeg->mem->alloc_large((j_common_ptr)jpeg, JPOOL_IMAGE,
                                        sizeof(uint16_t) * channels * jpeg->output_width);
  const cone_io_samples samples = {row + region->first[0] * channels * bytes, channels, bytes,
                                   channels * bytes};
  for (int64_t j = -region->first[1]; j < region->size[1]; ++j) {
    read_row(jpeg, bytes, row);
    if (j >= 0) {
      CONE_TRY(
          cone_io_take_channel(file, &samples, width, pixels + j * width * bytes, reader->error));
    }
  }
  return CONE_OK;
}

/* Reads the header, and then `region` unless it is NULL. libjpeg fails by jumping back here. The
 * caller destroys reader->jpeg. */
static cone_status decode(jpeg_reader *reader, const cone_io_image_file *file, const uint8_t *bytes,
                          int64_t size, const cone_region *region, void *pixels) {
  j_decompress_ptr jpeg = &reader->jpeg;
  jpeg->err = jpeg_std_error(&reader->errors);
  jpeg->client_data = reader;
  reader->errors.error_exit = fail;
  reader->errors.emit_message = fail_on_damage;
  if (setjmp(reader->escape)) {
    return CONE_INVALID_ARGUMENT;
  }
  jpeg_create_decompress(jpeg);
  reader->progress.progress_monitor = limit_scans;
  jpeg->progress = &reader->progress;
  jpeg_mem_src(jpeg, bytes, (unsigned long)size);
  (void)jpeg_read_header(jpeg, TRUE);
  if (jpeg->out_color_space != JCS_GRAYSCALE && jpeg->out_color_space != JCS_RGB) {
    return cone_error_set(reader->error, CONE_UNSUPPORTED, "it is neither grey nor RGB");
  }
  return region ? read_rows(reader, file, region, pixels) : CONE_OK;
}

cone_status cone_io_jpeg_decode(const cone_io_image_file *file, const uint8_t *bytes, int64_t size,
                                const cone_region *region, void *pixels, cone_error *error) {
  jpeg_reader reader = {.error = error};
  const cone_status status = decode(&reader, file, bytes, size, region, pixels);
  jpeg_destroy_decompress(&reader.jpeg);
  return status;
}

static cone_status open_jpeg(cone_io_image_file *file, cone_error *error) {
  uint8_t *bytes = NULL;
  int64_t size = 0;
  CONE_TRY(cone_io_load_file(file->path, LARGEST_FILE, &file->allocator, &bytes, &size, error));
  jpeg_reader reader = {.error = error};
  const cone_status status = decode(&reader, file, bytes, size, NULL, NULL);
  file->grid.size[0] = reader.jpeg.image_width;
  file->grid.size[1] = reader.jpeg.image_height;
  file->type = reader.jpeg.data_precision > 8 ? CONE_UINT16 : CONE_UINT8;
  file->whole_views = 1;
  file->read_memory = size + cone_io_jpeg_memory(&file->grid);
  jpeg_destroy_decompress(&reader.jpeg);
  cone_hal_release(&file->allocator, bytes);
  return status;
}

static cone_status read_jpeg(const cone_io_image_file *file, const cone_region *region,
                             void *pixels, cone_error *error) {
  uint8_t *bytes = NULL;
  int64_t size = 0;
  CONE_TRY(cone_io_load_file(file->path, LARGEST_FILE, &file->allocator, &bytes, &size, error));
  const cone_status status = cone_io_jpeg_decode(file, bytes, size, region, pixels, error);
  cone_hal_release(&file->allocator, bytes);
  return status;
}

const cone_io_image_format cone_io_jpeg_format = {
    .extensions = (const char *const[]){".jpg", ".jpeg", NULL},
    .open = open_jpeg,
    .read = read_jpeg,
    .is_secondary = 1,
};
