#include "recon/io/readers/panels/varian_image.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/file_list.h"
#include "recon/io/files/files.h"

#define LARGEST_FILE (128LL << 20)
#define LARGEST_PADDING (64LL << 10)
#define MILLIMETRES_PER_CENTIMETRE 10.0
#define LEAST_UNSET 1e38 /* FLT_MAX stands for "not set" */
#define RTK_OPEN_BEAM 139000.0

enum { XIM_INTEGER = 0, XIM_DOUBLE = 1, XIM_TEXT = 2, XIM_DOUBLES = 4, XIM_INTEGERS = 5 };

/* Offsets in the header of an .hnd file */
enum {
  HND_SIZE = 120,
  HND_RESOLUTION = 352,
  HND_PROJECTION_ANGLE = 432,
  HND_NORM_CHAMBER = 440,
  HND_HEADER_BYTES = 1024
};

static const cone_io_varian_image BLANK = {
    .spacing = {NAN, NAN}, .angle = NAN, .detector_shift = {NAN, NAN}, .chamber = NAN, .width = 4};

static cone_status cut_off(cone_error *error) {
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "the file is cut off");
}

static double if_set(double value) {
  return fabs(value) < LEAST_UNSET ? value : NAN;
}

/* The first row and one more pixel are stored as they are. */
static int64_t plain_pixel_count(const cone_io_varian_image *image) {
  const int64_t count = image->size[0] * image->size[1];
  return image->codes ? cone_min(count, image->size[0] + 1) : count;
}

static cone_status check_size(const cone_io_varian_image *image, cone_error *error) {
  for (int axis = 0; axis < 2; ++axis) {
    if (image->size[axis] < 1 || image->size[axis] > CONE_MAX_DETECTOR_SIZE) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the header claims %" PRId64 " x %" PRId64 " pixels", image->size[0],
                            image->size[1]);
    }
  }
  return CONE_OK;
}

static cone_status check_room(const cone_io_varian_image *image, int64_t code_bytes,
                              cone_error *error) {
  const int64_t plain = plain_pixel_count(image);
  const int64_t compressed = image->size[0] * image->size[1] - plain;
  if (code_bytes * 4 < compressed || image->pixel_bytes < plain * image->width + compressed) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the file is too short for its %" PRId64 " x %" PRId64 " pixels",
                          image->size[0], image->size[1]);
  }
  return CONE_OK;
}

static void keep_property(cone_io_varian_image *image, const uint8_t *name, size_t length,
                          double value) {
  const struct {
    const char *name;
    double *field;
    double scale;
  } wanted[] = {{"PixelWidth", &image->spacing[0], MILLIMETRES_PER_CENTIMETRE},
                {"PixelHeight", &image->spacing[1], MILLIMETRES_PER_CENTIMETRE},
                {"KVDetectorLat", &image->detector_shift[0], MILLIMETRES_PER_CENTIMETRE},
                {"KVDetectorLng", &image->detector_shift[1], MILLIMETRES_PER_CENTIMETRE},
                {"KVSourceRtn", &image->angle, 1},
                {"KVNormChamber", &image->chamber, 1}};

  for (size_t k = 0; k < sizeof wanted / sizeof *wanted; ++k) {
    if (strlen(wanted[k].name) == length && memcmp(wanted[k].name, name, length) == 0) {
      *wanted[k].field = if_set(value) * wanted[k].scale;
    }
  }
}

static cone_status take_properties(cone_io_cursor *cursor, cone_io_varian_image *image,
                                   cone_error *error) {
  for (int32_t left = cone_io_take_int32(cursor); left > 0 && !cursor->overrun; --left) {
    const int32_t length = cone_io_take_int32(cursor);
    const uint8_t *name = cone_io_take_bytes(cursor, length);
    const int32_t type = cone_io_take_int32(cursor);
    if (!name) {
      break;
    }
    if (type == XIM_INTEGER) {
      const int32_t value = cone_io_take_int32(cursor);
      keep_property(image, name, (size_t)length, value == INT32_MAX ? NAN : (double)value);
    } else if (type == XIM_DOUBLE) {
      keep_property(image, name, (size_t)length, cone_io_take_double(cursor));
    } else if (type == XIM_TEXT || type == XIM_DOUBLES || type == XIM_INTEGERS) {
      (void)cone_io_take_bytes(cursor, cone_io_take_int32(cursor));
    } else {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "a property has the unknown type %" PRId32, type);
    }
  }
  return cursor->overrun ? cut_off(error) : CONE_OK;
}

