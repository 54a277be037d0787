#include "recon/base/image.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"

/* How far the columns of a direction matrix may be from unit length. */
#define DIRECTION_TOLERANCE 1e-3

cone_detector cone_detector_centred(int64_t columns, int64_t rows, double column_spacing,
                                    double row_spacing) {
  return (cone_detector){
      .size = {columns, rows},
      .spacing = {column_spacing, row_spacing},
      .origin = {column_spacing * (1 - (double)columns) / 2, row_spacing * (1 - (double)rows) / 2},
      .direction = {1, 0, 0, 1}};
}

cone_grid cone_grid_centred(int64_t size_a, int64_t size_b, int64_t size_c, double spacing) {
  cone_grid grid = {.size = {size_a, size_b, size_c}, .direction = {1, 0, 0, 0, 1, 0, 0, 0, 1}};
  for (int axis = 0; axis < 3; ++axis) {
    grid.spacing[axis] = spacing;
    grid.origin[axis] = spacing * (1 - (double)grid.size[axis]) / 2;
  }
  return grid;
}

cone_image cone_image_packed(void *data, cone_pixel_type type, int64_t size_0, int64_t size_1,
                             int64_t size_2) {
  /* Unsigned, so that absurd sizes wrap round and are refused later. */
  const uint64_t pixel = (uint64_t)cone_pixel_size(type);
  const uint64_t row = pixel * (uint64_t)size_0;
  return (cone_image){.data = data,
                      .type = type,
                      .size = {size_0, size_1, size_2},
                      .stride = {(int64_t)pixel, (int64_t)row, (int64_t)(row * (uint64_t)size_1)}};
}

int64_t cone_pixel_size(cone_pixel_type type) {
  switch (type) {
  case CONE_UINT8:
    return 1;
  case CONE_UINT16:
  case CONE_INT16:
    return 2;
  case CONE_FLOAT32:
  case CONE_UINT32:
  case CONE_INT32:
    return 4;
  case CONE_FLOAT64:
    return 8;
  }
  return 0;
}

static cone_status check_axis(const char *name, int axis, int64_t size, int64_t limit,
                              double spacing, double origin, cone_error *error) {
  if (size < 1 || size > limit) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the %s's size along index %d is %" PRId64 "; it must be 1 to %" PRId64,
                          name, axis, size, limit);
  }
  if (!(spacing >= CONE_LEAST_LENGTH && spacing <= CONE_GREATEST_LENGTH)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the %s's spacing along index %d is %g; it must be positive, %g to %g",
                          name, axis, spacing, CONE_LEAST_LENGTH, CONE_GREATEST_LENGTH);
  }
  if (!(fabs(origin) <= CONE_GREATEST_LENGTH)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "coordinate %d of the %s's origin is %g; it must be within %g of 0", axis,
                          name, origin, CONE_GREATEST_LENGTH);
  }
  return CONE_OK;
}

/* Columns need not be at right angles, but they must span the space. */
static cone_status check_direction(const char *name, const cone_basis *columns, cone_error *error) {
  const double volume = fabs(cone_determinant(columns));
  const double longest =
      fmax(fmax(cone_length(columns->x), cone_length(columns->y)), cone_length(columns->z));
  if (!(volume > DIRECTION_TOLERANCE && longest < 1 / DIRECTION_TOLERANCE)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the %s's direction is no set of axes: its determinant is %g and its "
                          "longest column %g",
                          name, volume, longest);
  }
  return CONE_OK;
}

cone_status cone_detector_check(const cone_detector *detector, cone_error *error) {
  if (!detector) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the detector is NULL");
  }
  for (int axis = 0; axis < 2; ++axis) {
    CONE_TRY(check_axis("detector", axis, detector->size[axis], CONE_MAX_DETECTOR_SIZE,
                        detector->spacing[axis], detector->origin[axis], error));
  }
  if (detector->size[0] * detector->size[1] > CONE_MAX_VIEW_PIXELS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the detector has %" PRId64 " x %" PRId64 " pixels; the limit is %d",
                          detector->size[0], detector->size[1], CONE_MAX_VIEW_PIXELS);
  }
  const double *d = detector->direction;
  return check_direction("detector", &(cone_basis){{d[0], d[2], 0}, {d[1], d[3], 0}, {0, 0, 1}},
                         error);
}

cone_status cone_grid_check(const cone_grid *grid, cone_error *error) {
  if (!grid) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the grid is NULL");
  }
  for (int axis = 0; axis < 3; ++axis) {
    CONE_TRY(check_axis("volume", axis, grid->size[axis], CONE_MAX_GRID_SIZE, grid->spacing[axis],
                        grid->origin[axis], error));
  }
  const double *d = grid->direction;
  return check_direction(
      "volume", &(cone_basis){{d[0], d[3], d[6]}, {d[1], d[4], d[7]}, {d[2], d[5], d[8]}}, error);
}

