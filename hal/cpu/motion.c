#include "hal/cpu/motion.h"

#include <string.h>

#include "hal/base.h"
#include "hal/cpu/backprojector.h"

static void choose_runs(const cpu_tile *tile, int32_t lanes, cpu_moving_line *line) {
  const hal_range slices = tile->slices;
  if (tile->thin) {
    line->first = slices.first * CPU_TILE_X;
    line->length = line->pitch = CPU_TILE_X;
    line->runs = slices.count;
    return;
  }
  line->first = slices.first / lanes * lanes;
  line->length = (int32_t)cone_round_up(slices.first + slices.count, lanes) - line->first;
  line->pitch = CPU_TILE_Z;
  line->runs = tile->size[0];
}

/* Where in the tile the voxel of a line's n-th sum is. */
static void find_voxel(const cpu_tile *tile, int32_t n, int32_t y, int32_t voxel[3]) {
  voxel[0] = tile->thin ? n % CPU_TILE_X : n / CPU_TILE_Z;
  voxel[1] = y;
  voxel[2] = tile->thin ? n / CPU_TILE_X : n % CPU_TILE_Z;
}

static void place_line(const hal_motion *motion, const cpu_tile *tile, int32_t line_y,
                       cpu_moving_line *line) {
  for (int32_t run = 0, start = line->first; run < line->runs; ++run, start += line->pitch) {
    for (int32_t n = start; n < start + line->length; ++n) {
      int32_t voxel[3];
      find_voxel(tile, n, line_y, voxel);
      const int32_t x = tile->first[0] + voxel[0], y = tile->first[1] + voxel[1],
                    z = tile->first[2] + voxel[2];
      float index[3];
      for (int axis = 0; axis < 3; ++axis) {
        index[axis] = (float)cone_hal_motion_index(motion, axis, x, y, z);
      }
      line->places[n] = cone_hal_motion_reaches(motion, x, y, z)
                            ? cone_hal_motion_place(motion, index)
                            : (hal_motion_place){.point = -1};
    }
  }
}

/* The line's `to` becomes its `from`, and then holds the voxels' positions in `frame`. The motion
 * comes by value, so that the compiler knows that no store changes it. */
static void move_line(hal_motion motion, const cpu_tile *tile, int32_t y, int32_t frame,
                      cpu_moving_line *line) {
  for (int32_t run = 0, start = line->first; run < line->runs; ++run, start += line->pitch) {
    for (int k = 0; k < 3; ++k) {
      memcpy(line->from[k] + start, line->to[k] + start, (size_t)line->length * sizeof(float));
    }
    for (int32_t n = start; n < start + line->length; ++n) {
      const hal_displacement moved = line->places[n].point < 0
                                         ? (hal_displacement){{0, 0, 0, 0}}
                                         : cone_hal_motion_sample(&motion, frame, &line->places[n]);
      int32_t voxel[3];
      find_voxel(tile, n, y, voxel);
      line->to[0][n] = (float)voxel[0] + moved.along[0];
      line->to[1][n] = (float)voxel[1] + moved.along[1];
      line->to[2][n] = (float)voxel[2] + moved.along[2];
    }
  }
}

static int misses(const cpu_backprojector *self, const cpu_tile *tile, const cpu_footprint *f) {
  const cpu_layout *layout = &self->store.layout;
  return cone_hal_motion_misses(&self->motion, tile->size, f->u, f->w, f->column,
                                layout->columns) ||
         cone_hal_motion_misses(&self->motion, tile->size, f->v, f->w, f->row, layout->band.count);
}

/* Adds `count` views, from the batch's view `first` on, in the given order. */
static cone_status add_to_line(const cpu_backprojector *self, const hal_batch *batch, int32_t first,
                               const uint8_t *order, int32_t count, const cpu_tile *tile, int32_t y,
                               cpu_moving_line *line, cone_error *error) {
  place_line(&self->motion, tile, y, line);
  int32_t frame = -1; /* of the line's `to` */
  for (int32_t rank = 0; rank < count; ++rank) {
    CONE_TRY(cone_hal_cpu_poll(self->device, error));
    const hal_view *view = &batch->views[first + order[rank]];
    cpu_footprint footprint;
    cone_hal_cpu_anchor(tile, view, &self->store.layout, &footprint);
    if (misses(self, tile, &footprint)) {
      continue;
    }
    while (frame <= view->motion_frame) {
      frame = (int32_t)cone_max(frame + 1, view->motion_frame);
      move_line(self->motion, tile, y, frame, line);
    }
    self->kernels->add_to_moving_line(line, view->motion_blend, &self->store.layout, &footprint,
                                      cone_hal_cpu_view(&self->store, first + order[rank]),
                                      tile->sums + (int64_t)y * CPU_LINE_VOXELS);
  }
  return CONE_OK;
}

cone_status cone_hal_cpu_add_moving(const cpu_backprojector *backprojector, const hal_batch *batch,
                                    const cpu_tile *tile, cpu_moving_line *line,
                                    cone_error *error) {
  choose_runs(tile, backprojector->kernels->lanes, line);
  for (int32_t first = 0; first < batch->view_count; first += HAL_MOTION_VIEWS) {
    const int32_t count = (int32_t)cone_min(batch->view_count - first, HAL_MOTION_VIEWS);
    uint8_t order[HAL_MOTION_VIEWS];
    cone_hal_motion_order(batch->views + first, count, order);
    for (int32_t y = 0; y < tile->size[1]; ++y) {
      CONE_TRY(add_to_line(backprojector, batch, first, order, count, tile, y, line, error));
    }
  }
  return CONE_OK;
}
