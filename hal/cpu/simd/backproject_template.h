/* Backprojection of one view into one tile, sum += bilinear(u, v) / w^2, and of the tile's sums
 * into the slab. */
#ifndef HAL_CPU_SIMD_BACKPROJECT_TEMPLATE_H
#define HAL_CPU_SIMD_BACKPROJECT_TEMPLATE_H

#include "hal/base.h"
#include "hal/cpu/simd/coarse_template.h"
#include "hal/cpu/simd/general_template.h"
#include "hal/cpu/simd/scene_template.h"
#include "hal/cpu/simd/tilted_template.h"
#include "hal/cpu/simd/upright_template.h"

INLINE floats offsets_of_lanes(const cpu_footprint *f) {
  float offsets[LANES];
  for (int32_t lane = 0; lane < LANES; ++lane) {
    const int32_t part = lane * f->parts / LANES;
    offsets[lane] = (float)f->part_offsets[part];
  }
  return load(offsets);
}

APART void add_by_lines(scene s, float *sums) {
  for (int32_t y = 0; y < s.height; ++y, sums += (int64_t)CPU_TILE_X * CPU_TILE_Z) {
    s.footprint.path == CPU_GENERAL ? add_general(&s, y, sums) : add_upright(&s, y, sums);
  }
}

static TARGET void add_view(const cpu_tile *tile, const cpu_layout *layout,
                            const cpu_footprint *footprint, const float *view, cpu_window next) {
  scene s = {.view = view,
             .next = next,
             .layout = *layout,
             .footprint = *footprint,
             .width = tile->size[0],
             .height = tile->size[1],
             .first_vector = tile->slices.first / LANES,
             .end_vector = (tile->slices.first + tile->slices.count + LANES - 1) / LANES,
             .from_lowest = lane_numbers() - (float)footprint->lowest_lane,
             .lane_offsets = footprint->parts > 1 ? offsets_of_lanes(footprint) : splat(0)};
  if (tile->thin) {
    add_thin(&s, tile);
  } else if (footprint->path == CPU_COARSE) {
    add_coarse(s, tile->sums);
  } else if (footprint->path == CPU_TILTED) {
    add_tilted(s, tile->sums);
  } else if (footprint->path == CPU_LEANING) {
    add_leaning(s, tile->sums);
  } else {
    add_by_lines(s, tile->sums);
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

/* These three write a line of the tile, whose voxel at x = 0 in the first slice is `corner`. */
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

INLINE void write_thin(const cpu_tile *tile, const hal_slab *slab, const float *sums,
                       float *corner) {
  for (int64_t z = 0; z < tile->slices.count; ++z) {
    for (int32_t x = 0; x < tile->size[0]; x += LANES) {
      add_to_voxels(slab, corner + x * slab->stride[0] + z * slab->stride[2], slab->stride[0],
                    tile->size[0] - x, load(sums + (tile->slices.first + z) * CPU_TILE_X + x));
    }
  }
}

static TARGET void write_tile(const cpu_tile *tile, const hal_slab *slab) {
  const int32_t slice = tile->first[2] + tile->slices.first - slab->slices.first;
  for (int64_t y = 0; y < tile->size[1]; ++y) {
    const float *const sums = tile->sums + y * CPU_TILE_X * CPU_TILE_Z;
    float *const corner = slab->data + tile->first[0] * slab->stride[0] +
                          (tile->first[1] + y) * slab->stride[1] + slice * slab->stride[2];
    if (tile->thin) {
      write_thin(tile, slab, sums, corner);
    } else if (slab->stride[2] == 1 && slab->stride[0] != 1) {
      write_along_z(tile, slab, sums, corner);
    } else {
      write_along_x(tile, slab, sums, corner);
    }
  }
}

#endif
