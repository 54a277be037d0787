/* DICOM images of one frame or many. Pixels that are not compressed are read a band at a time.
 * The origin, the direction and the rescaled values are those that ITK gives. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/colour.h"
#include "recon/io/readers/dicom/frames.h"
#include "recon/io/readers/packed.h"
#include "recon/io/readers/stack.h"

enum {
  IMAGER_PIXEL_SPACING = 0x00181164,
  NOMINAL_PIXEL_SPACING = 0x00182010,
  IMAGE_POSITION = 0x00200032,
  IMAGE_ORIENTATION = 0x00200037,
  SAMPLES_PER_PIXEL = 0x00280002,
  PHOTOMETRIC = 0x00280004,
  PLANAR_CONFIGURATION = 0x00280006,
  NUMBER_OF_FRAMES = 0x00280008,
  ROWS = 0x00280010,
  COLUMNS = 0x00280011,
  PIXEL_SPACING = 0x00280030,
  BITS_ALLOCATED = 0x00280100,
  BITS_STORED = 0x00280101,
  HIGH_BIT = 0x00280102,
  PIXEL_REPRESENTATION = 0x00280103,
  RESCALE_INTERCEPT = 0x00281052,
  RESCALE_SLOPE = 0x00281053,
  IMAGE_PLANE_PIXEL_SPACING = 0x30020011
};

typedef struct dicom_file {
  cone_pixel_type stored_type;
  int samples, is_planar, big_endian, is_signed;
  int bits, low_bit; /* of a stored integer that hold its value */
  double slope, intercept;
  int64_t offset;
  cone_io_dicom_frames frames; /* zeroed unless they are compressed */
} dicom_file;

static int64_t integer(const cone_io_dicom_header *header, uint32_t tag, const char *vr,
                       int64_t otherwise) {
  const double number =
      cone_io_dicom_number(header, cone_io_dicom_find(header, tag), vr, (double)otherwise);
  return (int64_t)fmax(fmin(number, INT32_MAX), -1);
}

/* An enhanced image has in a sequence what a plain one has outside. */
static const cone_io_dicom_element *find_anywhere(const cone_io_dicom_header *header,
                                                  uint32_t tag) {
  const cone_io_dicom_element *element = cone_io_dicom_find(header, tag);
  return element ? element : cone_io_dicom_next(header, tag, NULL);
}

/* A pitch at the detector comes first: PixelSpacing may have been scaled to the patient. */
static void find_placement(const cone_io_dicom_header *header, cone_grid *grid) {
  static const uint32_t pitches[] = {IMAGER_PIXEL_SPACING, IMAGE_PLANE_PIXEL_SPACING, PIXEL_SPACING,
                                     NOMINAL_PIXEL_SPACING};
  double v[6];
  for (size_t k = 0; k < sizeof pitches / sizeof *pitches; ++k) {
    if (cone_io_dicom_numbers(header, find_anywhere(header, pitches[k]), "DS", v, 2) == 2 &&
        v[0] > 0 && v[1] > 0) {
      grid->spacing[0] = v[1]; /* the distance between rows stands first */
      grid->spacing[1] = v[0];
      break;
    }
  }
  if (cone_io_dicom_numbers(header, find_anywhere(header, IMAGE_POSITION), "DS", v, 3) == 3) {
    memcpy(grid->origin, v, sizeof grid->origin);
  }
  if (cone_io_dicom_numbers(header, find_anywhere(header, IMAGE_ORIENTATION), "DS", v, 6) == 6) {
    for (int64_t row = 0; row < 3; ++row) {
      const int64_t next = (row + 1) % 3, last = (row + 2) % 3;
      grid->direction[3 * row] = v[row];
      grid->direction[3 * row + 1] = v[3 + row];
      grid->direction[3 * row + 2] = v[next] * v[3 + last] - v[last] * v[3 + next];
    }
  }
}

static cone_status find_stored_type(const cone_io_dicom_header *header, dicom_file *state,
                                    cone_error *error) {
  const int real = header->real_bits;
  const int allocated = real ? real : (int)integer(header, BITS_ALLOCATED, "US", 0);
  state->bits = real ? real : (int)integer(header, BITS_STORED, "US", allocated);
  const int64_t high_bit = real ? real - 1 : integer(header, HIGH_BIT, "US", state->bits - 1);
  if ((!real && allocated != 8 && allocated != 16 && allocated != 32) || state->bits < 1 ||
      high_bit >= allocated || high_bit + 1 < state->bits) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "pixels with %d bits of %d, up to bit %d, are not supported", state->bits,
                          allocated, (int)high_bit);
  }
  state->low_bit = (int)high_bit + 1 - state->bits;
  state->is_signed = !real && integer(header, PIXEL_REPRESENTATION, "US", 0) == 1;
  state->stored_type = real              ? (real == 32 ? CONE_FLOAT32 : CONE_FLOAT64)
                       : allocated == 8  ? CONE_UINT8
                       : allocated == 16 ? (state->is_signed ? CONE_INT16 : CONE_UINT16)
                                         : (state->is_signed ? CONE_INT32 : CONE_UINT32);
  return CONE_OK;
}

