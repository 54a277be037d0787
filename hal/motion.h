/* The arithmetic of motion compensation that the back ends share. Device code includes it too.
 *
 * A view's displacement is a blend of two frames, and interpolation is linear. So a back end takes
 * a batch's views in the order of their frames, looks a voxel up once for each frame, and only
 * blends for each view.
 */
#ifndef HAL_MOTION_H
#define HAL_MOTION_H

#include <math.h>
#include <stdint.h>

#include "hal/work.h"

enum { HAL_MOTION_VIEWS = 256 }; /* the most that are put in order together */

/* In steps of the field. A voxel that lies on the field's edge is judged alike by all back ends. */
#define HAL_MOTION_EDGE_SLACK 1e-9

/* A tile that comes nearer to the source's plane than this, in w, may project anywhere. */
#define HAL_MOTION_LEAST_DEPTH 0.01F

/* A voxel among the field's points. */
typedef struct hal_motion_place {
  int32_t point;   /* the first of the eight about it, within a frame */
  float shares[3]; /* of the next point along each index */
} hal_motion_place;

HAL_INLINE double cone_hal_motion_index(const hal_motion *motion, int axis, int32_t x, int32_t y,
                                        int32_t z) {
  const double *row = motion->to_field + 4 * (int64_t)axis;
  return row[0] * x + row[1] * y + row[2] * z + row[3];
}

/* Whether the field reaches a voxel. If not, the voxel stays where it is. */
HAL_INLINE int cone_hal_motion_reaches(const hal_motion *motion, int32_t x, int32_t y, int32_t z) {
  int inside = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const double from_edge =
        cone_hal_motion_index(motion, axis, x, y, z) + 0.5 + HAL_MOTION_EDGE_SLACK;
    inside &= from_edge >= 0 && from_edge < motion->size[axis];
  }
  return inside;
}

HAL_INLINE hal_motion_place cone_hal_motion_place(const hal_motion *motion, const float index[3]) {
  hal_motion_place place = {0, {0, 0, 0}};
  for (int axis = 2; axis >= 0; --axis) {
    const int32_t size = motion->size[axis];
    const float clamped = fminf(fmaxf(index[axis], 0), (float)(size - 1));
    const int32_t whole = (int32_t)clamped, last = size > 1 ? size - 2 : 0;
    const int32_t first = whole < last ? whole : last;
    place.point = place.point * size + first;
    place.shares[axis] = clamped - (float)first;
  }
  return place;
}

HAL_INLINE hal_displacement cone_hal_motion_between(hal_displacement from, hal_displacement to,
                                                    float share) {
  hal_displacement between;
  for (int k = 0; k < 4; ++k) {
    between.along[k] = from.along[k] + share * (to.along[k] - from.along[k]);
  }
  return between;
}

/* The displacement at a place in a frame. Frame `frames` is the first again. */
HAL_INLINE hal_displacement cone_hal_motion_sample(const hal_motion *motion, int32_t frame,
                                                   const hal_motion_place *place) {
  const int32_t *size = motion->size;
  const int32_t a = size[0] > 1, b = size[1] > 1 ? size[0] : 0,
                c = size[2] > 1 ? size[0] * size[1] : 0;
  const int32_t points = size[0] * size[1] * size[2];
  const hal_displacement *p =
      motion->field + (int64_t)(frame < motion->frames ? frame : 0) * points + place->point;
  const float *s = place->shares;
  const hal_displacement near =
      cone_hal_motion_between(cone_hal_motion_between(p[0], p[a], s[0]),
                              cone_hal_motion_between(p[b], p[b + a], s[0]), s[1]);
  const hal_displacement far =
      cone_hal_motion_between(cone_hal_motion_between(p[c], p[c + a], s[0]),
                              cone_hal_motion_between(p[c + b], p[c + b + a], s[0]), s[1]);
  return cone_hal_motion_between(near, far, s[2]);
}

/* The greatest value of first * row + second * w_row at any voxel of a tile, wherever it moves. */
HAL_INLINE float cone_hal_motion_greatest(const hal_motion *motion, const int32_t size[3],
                                          float first, const float row[4], float second,
                                          const float w_row[4]) {
  float greatest = first * row[3] + second * w_row[3];
  for (int k = 0; k < 3; ++k) {
    const float slope = first * row[k] + second * w_row[k];
    greatest += slope * (slope > 0 ? (float)(size[k] - 1) + motion->greatest[k] : motion->least[k]);
  }
  return greatest;
}

/* Whether a tile's voxels, which project to pixel origin + row / w_row, surely lie beside `count`
 * pixels. It allows a pixel for rounding. */
HAL_INLINE int cone_hal_motion_misses(const hal_motion *motion, const int32_t size[3],
                                      const float row[4], const float w_row[4], int32_t origin,
                                      int32_t count) {
  return cone_hal_motion_greatest(motion, size, 0, row, -1, w_row) < -HAL_MOTION_LEAST_DEPTH &&
         (cone_hal_motion_greatest(motion, size, 1, row, (float)(origin + 2), w_row) < 0 ||
          cone_hal_motion_greatest(motion, size, -1, row, (float)(count + 1 - origin), w_row) < 0);
}

/* Lists up to HAL_MOTION_VIEWS views by their frames. */
static inline void cone_hal_motion_order(const hal_view *views, int32_t count, uint8_t *order) {
  for (int32_t view = 0; view < count; ++view) {
    int32_t rank = view;
    for (; rank > 0 && views[order[rank - 1]].motion_frame > views[view].motion_frame; --rank) {
      order[rank] = order[rank - 1];
    }
    order[rank] = (uint8_t)view;
  }
}

#endif