cone_status cone_image_check(const cone_image *image, const char *name, const int64_t size[3],
                             cone_error *error) {
  if (!image || !image->data) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: the pointer is NULL", name);
  }
  const int64_t pixel = cone_pixel_size(image->type);
  if (!pixel || (image->memory != CONE_MEMORY_HOST && image->memory != CONE_MEMORY_CUDA)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: unknown pixel type %d or memory %d",
                          name, (int)image->type, (int)image->memory);
  }
  if (image->size[0] != size[0] || image->size[1] != size[1] || image->size[2] != size[2]) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the size is %" PRId64 " x %" PRId64 " x %" PRId64
                          ", but must be %" PRId64 " x %" PRId64 " x %" PRId64,
                          name, image->size[0], image->size[1], image->size[2], size[0], size[1],
                          size[2]);
  }
  if ((uintptr_t)image->data % (uintptr_t)pixel) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the data are not aligned to %" PRId64 " bytes", name, pixel);
  }
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t stride = image->stride[axis];
    const int64_t limit = INT64_MAX / 4 / cone_max(size[axis], 1);
    if (stride % pixel || stride > limit || stride < -limit) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: stride %d is %" PRId64 " bytes, which is too large or no multiple "
                            "of the element's %" PRId64,
                            name, axis, stride, pixel);
    }
  }
  return CONE_OK;
}

cone_status cone_volume_check(const cone_image *image, const char *name, const int64_t size[3],
                              cone_error *error) {
  CONE_TRY(cone_image_check(image, name, size, error));
  if (image->type != CONE_FLOAT32) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: the type must be float32", name);
  }
  /* Each stride must step over all that the smaller ones cover. */
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t stride = llabs(image->stride[axis]);
    int64_t covered = 0;
    for (int other = 0; other < 3; ++other) {
      const int64_t smaller = llabs(image->stride[other]);
      covered += other != axis && smaller <= stride ? smaller * (size[other] - 1) : 0;
    }
    if (size[axis] > 1 && stride <= covered) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "%s: stride %d is %" PRId64 " bytes, so elements overlap", name, axis,
                            image->stride[axis]);
    }
  }
  return CONE_OK;
}

cone_status cone_source_copy_in(const cone_source *given, cone_source *source, cone_error *error) {
  *source = (cone_source){0};
  CONE_TRY(cone_hal_copy_in(source, sizeof *source, given, CONE_SIZE_THROUGH(cone_source, read),
                            "cone_source", error));
  if (!source->read) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the source's `read` is not set");
  }
  if (source->type != CONE_FLOAT32 && source->type != CONE_UINT16) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the source's pixel type is %d; it must be float32 or uint16",
                          (int)source->type);
  }
  return CONE_OK;
}

cone_status cone_sink_copy_in(const cone_sink *given, cone_sink *sink, cone_error *error) {
  *sink = (cone_sink){0};
  CONE_TRY(cone_hal_copy_in(sink, sizeof *sink, given, CONE_SIZE_THROUGH(cone_sink, slab_done),
                            "cone_sink", error));
  return sink->write
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT, "the sink's `write` is not set");
}

cone_vector cone_grid_step(const cone_grid *grid, int axis) {
  const double *d = grid->direction;
  return cone_scaled(cone_vector_of(d[axis], d[3 + axis], d[6 + axis]), grid->spacing[axis]);
}

void cone_grid_affine(const cone_grid *grid, const int axes[3], cone_vector factors,
                      double constant, double row[4]) {
  for (int k = 0; k < 3; ++k) {
    row[k] = cone_dot(factors, cone_grid_step(grid, axes[k]));
  }
  row[3] = cone_dot(factors, cone_vector_load(grid->origin)) + constant;
}

const void *cone_image_extent(const cone_image *image, size_t *bytes) {
  const char *lowest = image->data;
  *bytes = (size_t)cone_pixel_size(image->type);
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t reach = image->stride[axis] * (image->size[axis] - 1);
    lowest += cone_min(reach, 0);
    *bytes += (size_t)llabs(reach);
  }
  return lowest;
}

int cone_images_overlap(const cone_image *a, const cone_image *b) {
  size_t a_bytes = 0;
  size_t b_bytes = 0;
  const uintptr_t a_start = (uintptr_t)cone_image_extent(a, &a_bytes);
  const uintptr_t b_start = (uintptr_t)cone_image_extent(b, &b_bytes);
  return a->memory == b->memory && a_start < b_start + b_bytes && b_start < a_start + a_bytes;
}
