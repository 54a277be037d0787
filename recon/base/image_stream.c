/* Arrays in host memory as sources and sinks. */
#include <string.h>

#include "recon/base/image.h"

/* The first element of row `row` of plane `plane` of a region. */
static char *row_of(const cone_image *image, const cone_region *region, int64_t row,
                    int64_t plane) {
  return (char *)image->data + region->first[0] * image->stride[0] +
         (region->first[1] + row) * image->stride[1] +
         (region->first[2] + plane) * image->stride[2];
}

#define CONVERT(from_type, to_type)                                                                \
  for (int64_t i = 0; i < count; ++i) {                                                            \
    ((to_type *)to)[i] = (to_type)(*(const from_type *)(from + i * stride));                       \
  }

static void convert_row(const char *from, cone_pixel_type type, int64_t stride, int64_t count,
                        void *to) {
  switch (type) {
  case CONE_UINT16:
    CONVERT(uint16_t, uint16_t)
    break;
  case CONE_FLOAT32:
    CONVERT(float, float)
    break;
  case CONE_UINT8:
    CONVERT(uint8_t, float)
    break;
  case CONE_INT16:
    CONVERT(int16_t, float)
    break;
  case CONE_UINT32:
    CONVERT(uint32_t, float)
    break;
  case CONE_INT32:
    CONVERT(int32_t, float)
    break;
  case CONE_FLOAT64:
    CONVERT(double, float)
    break;
  }
}

static cone_pixel_type delivered_type(const cone_image *image) {
  return image->type == CONE_UINT16 ? CONE_UINT16 : CONE_FLOAT32;
}

static cone_status read_region(void *user, const cone_region *region, void *pixels,
                               cone_error *error) {
  (void)error;
  const cone_image *image = user;
  const int64_t pixel = cone_pixel_size(delivered_type(image));
  const int64_t row_bytes = region->size[0] * pixel;
  const int as_it_is = image->type == delivered_type(image) && image->stride[0] == pixel;
  /* One long copy bypasses the cache, where many short ones would not. */
  const int64_t run = as_it_is && image->stride[1] == row_bytes ? region->size[1] : 1;
  for (int64_t row = 0; row < region->size[1]; row += run) {
    const char *from = row_of(image, region, row, 0);
    char *to = (char *)pixels + row * row_bytes;
    if (as_it_is) {
      memcpy(to, from, (size_t)(run * row_bytes));
    } else {
      convert_row(from, image->type, image->stride[0], region->size[0], to);
    }
  }
  return CONE_OK;
}

static cone_status write_region(void *user, const cone_region *region, const float *voxels,
                                cone_error *error) {
  (void)error;
  const cone_image *image = user;
  const int64_t row_bytes = region->size[0] * (int64_t)sizeof *voxels;
  const int packed = image->stride[0] == sizeof *voxels;
  const int64_t run = packed && image->stride[1] == row_bytes ? region->size[1] : 1;
  for (int64_t plane = 0; plane < region->size[2]; ++plane) {
    for (int64_t row = 0; row < region->size[1]; row += run) {
      char *to = row_of(image, region, row, plane);
      if (packed) {
        memcpy(to, voxels, (size_t)(run * row_bytes));
      } else {
        for (int64_t a = 0; a < region->size[0]; ++a) {
          *(float *)(to + a * image->stride[0]) = voxels[a];
        }
      }
      voxels += run * region->size[0];
    }
  }
  return CONE_OK;
}

cone_source cone_image_source(const cone_image *image) {
  return (cone_source){.struct_size = sizeof(cone_source),
                       .user = (void *)image,
                       .type = delivered_type(image),
                       .read = read_region};
}

cone_sink cone_image_sink(const cone_image *image) {
  return (cone_sink){
      .struct_size = sizeof(cone_sink), .user = (void *)image, .write = write_region};
}
