#define _POSIX_C_SOURCE 200809L
#include "recon/io/readers/image_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/file_list.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/panels/his_image.h"
#include "recon/io/readers/panels/varian_image.h"
#include "recon/io/readers/stack.h"
#include "recon/io/readers/zeiss/txrm_image.h"

/* rtkfdk reads these by rules of their own. They are known only to be refused by name. */
static cone_status refuse(cone_io_image_file *file, cone_error *error) {
  (void)file;
  return cone_error_set(error, CONE_UNSUPPORTED, "EDF, XRad and Ora images are not supported");
}

static const cone_io_image_format refused_format = {
    .extensions = (const char *const[]){".edf", ".edf.gz", ".header", ".ora.xml", NULL},
    .open = refuse,
};

static const cone_io_image_format *const formats[] = {
    &cone_io_itk_format,    &cone_io_tiff_format, &cone_io_png_format,   &cone_io_his_format,
    &cone_io_varian_format, &cone_io_hnc_format,  &cone_io_dicom_format, &cone_io_vtk_format,
    &cone_io_jpeg_format,   &cone_io_bmp_format,  &cone_io_raw_format,   &cone_io_txrm_format,
    &refused_format,
};

const cone_io_image_format *cone_io_image_format_of(const char *path) {
  for (size_t index = 0; index < sizeof formats / sizeof formats[0]; ++index) {
    for (const char *const *extension = formats[index]->extensions; *extension; ++extension) {
      if (cone_io_has_extension(path, *extension)) {
        return formats[index];
      }
    }
  }
  return NULL;
}

int cone_io_is_secondary(const char *path) {
  const cone_io_image_format *format = cone_io_image_format_of(path);
  return format && format->is_secondary;
}

cone_status cone_io_check_image_size(const int64_t size[3], cone_error *error) {
  const long long columns = size[0], rows = size[1], views = size[2];
  if (columns < 1 || rows < 1 || views < 1) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "its size is %lld x %lld x %lld pixels",
                          columns, rows, views);
  }
  if (columns > CONE_MAX_DETECTOR_SIZE || rows > CONE_MAX_DETECTOR_SIZE ||
      columns * rows > CONE_MAX_VIEW_PIXELS || views > CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "its header claims %lld x %lld x %lld pixels; the limits are %d a side, "
                          "%d a view and %d views",
                          columns, rows, views, CONE_MAX_DETECTOR_SIZE, CONE_MAX_VIEW_PIXELS,
                          CONE_MAX_VIEWS);
  }
  return CONE_OK;
}

static cone_status check_placement(const cone_grid *grid, cone_error *error) {
  for (int axis = 0; axis < 2; ++axis) {
    if (!(grid->spacing[axis] > 0) || !isfinite(grid->spacing[axis])) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "its spacing %g is not a positive number",
                            grid->spacing[axis]);
    }
    if (!isfinite(grid->origin[axis])) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "its origin %g is not a finite number",
                            grid->origin[axis]);
    }
  }
  return CONE_OK;
}

static cone_status open_file(const char *path, cone_io_image_file *file, cone_error *error) {
  int64_t length = 0;
  CONE_TRY(cone_io_file_size(path, &length, error));
  if (length == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the file is empty");
  }
  file->format = cone_io_image_format_of(path);
  if (!file->format && file->reading.raw_size[0] > 0) {
    file->format = &cone_io_raw_format;
  }
  if (!file->format) {
    return cone_error_set(error, CONE_UNSUPPORTED, "its extension is of no known image format");
  }
  if (!(file->path = strdup(path))) {
    return cone_io_out_of_memory(error);
  }
  CONE_TRY(file->format->open(file, error));
  CONE_TRY(cone_io_check_image_size(file->grid.size, error));
  if (file->open_beam == 0 && file->type == CONE_UINT16) {
    file->open_beam = UINT16_MAX;
  }
  return check_placement(&file->grid, error);
}

cone_status cone_io_image_file_open(const char *path, const cone_allocator *allocator,
                                    cone_io_image_file *file, cone_error *error) {
  return cone_io_image_file_open_as(path, NULL, allocator, file, error);
}

cone_status cone_io_image_file_open_as(const char *path, const cone_io_reading *reading,
                                       const cone_allocator *allocator, cone_io_image_file *file,
                                       cone_error *error) {
  *file = (cone_io_image_file){
      .reading = reading ? *reading : (cone_io_reading){0},
      .allocator = allocator ? *allocator : (cone_allocator){0},
      .grid = {.size = {1, 1, 1}, .spacing = {1, 1, 1}, .direction = {1, 0, 0, 0, 1, 0, 0, 0, 1}}};
  const cone_status status = open_file(path, file, error);
  if (status != CONE_OK) {
    cone_io_image_file_close(file);
  }
  return cone_io_blame(path, status, error);
}

cone_status cone_io_image_file_read(const cone_io_image_file *file, const cone_region *region,
                                    void *pixels, cone_error *error) {
  for (int axis = 0; axis < 3; ++axis) {
    if (region->first[axis] < 0 || region->size[axis] < 1 || region->size[2] != 1 ||
        region->size[axis] > file->grid.size[axis] - region->first[axis]) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: the region is not a rectangle within one view", file->path);
    }
  }
  return cone_io_blame(file->path, file->format->read(file, region, pixels, error), error);
}

cone_status cone_io_image_file_read_floats(const cone_io_image_file *file,
                                           const cone_region *region, float *pixels,
                                           cone_error *error) {
  if (file->type == CONE_FLOAT32) {
    return cone_io_image_file_read(file, region, pixels, error);
  }
  const int64_t count = region->size[0] * region->size[1];
  void *stored = cone_hal_allocate(&file->allocator, count * cone_pixel_size(file->type), error);
  if (!stored) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status = cone_io_image_file_read(file, region, stored, error);
  if (status == CONE_OK) {
    cone_io_to_floats(stored, file->type, count, pixels);
  }
  cone_hal_release(&file->allocator, stored);
  return status;
}

void cone_io_image_file_close(cone_io_image_file *file) {
  if (file->state) {
    (file->format->close ? file->format->close : free)(file->state);
  }
  free(file->path);
  free(file->data_path);
  *file = (cone_io_image_file){0};
}

cone_status cone_io_refuse_colour(cone_error *error) {
  return cone_error_set(error, CONE_UNSUPPORTED,
                        "it is a colour or vector image; only one value a pixel is supported");
}

void cone_io_copy_rectangle(const void *view, int64_t columns, cone_pixel_type type,
                            const cone_region *region, void *pixels) {
  const int64_t bytes = cone_pixel_size(type), width = region->size[0] * bytes;
  for (int64_t row = 0; row < region->size[1]; ++row) {
    const int64_t first = (region->first[1] + row) * columns + region->first[0];
    memcpy((char *)pixels + row * width, (const char *)view + first * bytes, width);
  }
}
