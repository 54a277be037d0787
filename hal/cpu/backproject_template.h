/* Backprojection of one view into one tile, sum += bilinear(u, v) / w^2, and of the tile's sums
 * into the slab. */
#ifndef HAL_CPU_BACKPROJECT_TEMPLATE_H
#define HAL_CPU_BACKPROJECT_TEMPLATE_H

#include "hal/base.h"
#include "hal/cpu/scene_template.h"
#include "hal/cpu/tilted_template.h"
#include "hal/cpu/upright_template.h"

/* A voxel nearer to the plane of the source than this gets nothing. */
#define LEAST_W 1e-6F

/* The general path gathers each voxel's four pixels. */

INLINE floats sample_anywhere(const scene *s, floats u, floats v) {
  const float far_outside = 2.0F * CONE_MAX_DETECTOR_SIZE;
  u = clamp(u, -far_outside, far_outside);
  v = clamp(v, -far_outside, far_outside);
  const floats column = round_down(u);
  const floats row = round_down(v);
  const ints left = column_offsets(s, column);
  ints first;
  ints second;
  row_offsets(s, row, &first, &second);
  floats sides[2];
  for (int64_t side = 0; side < 2; ++side) {
    const float *const from = s->view + side * s->layout.column_pitch;
    sides[side] = interpolate(gather(from, left + first), gather(from, left + second), v - row);
  }
  return interpolate(sides[0], sides[1], u - column);
}

INLINE void add_general(scene *s, int32_t y, float *sums) {
  const cpu_footprint *f = &s->footprint;
  for (int64_t x = 0; x < s->width; ++x) {
    fetch_ahead(s);
    const floats xs = splat((float)x);
    for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
      const floats z = lane_numbers() + (float)(k * LANES);
      const floats w = multiply_add(z, splat(f->w[2]), evaluate(f->w, xs, y, 0));
      const floats reciprocal = choose(absolute(w) > LEAST_W, 1 / w, splat(0));
      const floats u = multiply_add(z, splat(f->u[2]), evaluate(f->u, xs, y, 0)) * reciprocal;
      const floats v = multiply_add(z, splat(f->v[2]), evaluate(f->v, xs, y, 0)) * reciprocal;
      add_to_sums(sums + x * CPU_TILE_Z + k * LANES, sample_anywhere(s, u, v),
                  reciprocal * reciprocal);
    }
  }
}

static TARGET void add_view(const cpu_tile *tile, const cpu_layout *layout,
                            const cpu_footprint *footprint, const float *view, cpu_window next) {
  scene s = {.view = view,
             .next = next,
             .layout = *layout,
             .footprint = *footprint,
             .width = tile->size[0],
             .first_vector = tile->slices.first / LANES,
             .end_vector = (tile->slices.first + tile->slices.count + LANES - 1) / LANES,
             .half_offsets = {footprint->lowest_lane ? footprint->split : 0,
                              footprint->lowest_lane ? 0 : footprint->split},
             .from_lowest = lane_numbers() - (float)footprint->lowest_lane};
  s.lane_offsets = join_halves(splat((float)s.half_offsets[0]), splat((float)s.half_offsets[1]));
  for (int32_t y = 0; y < tile->size[1]; ++y) {
    float *const sums = tile->sums + (int64_t)y * CPU_TILE_X * CPU_TILE_Z;
    if (footprint->path == CPU_GENERAL) {
      add_general(&s, y, sums);
    } else if (footprint->path == CPU_TILTED) {
      footprint->split ? add_tilted(&s, y, sums, 1) : add_tilted(&s, y, sums, 0);
    } else {
      add_upright(&s, y, sums);
    }
  }
}

/* Adds the first `count` lanes to voxels that are `stride` apart. */
INLINE void add_to_voxels(const hal_slab *slab, float *voxels, int64_t stride, int32_t count,
                          floats sums) {
  if (stride == 1) {
    store_some(voxels, count,
               sums + (slab->overwrite ? splat(slab->background) : load_some(voxels, count)));
    return;
  }
  for (int32_t lane = 0; lane < LANES && lane < count; ++lane) {
    float *const voxel = voxels + lane * stride;
    *voxel = sums[lane] + (slab->overwrite ? slab->background : *voxel);
  }
}

/* These two write a line of the tile, whose voxel at x = 0 in the first slice is `corner`. */
INLINE void write_along_z(const cpu_tile *tile, const hal_slab *slab, const float *sums,
                          float *corner) {
  for (int64_t x = 0; x < tile->size[0]; ++x) {
    for (int32_t z = 0; z < tile->slices.count; z += LANES) {
      const int32_t count = tile->slices.count - z;
      add_to_voxels(slab, corner + x * slab->stride[0] + z, 1, count,
                    load_some(sums + x * CPU_TILE_Z + tile->slices.first + z, count));
    }
  }
}

INLINE void write_along_x(const cpu_tile *tile, const hal_slab *slab, const float *sums,
                          float *corner) {
  const int32_t first = tile->slices.first;
  const int32_t end = first + tile->slices.count;
  for (int32_t z = first / 4 * 4; z < end; z += 4) {
    for (int32_t x = 0; x < tile->size[0]; x += LANES) {
      floats four[4];
      load_transposed(sums + (int64_t)x * CPU_TILE_Z + z, CPU_TILE_Z, four);
      for (int64_t slice = cone_max(z, first); slice < cone_min(z + 4, end); ++slice) {
        add_to_voxels(slab, corner + x * slab->stride[0] + (slice - first) * slab->stride[2],
                      slab->stride[0], tile->size[0] - x, four[slice - z]);
      }
    }
  }
}

static TARGET void write_tile(const cpu_tile *tile, const hal_slab *slab) {
  const int32_t slice = tile->first[2] + tile->slices.first - slab->slices.first;
  for (int64_t y = 0; y < tile->size[1]; ++y) {
    const float *const sums = tile->sums + y * CPU_TILE_X * CPU_TILE_Z;
    float *const corner = slab->data + tile->first[0] * slab->stride[0] +
                          (tile->first[1] + y) * slab->stride[1] + slice * slab->stride[2];
    if (slab->stride[2] == 1 && slab->stride[0] != 1) {
      write_along_z(tile, slab, sums, corner);
    } else {
      write_along_x(tile, slab, sums, corner);
    }
  }
}

#endif
