/* The general path, for voxels that are part of the way from one frame's position to the next's. */
#ifndef HAL_CPU_SIMD_MOTION_TEMPLATE_H
#define HAL_CPU_SIMD_MOTION_TEMPLATE_H

#include "hal/cpu/simd/general_template.h"

INLINE floats blend_position(const cpu_moving_line *line, int axis, int64_t first, float blend) {
  return interpolate(load(line->from[axis] + first), load(line->to[axis] + first), splat(blend));
}

static TARGET void add_to_moving_line(const cpu_moving_line *line, float blend,
                                      const cpu_layout *layout, const cpu_footprint *footprint,
                                      const float *view, float *sums) {
  const scene s = {.view = view, .layout = *layout, .footprint = *footprint};
  const int64_t vectors = line->length / LANES;
  for (int64_t run = 0, start = line->first; run < line->runs; ++run, start += line->pitch) {
    located places[TILE_VECTORS];
    for (int64_t k = 0; k < vectors; ++k) {
      const int64_t n = start + k * LANES;
      locate(&s, blend_position(line, 0, n, blend), blend_position(line, 1, n, blend),
             blend_position(line, 2, n, blend), &places[k]);
    }
    for (int64_t k = 0; k < vectors; ++k) {
      add_located(&s, &places[k], sums + start + k * LANES);
    }
  }
}

#endif
