/* The rays of neighbouring pixels, one in each lane, on their way through a brick. */
#ifndef HAL_CPU_SIMD_PACKET_TEMPLATE_H
#define HAL_CPU_SIMD_PACKET_TEMPLATE_H

#include "hal/cpu/project/work.h"
#include "hal/cpu/simd/vector_template.h"
#include "hal/rays.h"

/* A cylinder's angle that changes by less than this from lane to lane is only rounding. */
#define SAME_ANGLE 1e-13

/* A point on each ray, from the brick's first voxel, and the ray's direction. A source can be
 * thousands of voxels away, so the points are taken near the brick, where float32 is exact enough.
 */
typedef struct bundle {
  floats point[3], direction[3];
  floats length;   /* of the direction, in millimetres */
  ints is_main[3]; /* for each axis, the lanes that have a pixel and that main axis */
  float ends[2];   /* of the rays, in directions from the points */
} bundle;

/* The rays of a bundle that share a main axis. At plane k of the brick, counted from 0, a ray is at
 * start + k * slope along the two other axes, in the indices of cpu_brick. Those axes are called
 * the side and the height. The height is z, unless that is the main axis. */
enum { SIDE, HEIGHT };

typedef struct packet {
  floats start[2], slope[2];
  floats from, to;     /* where the rays end, along the main axis */
  floats step;         /* millimetres from plane to plane */
  ints live;           /* the lanes that count */
  int32_t first, last; /* the planes that any of those meets */
  int32_t size[2], stride[2];
  int32_t plane_stride;
  float *planes; /* the corner of plane 0's border */
} packet;

INLINE floats swap_lanes(floats a, int distance) {
  return pick(a, to_ints(lane_numbers()) ^ distance);
}

INLINE float least_lane(floats a) {
#pragma GCC unroll 4
  for (int distance = LANES / 2; distance; distance /= 2) {
    a = lesser(a, swap_lanes(a, distance));
  }
  return a[0];
}

INLINE float greatest_lane(floats a) {
  return -least_lane(-a);
}

/* 1 at 0, falling to 0 at -1 and 1. */
INLINE floats tent(floats distance) {
  return greater(1 - absolute(distance), splat(0));
}

INLINE floats length_of(const hal_beam *beam, const floats d[3]) {
  const float *metric = beam->metric;
  return square_root(d[0] * (metric[0] * d[0] + 2 * metric[1] * d[1] + 2 * metric[2] * d[2]) +
                     d[1] * (metric[4] * d[1] + 2 * metric[5] * d[2]) + d[2] * metric[8] * d[2]);
}

/* How far the pixel of each lane is from `first`, which is that of (i, j). */
INLINE void find_offsets(const cpu_sweep *sweep, const hal_ray *first, int32_t i, int32_t j,
                         floats offsets[3]) {
  const int axis = sweep->axis;
  if (sweep->beam->curved && fabs(sweep->rays->cylinder.angle[1 + axis]) > SAME_ANGLE) {
    float each[3][LANES];
    for (int n = 0; n < LANES; ++n) {
      const hal_ray ray =
          cone_hal_ray(sweep->beam, sweep->rays, axis ? i : i + n, axis ? j + n : j);
      for (int m = 0; m < 3; ++m) {
        each[m][n] = (float)(ray.pixel[m] - first->pixel[m]);
      }
    }
    offsets[0] = load(each[0]), offsets[1] = load(each[1]), offsets[2] = load(each[2]);
    return;
  }
#pragma GCC unroll 3
  for (int m = 0; m < 3; ++m) {
    offsets[m] = lane_numbers() * (float)(axis ? first->along[m] : first->across[m]);
  }
}