cone_status cone_io_parse_xim(const uint8_t *bytes, int64_t size, cone_io_varian_image *image,
                              cone_error *error) {
  enum { IDENTIFIER_AND_VERSION_BYTES = 12 };

  *image = BLANK;
  cone_io_cursor cursor = {.bytes = bytes, .size = size};
  (void)cone_io_take_bytes(&cursor, IDENTIFIER_AND_VERSION_BYTES);
  image->size[0] = cone_io_take_int32(&cursor);
  image->size[1] = cone_io_take_int32(&cursor);
  (void)cone_io_take_int32(&cursor); /* bits in a pixel */
  const int32_t width = cone_io_take_int32(&cursor);
  const int32_t compressed = cone_io_take_int32(&cursor);
  if (cursor.overrun) {
    return cut_off(error);
  }
  if (image->size[0] == 0 && image->size[1] == 0) {
    return CONE_OK;
  }
  if ((width != 1 && width != 2 && width != 4) || (compressed != 0 && compressed != 1)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "this is not a Varian .xim image");
  }
  CONE_TRY(check_size(image, error));
  const int32_t code_bytes = compressed ? cone_io_take_int32(&cursor) : 0;
  image->codes = compressed ? cone_io_take_bytes(&cursor, code_bytes) : NULL;
  image->width = compressed ? 4 : width;
  image->pixel_bytes = cone_io_take_int32(&cursor);
  image->pixels = cone_io_take_bytes(&cursor, image->pixel_bytes);
  if (compressed) {
    (void)cone_io_take_int32(&cursor); /* the size when decoded */
  }
  (void)cone_io_take_bytes(&cursor, 4 * (int64_t)cone_io_take_int32(&cursor)); /* a histogram */
  CONE_TRY(take_properties(&cursor, image, error));
  return check_room(image, code_bytes, error);
}

cone_status cone_io_parse_hnd(const uint8_t *bytes, int64_t size, cone_io_varian_image *image,
                              cone_error *error) {
  *image = BLANK;
  if (size < HND_HEADER_BYTES) {
    return cut_off(error);
  }
  cone_io_cursor cursor = {.bytes = bytes, .size = size, .offset = HND_SIZE};
  image->size[0] = cone_io_take_int32(&cursor);
  image->size[1] = cone_io_take_int32(&cursor);
  CONE_TRY(check_size(image, error));
  cursor.offset = HND_RESOLUTION;
  image->spacing[0] = if_set(cone_io_take_double(&cursor));
  image->spacing[1] = if_set(cone_io_take_double(&cursor));
  cursor.offset = HND_PROJECTION_ANGLE;
  image->angle = if_set(cone_io_take_double(&cursor));
  cursor.offset = HND_NORM_CHAMBER;
  image->chamber = if_set(cone_io_take_double(&cursor));
  cursor.offset = HND_HEADER_BYTES;
  const int64_t code_bytes = (image->size[1] - 1) * image->size[0] / 4;
  image->codes = cone_io_take_bytes(&cursor, code_bytes);
  image->pixel_bytes = size - cursor.offset;
  image->pixels = cone_io_take_bytes(&cursor, image->pixel_bytes);
  return cursor.overrun ? cut_off(error) : check_room(image, code_bytes, error);
}

static uint32_t sign_extended(const uint8_t *bytes, int64_t width) {
  const uint32_t low = width == 1 ? bytes[0] : bytes[0] | (uint32_t)bytes[1] << 8;
  if (width == 4) {
    return low | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
  }
  const uint32_t sign = 1U << (8 * width - 1);
  return (low ^ sign) - sign;
}

/* pixel = difference + left + above - above left, where code c gives the difference 2^c bytes. */
cone_status cone_io_varian_decode(const cone_io_varian_image *image, int32_t *pixels,
                                  cone_error *error) {
  uint32_t *out = (uint32_t *)pixels; /* so that the sums of a damaged file wrap */
  const int64_t columns = image->size[0];
  const int64_t plain = plain_pixel_count(image);
  int64_t at = 0;
  for (int64_t k = 0; k < plain; ++k, at += image->width) {
    const uint32_t mask = UINT32_MAX >> (32 - 8 * image->width);
    out[k] = sign_extended(image->pixels + at, image->width) & mask;
  }
  for (int64_t k = plain; k < columns * image->size[1]; ++k) {
    const int code = image->codes[(k - plain) / 4] >> (2 * ((k - plain) % 4)) & 3;
    const int64_t width = 1LL << code;
    if (code == 3 || width > image->pixel_bytes - at) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the pixels are damaged or cut off in row %" PRId64, k / columns);
    }
    out[k] = sign_extended(image->pixels + at, width) + out[k - 1] + out[k - columns] -
             out[k - columns - 1];
    at += width;
  }
  return CONE_OK;
}

