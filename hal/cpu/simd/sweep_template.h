/* Takes the pixels of a sweep through a brick, packet by packet. Where `spreads` is set the pixels
 * are added to the voxels, and otherwise the voxels to the pixels. */
#ifndef HAL_CPU_SIMD_SWEEP_TEMPLATE_H
#define HAL_CPU_SIMD_SWEEP_TEMPLATE_H

#include "hal/cpu/simd/joseph_template.h"

/* The pixels of one packet. */
typedef struct strip {
  float *pixels;
  int64_t stride;
  int32_t count;
} strip;

/* From pixel (i, j) of the sweep's ranges. */
INLINE strip strip_at(const cpu_sweep *sweep, int32_t i, int32_t j) {
  const int32_t left = sweep->ranges[sweep->axis].count - (sweep->axis ? j : i);
  const strip s = {sweep->pixels + i * sweep->stride[0] + j * sweep->stride[1],
                   sweep->stride[sweep->axis], left < LANES ? left : LANES};
  for (int32_t n = 0; n < s.count; ++n) {
    __builtin_prefetch(s.pixels + n * s.stride);
  }
  return s;
}

INLINE floats read_strip(strip s) {
  float values[LANES] = {0};
  for (int32_t n = 0; n < s.count; ++n) {
    values[n] = s.pixels[n * s.stride];
  }
  return load(values);
}

INLINE void add_to_strip(strip s, floats sums) {
  float values[LANES];
  store(values, sums);
  for (int32_t n = 0; n < s.count; ++n) {
    s.pixels[n * s.stride] += values[n];
  }
}

APART void trace_packets(const cpu_sweep *sweep, const cpu_brick *brick, int32_t i, int spreads) {
  for (int32_t j = 0; j < sweep->ranges[1].count; j += sweep->axis ? LANES : 1) {
    const strip s = strip_at(sweep, i, j);
    bundle b;
    make_bundle(sweep, brick, sweep->ranges[0].first + i, sweep->ranges[1].first + j, s.count, &b);
    for (int main = 0; main < 3; ++main) {
      packet p;
      if (!make_packet(&b, brick, main, &p)) {
        continue;
      }
      if (spreads) {
        spread_packet(&p, choose(p.live, read_strip(s) * p.step, splat(0)));
      } else {
        add_to_strip(s, choose(p.live, sum_packet(&p) * p.step, splat(0)));
      }
    }
  }
}

/* A column of an upright detector. Its rays differ only in height, which is linear in the row, so
 * most of what make_packet and size_windows find holds for all its packets. That saves a third of
 * the time. */
typedef struct sheet {
  packet shared;
  double start[2], slope[2]; /* of the height: at the first row, and their change for each row */
  float direction[3], rise;  /* of the first ray, and the change of its z */
  float spacings[2];         /* between rays, at the first and the last plane */
  int main;
} sheet;

/* A column that leans by less than this is upright but for rounding. */
#define NO_LEAN 1e-12

INLINE int is_upright(const cpu_sweep *sweep) {
  const double *along = sweep->rays->along;
  return LANES > 4 && sweep->axis && fabs(along[0]) + fabs(along[1]) < NO_LEAN * fabs(along[2]) &&
         (!sweep->beam->curved || fabs(sweep->rays->cylinder.angle[2]) <= SAME_ANGLE);
}

/* Returns 0 if the rays have several main axes, or end in the brick. */
INLINE int make_sheet(const cpu_sweep *sweep, const cpu_brick *brick, int32_t i, sheet *s) {
  const hal_ray ray =
      cone_hal_ray(sweep->beam, sweep->rays, sweep->ranges[0].first + i, sweep->ranges[1].first);
  const double *d = ray.direction, rise = sweep->beam->parallel ? 0 : ray.along[2];
  const float x = (float)d[0], y = (float)d[1], top = (float)(d[2] + rise * sweep->ranges[1].count);
  const int main = cone_hal_main_axis(sweep->beam, x, y, (float)d[2]), side = !main;
  const double at = ray.pixel[main] - brick->first[main], inverse = 1 / d[main];
  const double ends[2] = {at + (sweep->rays->reach[0] - 1) * d[main],
                          at + (sweep->rays->reach[1] - 1) * d[main]};
  if (main == 2 || cone_hal_main_axis(sweep->beam, x, y, top) == 2 || ends[d[main] < 0] > -0.5 ||
      ends[d[main] > 0] < brick->size[main] - 0.5) {
    return 0;
  }
  const double slope = d[side] * inverse;
  const double start = ray.pixel[side] - brick->first[side] + 1 - at * slope;
  const double borders[2] = {-start / slope, (brick->size[side] + 1 - start) / slope};
  const double first = fmin(fmax(fmin(borders[0], borders[1]), 0), CPU_BRICK_SIDE);
  const double last = fmax(fmin(fmax(borders[0], borders[1]), brick->size[main] - 1), -1);
  *s = (sheet){.shared = {.start = {splat((float)start)},
                          .slope = {splat((float)slope)},
                          .first = (int32_t)first,
                          .last = (int32_t)last,
                          .size = {brick->size[side], brick->size[2]},
                          .stride = {brick->stride[side], 1},
                          .plane_stride = brick->stride[main],
                          .planes = brick->data + brick->stride[main]},
               .start = {ray.pixel[2] - brick->first[2] + 1 - at * d[2] * inverse,
                         ray.along[2] - at * rise * inverse},
               .slope = {d[2] * inverse, rise * inverse},
               .direction = {x, y, (float)d[2]},
               .rise = (float)rise,
               .main = main};
  s->spacings[0] = (float)(s->start[1] + s->shared.first * s->slope[1]);
  s->spacings[1] = (float)(s->start[1] + s->shared.last * s->slope[1]);
  return 1;
}