static cone_status find_rescale(const cone_io_dicom_header *header, uint32_t tag, double *value,
                                cone_error *error) {
  *value = cone_io_dicom_number(header, find_anywhere(header, tag), "DS", *value);
  for (const cone_io_dicom_element *other = NULL;
       !cone_io_dicom_find(header, tag) && (other = cone_io_dicom_next(header, tag, other));) {
    if (cone_io_dicom_number(header, other, "DS", *value) != *value) {
      return cone_error_set(error, CONE_UNSUPPORTED, "its frames are rescaled in different ways");
    }
  }
  return CONE_OK;
}

static cone_status find_pixels(const cone_io_dicom_header *header, cone_io_image_file *file,
                               cone_error *error) {
  dicom_file *state = file->state;
  const int64_t *size = file->grid.size;
  const int64_t view_bytes = size[0] * size[1] * state->samples * cone_pixel_size(file->type);
  if (header->pixel_length == CONE_IO_DICOM_UNDEFINED_LENGTH) {
    return cone_io_dicom_find_frames(file, header, &state->frames, error);
  }
  if (header->pixel_length < view_bytes * size[2]) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "it has %lld bytes of pixels, and its header calls for %lld",
                          (long long)header->pixel_length, (long long)view_bytes * size[2]);
  }
  if (header->big_endian && file->type != CONE_UINT16 && file->type != CONE_INT16) {
    return cone_error_set(error, CONE_UNSUPPORTED, "big-endian DICOM must have 16-bit pixels");
  }
  state->offset = header->pixel_offset;
  state->big_endian = header->big_endian;
  file->whole_views = state->samples > 1;
  file->read_memory = file->whole_views ? view_bytes : CONE_IO_CHUNK_BYTES;
  return cone_io_check_length(header->file_length, state->offset + view_bytes * size[2], error);
}

static int is_rescaled(const dicom_file *state) {
  return state->slope != 1 || state->intercept != 0 ||
         (state->is_signed && state->stored_type == CONE_UINT8);
}

static cone_status describe(const cone_io_dicom_header *header, cone_io_image_file *file,
                            cone_error *error) {
  dicom_file *state = file->state;
  int64_t *size = file->grid.size;
  if (!header->pixel_offset) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "it is DICOM without pixels");
  }
  size[0] = integer(header, COLUMNS, "US", 0);
  size[1] = integer(header, ROWS, "US", 0);
  size[2] = integer(header, NUMBER_OF_FRAMES, "IS", 1);
  CONE_TRY(cone_io_check_image_size(size, error));
  const cone_io_span colours = cone_io_dicom_text(header, cone_io_dicom_find(header, PHOTOMETRIC));
  state->samples = (int)integer(header, SAMPLES_PER_PIXEL, "US", 1);
  state->is_planar = integer(header, PLANAR_CONFIGURATION, "US", 0) == 1;
  CONE_TRY(find_stored_type(header, state, error));
  /* The JPEG decoder turns luminance and chrominance into RGB. */
  const int is_rgb = cone_io_span_contains(colours, "RGB") ||
                     cone_io_starts_with(header->syntax, CONE_IO_DICOM_JPEG);
  if (state->samples == 1 ? cone_io_span_contains(colours, "PALETTE")
                          : state->samples != 3 || !is_rgb || header->big_endian) {
    return cone_io_refuse_colour(error);
  }
  state->slope = 1;
  CONE_TRY(find_rescale(header, RESCALE_SLOPE, &state->slope, error));
  CONE_TRY(find_rescale(header, RESCALE_INTERCEPT, &state->intercept, error));
  if (state->slope == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "its RescaleSlope is 0");
  }
  find_placement(header, &file->grid);
  file->type = state->stored_type;
  CONE_TRY(find_pixels(header, file, error));
  if (is_rescaled(state)) {
    file->read_memory += size[0] * size[1] * cone_pixel_size(file->type);
    file->type = CONE_FLOAT32;
  } else if (cone_io_span_contains(colours, "MONOCHROME1") &&
             (file->type == CONE_UINT8 || file->type == CONE_UINT16)) {
    file->white_level = ldexp(1, state->bits) - 1;
  }
  return CONE_OK;
}