/* The first `count` lanes have a pixel. The main axes are those of cone_hal_main_axis. */
INLINE void make_bundle(const cpu_sweep *sweep, const cpu_brick *brick, int32_t i, int32_t j,
                        int32_t count, bundle *b) {
  const hal_ray ray = cone_hal_ray(sweep->beam, sweep->rays, i, j);
  double towards = 0, square = 0;
#pragma GCC unroll 3
  for (int m = 0; m < 3; ++m) {
    towards += (brick->first[m] + 0.5 * brick->size[m] - ray.pixel[m]) * ray.direction[m];
    square += ray.direction[m] * ray.direction[m];
  }
  const double past_pixel = towards / square;
  const int parallel = sweep->beam->parallel;
  floats offsets[3], sizes[3];
  find_offsets(sweep, &ray, i, j, offsets);
#pragma GCC unroll 3
  for (int m = 0; m < 3; ++m) {
    b->point[m] = (float)(ray.pixel[m] + past_pixel * ray.direction[m] - brick->first[m]) +
                  offsets[m] * (parallel ? 1 : (float)(1 + past_pixel));
    b->direction[m] = (float)ray.direction[m] + offsets[m] * (parallel ? 0.0F : 1.0F);
    sizes[m] = absolute(b->direction[m]) * sweep->beam->favour[m];
  }
  b->ends[0] = (float)(sweep->rays->reach[0] - 1 - past_pixel);
  b->ends[1] = (float)(sweep->rays->reach[1] - 1 - past_pixel);
  b->length = length_of(sweep->beam, b->direction);
  const ints present = lane_numbers() < (float)count;
  b->is_main[2] = present & (sizes[2] > greater(sizes[0], sizes[1]));
  b->is_main[1] = present & ~b->is_main[2] & (sizes[1] > sizes[0]);
  b->is_main[0] = present & ~b->is_main[2] & ~b->is_main[1];
}

/* Returns 0 if none of the rays with this main axis meets the brick. */
INLINE int make_packet(const bundle *b, const cpu_brick *brick, int main, packet *p) {
  if (!any(b->is_main[main])) {
    return 0;
  }
  const int axes[2] = {main == 0, main == 2 ? 1 : 2};
  const floats inverse = 1 / b->direction[main];
  const floats ends[2] = {b->point[main] + b->ends[0] * b->direction[main],
                          b->point[main] + b->ends[1] * b->direction[main]};
  p->from = lesser(ends[0], ends[1]);
  p->to = greater(ends[0], ends[1]);
  floats first = greater(p->from - 0.5F, splat(0));
  floats last = lesser(p->to + 0.5F, splat((float)brick->size[main] - 1));
#pragma GCC unroll 2
  for (int n = 0; n < 2; ++n) {
    p->slope[n] = b->direction[axes[n]] * inverse;
    p->start[n] = b->point[axes[n]] + 1 - b->point[main] * p->slope[n];
    p->size[n] = brick->size[axes[n]];
    p->stride[n] = brick->stride[axes[n]];
    const floats borders[2] = {-p->start[n] / p->slope[n],
                               ((float)p->size[n] + 1 - p->start[n]) / p->slope[n]};
    first = greater(lesser(borders[0], borders[1]), first);
    last = lesser(greater(borders[0], borders[1]), last);
  }
  p->live = b->is_main[main] & (first <= last);
  if (!any(p->live)) {
    return 0;
  }
  p->first = (int32_t)least_lane(choose(p->live, first, splat(CPU_BRICK_SIDE)));
  p->last = (int32_t)greatest_lane(choose(p->live, last, splat(0)));
  p->step = b->length * absolute(inverse);
  p->plane_stride = brick->stride[main];
  p->planes = brick->data + p->plane_stride;
  return 1;
}

INLINE floats position(const packet *p, int axis, floats plane) {
  return multiply_add(plane, p->slope[axis], p->start[axis]);
}

/* A ray outside the brick is held to its border. */
INLINE floats held(const packet *p, int axis, floats at) {
  return clamp(at, 0, (float)p->size[axis] + 1);
}

/* The share of the step about a plane that lies between a ray's ends. */
INLINE floats share_inside(const packet *p, floats plane) {
  return clamp(lesser(plane + 0.5F, p->to) - greater(plane - 0.5F, p->from), 0, 1);
}

/* Windows. Rays along z stay close together: at each plane they lie between two or three lines of
 * voxels, and in a stretch of those that a few vectors hold. Whole vectors are then loaded, and
 * each lane picks from them. */

/* Voxels by which a window is wider on each side, for the rounding of positions. */
#define WINDOW_MARGIN (1.0F / 256)