/* Makes the sheet's packet that of the rows from j. */
INLINE void raise_packet(const hal_beam *beam, sheet *s, int32_t j, lower_bound *bound) {
  packet *p = &s->shared;
  p->start[HEIGHT] = (float)(s->start[0] + j * s->start[1]) + lane_numbers() * (float)s->start[1];
  p->slope[HEIGHT] = (float)(s->slope[0] + j * s->slope[1]) + lane_numbers() * (float)s->slope[1];
  const floats d[3] = {splat(s->direction[0]), splat(s->direction[1]),
                       s->direction[2] + (lane_numbers() + (float)j) * s->rise};
  p->step = length_of(beam, d) / fabsf(s->direction[s->main]);
  const int32_t lowest = s->spacings[0] > 0 ? j : j + LANES - 1;
  const double slope = s->slope[0] + lowest * s->slope[1];
  bound->start = (float)(s->start[0] + lowest * s->start[1] + p->first * slope) - WINDOW_MARGIN;
  bound->slope = (float)slope;
}

/* Returns 0, having done nothing, if the column needs trace_packets. */
APART int trace_sheet(const cpu_sweep *sweep, const cpu_brick *brick, int32_t i, int spreads) {
  sheet s;
  if (!make_sheet(sweep, brick, i, &s)) {
    return 0;
  }
  const packet *p = &s.shared;
  if (p->first > p->last) {
    return 1;
  }
  windows w;
  const float widest = fabsf(s.spacings[fabsf(s.spacings[1]) > fabsf(s.spacings[0])]);
  w.lines = 2;
  w.vectors = vectors_for(p, widest * (LANES - 1) + 2 * WINDOW_MARGIN);
  const neighbours near = neighbours_of(s.spacings, 0);
  if (!(spreads ? can_spread(&w, near) : can_sum(&w))) {
    return 0;
  }
  lower_bound bounds[2] = {{0, 0, 0}, {0, 0, 0}};
  for (int32_t j = 0; j < sweep->ranges[1].count; j += LANES) {
    const strip pixels = strip_at(sweep, i, j);
    raise_packet(sweep->beam, &s, j, &bounds[HEIGHT]);
    if (spreads) {
      spread_in_windows(p, bounds, &w, near, read_strip(pixels) * p->step);
    } else {
      add_to_strip(pixels, sum_in_windows(p, bounds, &w) * p->step);
    }
  }
  return 1;
}

/* A column's rays meet only a thin part of the brick, which stays in the cache for the next. */
APART void trace_sweep(const cpu_sweep *sweep, const cpu_brick *brick, int spreads) {
  for (int32_t i = 0; i < sweep->ranges[0].count; i += sweep->axis ? 1 : LANES) {
    if (!is_upright(sweep) || !trace_sheet(sweep, brick, i, spreads)) {
      trace_packets(sweep, brick, i, spreads);
    }
  }
}

/* `from` is the first voxel of the brick's row y. */
INLINE void fill_row(const float *from, const int64_t stride[3], const cpu_brick *brick,
                     int32_t y) {
  float *row = brick->data + (int64_t)(y + 1) * brick->stride[1] + brick->stride[0] + 1;
  const int32_t width = stride[0] == 1 ? brick->size[0] / 4 * 4 : 0;
  const int32_t depth = brick->size[2] / LANES * LANES;
  for (int64_t z = 0; z < depth; z += LANES) {
    for (int64_t x = 0; x < width; x += 4) {
      floats lines[4];
      load_transposed(from + x + z * stride[2], stride[2], lines);
      for (int n = 0; n < 4; ++n) {
        store(row + (x + n) * brick->stride[0] + z, lines[n]);
      }
    }
  }
  for (int64_t x = 0; x < brick->size[0]; ++x) {
    for (int64_t z = x < width ? depth : 0; z < brick->size[2]; ++z) {
      row[x * brick->stride[0] + z] = from[x * stride[0] + z * stride[2]];
    }
  }
}

/* Copies the voxels into the brick, and leaves its border. `from` is the first of them. */
APART void fill_brick(const float *from, const int64_t stride[3], const cpu_brick *brick) {
  for (int32_t y = 0; y < brick->size[1]; ++y) {
    fill_row(from + y * stride[1], stride, brick, y);
  }
}

#endif
