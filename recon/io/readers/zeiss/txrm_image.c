#include "recon/io/readers/zeiss/txrm_image.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"

enum { TYPE_UINT8 = 3, TYPE_UINT16 = 5, TYPE_FLOAT32 = 10, IMAGES_IN_A_FOLDER = 100 };

int64_t cone_io_txrm_integer(const cone_io_compound *file, const char *name, int64_t otherwise) {
  int32_t value = 0;
  const cone_io_stream stream = cone_io_compound_find(file, name);
  return cone_io_compound_read(file, stream, 0, &value, sizeof value, NULL) == CONE_OK ? value
                                                                                       : otherwise;
}

double cone_io_txrm_real(const cone_io_compound *file, const char *name, double otherwise) {
  double value = 0;
  return cone_io_txrm_reals(file, name, 1, &value, 1, NULL) == CONE_OK ? value : otherwise;
}

cone_status cone_io_txrm_reals(const cone_io_compound *file, const char *name, int64_t count,
                               double *values, int64_t stride, cone_error *error) {
  float *floats = calloc((size_t)count, sizeof *floats);
  cone_status status = floats
                           ? cone_io_compound_read(file, cone_io_compound_find(file, name), 0,
                                                   floats, count * (int64_t)sizeof *floats, error)
                           : cone_io_out_of_memory(error);
  for (int64_t k = 0; status == CONE_OK && k < count; ++k) {
    values[k * stride] = floats[k];
    if (!isfinite(floats[k])) {
      status =
          cone_error_set(error, CONE_INVALID_ARGUMENT, "value %lld is no number", (long long)k);
    }
  }
  free(floats);
  return cone_io_blame(name, status, error);
}

cone_status cone_io_txrm_type(const cone_io_compound *file, const char *name, cone_pixel_type *type,
                              cone_error *error) {
  const int64_t code = cone_io_txrm_integer(file, name, -1);
  *type = code == TYPE_UINT8 ? CONE_UINT8 : code == TYPE_UINT16 ? CONE_UINT16 : CONE_FLOAT32;
  return code == TYPE_UINT8 || code == TYPE_UINT16 || code == TYPE_FLOAT32
             ? CONE_OK
             : cone_error_set(error, CONE_UNSUPPORTED, "%s is missing, or is not 3, 5 or 10", name);
}

/* A scan that was stopped has fewer images than were planned. */
cone_status cone_io_txrm_size(const cone_io_compound *file, int64_t size[3], cone_error *error) {
  size[0] = cone_io_txrm_integer(file, "ImageInfo/ImageWidth", 0);
  size[1] = cone_io_txrm_integer(file, "ImageInfo/ImageHeight", 0);
  size[2] = cone_io_txrm_integer(file, "ImageInfo/NoOfImages", 0);
  const int64_t taken = cone_io_txrm_integer(file, "ImageInfo/ImagesTaken", 0);
  size[2] = taken > 0 ? cone_min(taken, size[2]) : size[2];
  return cone_io_blame("ImageInfo", cone_io_check_image_size(size, error), error);
}

static cone_io_stream find_image(const cone_io_compound *file, int64_t view) {
  char name[64];
  (void)snprintf(name, sizeof name, "ImageData%lld/Image%lld",
                 (long long)view / IMAGES_IN_A_FOLDER + 1, (long long)view + 1);
  return cone_io_compound_find(file, name);
}

static cone_status open_image(cone_io_image_file *file, cone_error *error) {
  cone_io_compound *compound = NULL;
  const cone_status status = cone_io_compound_open(file->path, &compound, error);
  file->state = compound;
  CONE_TRY(status);
  const int64_t *size = file->grid.size;
  CONE_TRY(cone_io_txrm_size(compound, file->grid.size, error));
  CONE_TRY(cone_io_txrm_type(compound, "ImageInfo/DataType", &file->type, error));
  file->read_memory = size[0] * size[1] * cone_pixel_size(file->type);
  for (int64_t view = 0; view < size[2]; ++view) {
    if (find_image(compound, view).size != file->read_memory) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "image %lld of %lld is missing, or is not of %lld x %lld pixels",
                            (long long)view + 1, (long long)size[2], (long long)size[0],
                            (long long)size[1]);
    }
  }
  return CONE_OK;
}

static cone_status read_image(const cone_io_image_file *file, const cone_region *region,
                              void *pixels, cone_error *error) {
  const int64_t columns = file->grid.size[0], row_bytes = columns * cone_pixel_size(file->type);
  const int64_t bytes = region->size[1] * row_bytes;
  void *band =
      region->size[0] == columns ? pixels : cone_hal_allocate(&file->allocator, bytes, error);
  const cone_status status =
      band ? cone_io_compound_read(file->state, find_image(file->state, region->first[2]),
                                   region->first[1] * row_bytes, band, bytes, error)
           : CONE_OUT_OF_MEMORY;
  if (band != pixels) {
    const cone_region within = {{region->first[0], 0, 0}, {region->size[0], region->size[1], 1}};
    if (status == CONE_OK) {
      cone_io_copy_rectangle(band, columns, file->type, &within, pixels);
    }
    cone_hal_release(&file->allocator, band);
  }
  return status;
}

static void close_image(void *state) {
  cone_io_compound_close(state);
}

static const char *const EXTENSIONS[] = {".txrm", ".xrm", NULL};

const cone_io_image_format cone_io_txrm_format = {
    .extensions = EXTENSIONS, .open = open_image, .read = read_image, .close = close_image};