enum { MOST_WINDOW_VECTORS = CPU_BRICK_TAIL / CPU_MOST_LANES, PLANE_ROOM = CPU_BRICK_SIDE + LANES };

typedef struct windows {
  int32_t lines;   /* 2 if all rays have one position on the side axis, else 3 */
  int32_t vectors; /* along the height */
  /* For each plane from the packet's first: the window's corner, and its offset from `planes`. With
   * two lines, corner[SIDE] is instead the share of the second. */
  float corner[2][PLANE_ROOM];
  int32_t offset[PLANE_ROOM];
} windows;

/* A line that no ray is below, and the most by which one is above it. */
typedef struct lower_bound {
  float start, slope, spread;
} lower_bound;

/* Positions are linear in the plane, so what holds at the first and the last holds between. */
INLINE lower_bound bound_below(const packet *p, int axis) {
  const floats first = position(p, axis, splat((float)p->first));
  const floats last = position(p, axis, splat((float)p->last));
  const float least[2] = {least_lane(first), least_lane(last)};
  const float planes = (float)(p->last > p->first ? p->last - p->first : 1);
  return (lower_bound){least[0] - WINDOW_MARGIN, (least[1] - least[0]) / planes,
                       greatest_lane(greater(first - least[0], last - least[1])) +
                           2 * WINDOW_MARGIN};
}

INLINE int32_t vectors_for(const packet *p, float spread) {
  const float deepest = (float)p->size[HEIGHT] + 1;
  return (int32_t)((spread < deepest ? spread : deepest) + 2) / LANES + 1;
}

/* Sets `lines` and `vectors`, or returns 0 if the rays have no windows. */
INLINE int size_windows(const packet *p, lower_bound bounds[2], windows *w) {
  const floats largest = absolute(p->slope[SIDE]) + absolute(p->slope[HEIGHT]);
  const ints ends = (p->from > (float)p->first - 0.5F) | (p->to < (float)p->last + 0.5F);
  /* Four lanes gain nothing, as they have no instruction that picks. A steep or undefined slope is
   * that of a lane with another main axis. */
  if (LANES == 4 || p->stride[HEIGHT] != 1 || any(ends | ~(largest < 4))) {
    return 0;
  }
  const int is_one_line =
      !any((p->start[SIDE] != p->start[SIDE][0]) | (p->slope[SIDE] != p->slope[SIDE][0]));
  bounds[SIDE] = is_one_line ? (lower_bound){0, 0, 0} : bound_below(p, SIDE);
  bounds[HEIGHT] = bound_below(p, HEIGHT);
  w->lines = is_one_line ? 2 : 3;
  w->vectors = vectors_for(p, bounds[HEIGHT].spread);
  return bounds[SIDE].spread < 1;
}

INLINE void place_windows(const packet *p, const lower_bound bounds[2], windows *w) {
  for (int32_t k = 0; k <= p->last - p->first; k += LANES) {
    const floats passed = lane_numbers() + (float)k;
    const floats planes = passed + (float)p->first;
    const floats side =
        w->lines == 2 ? multiply_add(planes, splat(p->slope[SIDE][0]), splat(p->start[SIDE][0]))
                      : bounds[SIDE].start + passed * bounds[SIDE].slope;
    const floats line = round_down(clamp(side, 0, (float)(p->size[SIDE] + 2 - w->lines)));
    const floats height =
        round_down(held(p, HEIGHT, bounds[HEIGHT].start + passed * bounds[HEIGHT].slope));
    store(w->corner[SIDE] + k, w->lines == 2 ? held(p, SIDE, side) - line : line);
    store(w->corner[HEIGHT] + k, height);
    store_ints(w->offset + k, to_ints(planes) * p->plane_stride + to_ints(line) * p->stride[SIDE] +
                                  to_ints(height));
  }
}

/* The weights of a window's three lines. */
INLINE void weigh_lines(const packet *p, floats plane, float corner, floats weights[3]) {
  const floats beyond_middle = held(p, SIDE, position(p, SIDE, plane)) - (corner + 1);
  weights[0] = greater(-beyond_middle, splat(0));
  weights[1] = 1 - absolute(beyond_middle);
  weights[2] = greater(beyond_middle, splat(0));
}

#endif