static cone_status open_dicom(cone_io_image_file *file, cone_error *error) {
  if (!(file->state = calloc(1, sizeof(dicom_file)))) {
    return cone_io_out_of_memory(error);
  }
  cone_io_dicom_header header;
  cone_status status = cone_io_dicom_read_header(file->path, &header, error);
  if (status == CONE_OK) {
    status = describe(&header, file, error);
  }
  cone_io_dicom_header_free(&header);
  return status;
}

static cone_status read_colour(const cone_io_image_file *file, const cone_region *region,
                               void *pixels, cone_error *error) {
  const dicom_file *state = file->state;
  const int64_t width = cone_pixel_size(file->type);
  const int64_t plane = file->grid.size[0] * file->grid.size[1] * width;
  uint8_t *view = NULL;
  CONE_TRY(cone_io_load_part(file, state->offset + region->first[2] * 3 * plane, 3 * plane, &view,
                             error));
  const cone_io_samples samples = {view, 3, state->is_planar ? plane : width,
                                   state->is_planar ? width : 3 * width};
  const cone_status status = cone_io_take_rectangle(file, samples, region, pixels, error);
  cone_hal_release(&file->allocator, view);
  return status;
}

/* The bits beside the value may hold an overlay, or lack the sign. */
#define KEEP_VALUE_BITS(type)                                                                      \
  for (int64_t k = 0; k < count; ++k) {                                                            \
    const uint32_t value = ((type *)pixels)[k] >> state->low_bit & mask;                           \
    ((type *)pixels)[k] = (type)((value ^ sign) - sign);                                           \
  }

static void keep_value_bits(const dicom_file *state, int64_t count, void *pixels) {
  const int64_t width = cone_pixel_size(state->stored_type);
  if (state->bits == 8 * width) {
    return;
  }
  const uint32_t mask = (1U << state->bits) - 1;
  const uint32_t sign = state->is_signed ? 1U << (state->bits - 1) : 0;
  if (width == 1) {
    KEEP_VALUE_BITS(uint8_t)
  } else if (width == 2) {
    KEEP_VALUE_BITS(uint16_t)
  } else {
    KEEP_VALUE_BITS(uint32_t)
  }
}

static cone_status read_stored(const cone_io_image_file *file, const cone_region *region,
                               void *pixels, cone_error *error) {
  const dicom_file *state = file->state;
  cone_io_image_file stored = *file;
  stored.type = state->stored_type;
  if (state->frames.starts) {
    CONE_TRY(
        cone_io_dicom_read_frame(&stored, &state->frames, state->samples, region, pixels, error));
  } else if (state->samples > 1) {
    CONE_TRY(read_colour(&stored, region, pixels, error));
  } else {
    CONE_TRY(
        cone_io_read_packed_file(&stored, state->offset, state->big_endian, region, pixels, error));
  }
  keep_value_bits(state, region->size[0] * region->size[1], pixels);
  return CONE_OK;
}

static cone_status read_dicom(const cone_io_image_file *file, const cone_region *region,
                              void *pixels, cone_error *error) {
  const dicom_file *state = file->state;
  if (!is_rescaled(state)) {
    return read_stored(file, region, pixels, error);
  }
  const int64_t count = region->size[0] * region->size[1];
  const int is_signed_byte = state->is_signed && state->stored_type == CONE_UINT8;
  void *stored =
      cone_hal_allocate(&file->allocator, count * cone_pixel_size(state->stored_type), error);
  const cone_status status = stored ? read_stored(file, region, stored, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    float *values = pixels;
    cone_io_to_floats(stored, state->stored_type, count, values);
    for (int64_t k = 0; k < count; ++k) {
      const double value = is_signed_byte ? (double)((const int8_t *)stored)[k] : values[k];
      values[k] = (float)(state->intercept + state->slope * value);
    }
  }
  cone_hal_release(&file->allocator, stored);
  return status;
}

static void close_dicom(void *user) {
  dicom_file *state = user;
  free(state->frames.starts);
  free(state);
}

const cone_io_image_format cone_io_dicom_format = {
    .extensions = (const char *const[]){".dcm", ".dicom", ".ima", NULL},
    .open = open_dicom,
    .read = read_dicom,
    .close = close_dicom,
    .is_secondary = 1,
};