/* The caller releases *bytes, after a failure too. */
static cone_status load(const char *path, const cone_allocator *allocator, uint8_t **bytes,
                        cone_io_varian_image *image, cone_error *error) {
  int64_t size = 0;
  *image = BLANK;
  CONE_TRY(cone_io_load_file(path, LARGEST_FILE, allocator, bytes, &size, error));
  return cone_io_has_extension(path, ".hnd") ? cone_io_parse_hnd(*bytes, size, image, error)
                                             : cone_io_parse_xim(*bytes, size, image, error);
}

static cone_status load_properties(const char *path, const cone_allocator *allocator,
                                   cone_io_varian_image *image, cone_error *error) {
  uint8_t *bytes = NULL;
  const cone_status status = load(path, allocator, &bytes, image, error);
  cone_hal_release(allocator, bytes);
  image->codes = image->pixels = NULL;
  return status;
}

cone_status cone_io_varian_properties(const char *path, const cone_allocator *allocator,
                                      cone_io_varian_image *image, cone_error *error) {
  return cone_io_blame(path, load_properties(path, allocator, image, error), error);
}

static cone_status open_image(cone_io_image_file *file, cone_error *error) {
  cone_io_varian_image image;
  CONE_TRY(load_properties(file->path, &file->allocator, &image, error));
  for (int axis = 0; axis < 2; ++axis) {
    file->grid.size[axis] = image.size[axis];
    file->grid.spacing[axis] = image.spacing[axis] > 0 ? image.spacing[axis] : 1;
    file->grid.origin[axis] = -0.5 * (double)(image.size[axis] - 1) * file->grid.spacing[axis];
  }
  file->type = CONE_FLOAT32;
  file->whole_views = 1;
  file->read_memory = 2 * (int64_t)sizeof(int32_t) * image.size[0] * image.size[1];
  file->open_beam = RTK_OPEN_BEAM;
  return CONE_OK;
}

static cone_status read_decoded(const cone_io_image_file *file, const cone_io_varian_image *image,
                                const cone_region *region, float *pixels, cone_error *error) {
  if (image->size[0] != file->grid.size[0] || image->size[1] != file->grid.size[1]) {
    return cone_error_set(error, CONE_IO_ERROR, "the file has changed since it was opened");
  }
  int32_t *view = cone_hal_allocate_zeros(&file->allocator,
                                          image->size[0] * image->size[1] * sizeof *view, error);
  if (!view) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status = cone_io_varian_decode(image, view, error);
  for (int64_t j = 0; status == CONE_OK && j < region->size[1]; ++j) {
    const int32_t *row = view + (region->first[1] + j) * image->size[0] + region->first[0];
    for (int64_t i = 0; i < region->size[0]; ++i) {
      *pixels++ = row[i] ? (float)row[i] : NAN;
    }
  }
  cone_hal_release(&file->allocator, view);
  return status;
}

static cone_status read_image(const cone_io_image_file *file, const cone_region *region,
                              void *pixels, cone_error *error) {
  uint8_t *bytes = NULL;
  cone_io_varian_image image;
  cone_status status = load(file->path, &file->allocator, &bytes, &image, error);
  if (status == CONE_OK) {
    status = read_decoded(file, &image, region, pixels, error);
  }
  cone_hal_release(&file->allocator, bytes);
  return status;
}

static int is_padding(const char *path) {
  int64_t size = 0;
  cone_io_varian_image image;
  return cone_io_file_size(path, &size, NULL) == CONE_OK && size < LARGEST_PADDING &&
         load_properties(path, NULL, &image, NULL) == CONE_OK && image.size[0] == 0;
}

static const char *const EXTENSIONS[] = {".hnd", ".xim", NULL};

const cone_io_image_format cone_io_varian_format = {
    .extensions = EXTENSIONS, .open = open_image, .read = read_image, .is_padding = is_padding};
