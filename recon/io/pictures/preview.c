#include "recon/io/pictures/preview.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/pictures/picture.h"

#define PLANES 3
/* The picture's pixels along the volume's longest side. */
#define LEAST_SIDE 384
#define MOST_SIDE 768
#define GAP 8

/* Plane p lies across index p. These are its horizontal and its vertical index. */
static const int plane_axes[PLANES][2] = {{1, 2}, {0, 2}, {0, 1}};

/* The planes are sampled as they are shown, in square pixels from the nearest voxel. */
struct cone_io_preview {
  int64_t voxels[3], pixels[3]; /* along each index */
  int64_t starts[PLANES + 1];   /* of each plane in the samples */
  float *samples;
};

cone_status cone_io_preview_create(const cone_grid *grid, cone_io_preview **preview,
                                   cone_error *error) {
  cone_io_preview *self = *preview = calloc(1, sizeof *self);
  if (!self) {
    return cone_io_out_of_memory(error);
  }
  double longest = 0;
  int64_t most_voxels = 1;
  for (int axis = 0; axis < 3; ++axis) {
    longest = fmax(longest, (double)grid->size[axis] * grid->spacing[axis]);
    most_voxels = cone_max(most_voxels, grid->size[axis]);
  }
  const int64_t side = cone_min(cone_round_up(LEAST_SIDE, most_voxels), MOST_SIDE);
  for (int axis = 0; axis < 3; ++axis) {
    const double share = (double)grid->size[axis] * grid->spacing[axis] / longest;
    self->voxels[axis] = grid->size[axis];
    self->pixels[axis] = (int64_t)fmax(round(share * (double)side), 1);
  }
  for (int plane = 0; plane < PLANES; ++plane) {
    const int *axes = plane_axes[plane];
    self->starts[plane + 1] = self->starts[plane] + self->pixels[axes[0]] * self->pixels[axes[1]];
  }
  if (!(self->samples = calloc(self->starts[PLANES], sizeof *self->samples))) {
    free(self);
    *preview = NULL;
    return cone_io_out_of_memory(error);
  }
  return CONE_OK;
}

/* The index within `region` of the voxel that a pixel shows, or -1. */
static int64_t voxel_of(const cone_io_preview *self, const cone_region *region, int axis,
                        int64_t pixel) {
  const int64_t index =
      (2 * pixel + 1) * self->voxels[axis] / (2 * self->pixels[axis]) - region->first[axis];
  return index >= 0 && index < region->size[axis] ? index : -1;
}

void cone_io_preview_add(cone_io_preview *preview, const cone_region *region, const float *voxels) {
  const int64_t strides[3] = {1, region->size[0], region->size[0] * region->size[1]};
  for (int plane = 0; plane < PLANES; ++plane) {
    const int across = plane_axes[plane][0], up = plane_axes[plane][1];
    const int64_t depth = preview->voxels[plane] / 2 - region->first[plane];
    if (depth < 0 || depth >= region->size[plane]) {
      continue;
    }
    for (int64_t y = 0; y < preview->pixels[up]; ++y) {
      const int64_t row = voxel_of(preview, region, up, y);
      float *samples = preview->samples + preview->starts[plane] + y * preview->pixels[across];
      for (int64_t x = 0; row >= 0 && x < preview->pixels[across]; ++x) {
        const int64_t column = voxel_of(preview, region, across, x);
        if (column >= 0) {
          samples[x] =
              voxels[depth * strides[plane] + row * strides[up] + column * strides[across]];
        }
      }
    }
  }
}

float *cone_io_preview_samples(cone_io_preview *preview, int64_t *count) {
  *count = preview->starts[PLANES];
  return preview->samples;
}

/* The planes stand side by side, with their vertical index rising upwards. */
static void paint(const cone_io_preview *self, cone_io_grey_window window, const int64_t size[2],
                  uint8_t *picture) {
  int64_t left = 0;
  for (int plane = PLANES - 1; plane >= 0; --plane) {
    const int64_t width = self->pixels[plane_axes[plane][0]];
    const int64_t height = self->pixels[plane_axes[plane][1]];
    for (int64_t y = 0; y < height; ++y) {
      const float *samples = self->samples + self->starts[plane] + y * width;
      uint8_t *row = picture + ((size[1] + height) / 2 - 1 - y) * size[0] + left;
      for (int64_t x = 0; x < width; ++x) {
        row[x] = cone_io_grey(window, samples[x]);
      }
    }
    left += width + GAP;
  }
}

cone_status cone_io_preview_write(const cone_io_preview *preview, const char *path,
                                  cone_error *error) {
  cone_io_grey_window window;
  CONE_TRY(cone_io_find_window(preview->samples, preview->starts[PLANES], &window, error));
  const int64_t *pixels = preview->pixels;
  const int64_t width = 2 * pixels[0] + pixels[1] + (int64_t)(PLANES - 1) * GAP;
  const int64_t height = cone_max(pixels[1], pixels[2]);
  uint8_t *picture = calloc(width, height);
  if (!picture) {
    return cone_io_out_of_memory(error);
  }
  paint(preview, window, (int64_t[]){width, height}, picture);
  const cone_status status = cone_io_write_picture(path, picture, width, height, error);
  free(picture);
  return status;
}

void cone_io_preview_destroy(cone_io_preview *preview) {
  if (preview) {
    free(preview->samples);
    free(preview);
  }
}
