/* Backprojection of one view into one tile: sum += bilinear(u, v) / w^2.
 *
 * A vector holds voxels that follow each other along z. Let j be the row just below the lowest of
 * them, and q = (v - j) / 2. Row j starts a load from one plane of the store and row j + 1 a load
 * from the other. A voxel lies between element round(q) of the first and element floor(q) of the
 * second, whose share is 2 |q - round(q)|. So the upright and tilted paths need no gather.
 *
 * They take a line of the tile at a time: first they work out where each vector of voxels falls,
 * with x in the lanes, and then they sum.
 */
#ifndef HAL_CPU_BACKPROJECT_TEMPLATE_H
#define HAL_CPU_BACKPROJECT_TEMPLATE_H

#include "hal/base.h"
#include "hal/cpu/kernels.h"
#include "hal/cpu/vector_template.h"

enum { TILE_VECTORS = CPU_TILE_Z / LANES };

/* Adding this to a small float rounds it, and leaves the integer in the lowest bits. */
#define ROUNDER 12582912.0F
/* A voxel nearer to the plane of the source than this gets nothing. */
#define LEAST_W 1e-6F

/* All that is the same for the whole tile. */
typedef struct scene {
  const float *view;
  cpu_layout layout;
  cpu_footprint footprint;
  int32_t width;                    /* voxels along x */
  int32_t first_vector, end_vector; /* along z */
  int32_t half_offsets[2];          /* of the loads for each half of a vector */
  floats from_lowest;               /* each lane's distance from the lowest, along z */
  floats lane_offsets;              /* half_offsets, for each lane */
} scene;

/* Where the loads for one vector of each column start, and q of its lowest voxel. */
typedef struct row_starts {
  int32_t first[CPU_TILE_X], second[CPU_TILE_X];
  float q[CPU_TILE_X];
} row_starts;

typedef struct row_picks {
  ints first, second;
  floats share; /* of the second */
} row_picks;

INLINE floats evaluate(const float row[4], floats x, int32_t y, int32_t z) {
  return multiply_add(x, splat(row[0]), splat(row[1] * (float)y + row[2] * (float)z + row[3]));
}

/* The offset of a column that is counted from the footprint's. It and its neighbours are zero if
 * it is clamped. */
INLINE ints column_offsets(const scene *s, floats column) {
  const floats clamped = clamp(column + (float)s->footprint.column, 1 - CPU_SIDE_COLUMNS,
                               (float)(s->layout.columns + CPU_SIDE_COLUMNS - 2));
  return to_ints(clamped) * s->layout.column_pitch;
}

/* Likewise for a row and the next, and all that is loaded from there. */
INLINE void row_offsets(const scene *s, floats row, ints *first, ints *second) {
  const ints j =
      to_ints(clamp(row + (float)s->footprint.row, -2 * CPU_PLANE_MARGIN, (float)s->layout.rows));
  const ints odd = -(j & 1);
  *first = (j >> 1) + (odd & s->layout.plane_pitch);
  *second = (j >> 1) - odd + (~odd & s->layout.plane_pitch);
}

INLINE void find_rows(const scene *s, floats v, ints column_offset, int32_t x, row_starts *starts) {
  const floats row = round_down(v);
  ints first;
  ints second;
  row_offsets(s, row, &first, &second);
  store_ints(starts->first + x, first + column_offset);
  store_ints(starts->second + x, second + column_offset);
  store(starts->q + x, (v - row) * 0.5F);
}

INLINE row_picks pick_rows(floats q) {
  const floats rounded = q + ROUNDER;
  const floats nearest = multiply_add(rounded, splat(-2), splat(2 * ROUNDER));
  return (row_picks){(ints)rounded, to_ints(q), absolute(multiply_add(q, splat(2), nearest))};
}

/* The upright path. A whole column of voxels lies between the same two columns of the detector, so
 * these are blended before the rows are picked. With t <= 1/2 the distance from the nearer,
 * (1 - t) near + t far = (1 - t) (near + ratio far), and the factor joins the weight. */

typedef struct upright_line {
  int32_t near[CPU_TILE_X], far[CPU_TILE_X];
  float ratio[CPU_TILE_X], weight[CPU_TILE_X];
  float q_step[CPU_TILE_X];
  row_starts starts[TILE_VECTORS];
} upright_line;

INLINE void plan_upright(const scene *s, int32_t y, upright_line *line) {
  const cpu_footprint *f = &s->footprint;
  for (int32_t x = 0; x < s->width; x += LANES) {
    const floats xs = lesser(lane_numbers() + (float)x, splat((float)(s->width - 1)));
    const floats reciprocal = 1 / evaluate(f->w, xs, y, 0);
    const floats u = evaluate(f->u, xs, y, 0) * reciprocal;
    const floats column = round_down(u + 0.5F);
    const floats t = absolute(u - column);
    const ints near = column_offsets(s, column);
    const int32_t pitch = s->layout.column_pitch;
    store_ints(line->near + x, near);
    store_ints(line->far + x, near + pitch - ((u < column) & 2 * pitch));
    store(line->ratio + x, t / (1 - t));
    store(line->weight + x, (1 - t) * reciprocal * reciprocal);
    const floats v = evaluate(f->v, xs, y, f->lowest_lane) * reciprocal;
    const floats step = f->v[2] * reciprocal;
    store(line->q_step + x, step * 0.5F);
    for (int32_t k = s->first_vector; k < s->end_vector; ++k) {
      find_rows(s, multiply_add(step, splat((float)(k * LANES)), v), (ints){0}, x,
                &line->starts[k]);
    }
  }
}

INLINE floats pick_blended(const scene *s, const float *near, const float *far, floats ratio,
                           ints index, int split) {
  if (!split) {
    return pick(multiply_add(load(far), ratio, load(near)), index);
  }
  floats halves[2];
  for (int half = 0; half < 2; ++half) {
    const int32_t offset = s->half_offsets[half];
    halves[half] = pick(multiply_add(load(far + offset), ratio, load(near + offset)), index);
  }
  return join_halves(halves[0], halves[1]);
}

INLINE void add_upright(const scene *s, int32_t y, float *sums, int split) {
  upright_line line;
  plan_upright(s, y, &line);
  for (int64_t x = 0; x < s->width; ++x) {
    const float *const near = s->view + line.near[x];
    const float *const far = s->view + line.far[x];
    const floats ratio = splat(line.ratio[x]);
    const floats weight = splat(line.weight[x]);
    const floats steps = s->from_lowest * line.q_step[x] - s->lane_offsets;
    for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
      const row_starts *starts = &line.starts[k];
      const row_picks rows = pick_rows(steps + starts->q[x]);
      const floats first = pick_blended(s, near + starts->first[x], far + starts->first[x], ratio,
                                        rows.first, split);
      const floats second = pick_blended(s, near + starts->second[x], far + starts->second[x],
                                         ratio, rows.second, split);
      float *const sum = sums + x * CPU_TILE_Z + k * LANES;
      store(sum, multiply_add(interpolate(first, second, rows.share), weight, load(sum)));
    }
  }
}

/* The tilted path. A vector of voxels stays within one pixel of a middle column, so it needs that
 * and its two neighbours. At n voxels from the lowest, which has (u, v, w), exactly
 * w' = w + n dw, u' = u + n (du - u dw) / w' and v' = v + n (dv - v dw) / w', where du, dv and dw
 * are the matrix's steps along z. */

typedef struct tilted_vectors {
  row_starts starts;
  float t[CPU_TILE_X]; /* u, counted from the middle column */
  float w[CPU_TILE_X];
  float t_slope[CPU_TILE_X], q_slope[CPU_TILE_X];
} tilted_vectors;

INLINE void plan_tilted(const scene *s, int32_t y, int32_t z, tilted_vectors *vectors) {
  const cpu_footprint *f = &s->footprint;
  const float to_middle = (LANES - 1) / 2.0F - (float)f->lowest_lane;
  for (int32_t x = 0; x < s->width; x += LANES) {
    const floats xs = lesser(lane_numbers() + (float)x, splat((float)(s->width - 1)));
    const floats w = evaluate(f->w, xs, y, z + f->lowest_lane);
    const floats reciprocal = 1 / w;
    const floats u = evaluate(f->u, xs, y, z + f->lowest_lane) * reciprocal;
    const floats v = evaluate(f->v, xs, y, z + f->lowest_lane) * reciprocal;
    const floats t_slope = f->u[2] - u * f->w[2];
    const floats column = round_down(multiply_add(t_slope, reciprocal * to_middle, u + 0.5F));
    find_rows(s, v, column_offsets(s, column), x, &vectors->starts);
    store(vectors->t + x, u - column);
    store(vectors->w + x, w);
    store(vectors->t_slope + x, t_slope);
    store(vectors->q_slope + x, (f->v[2] - v * f->w[2]) * 0.5F);
  }
}

INLINE floats pick_loaded(const scene *s, const float *from, ints index, int split) {
  return split ? join_halves(pick(load(from + s->half_offsets[0]), index),
                             pick(load(from + s->half_offsets[1]), index))
               : pick(load(from), index);
}

INLINE floats sample_column(const scene *s, const float *first, const float *second,
                            const row_picks *rows, int split) {
  return interpolate(pick_loaded(s, first, rows->first, split),
                     pick_loaded(s, second, rows->second, split), rows->share);
}

INLINE void add_tilted(const scene *s, int32_t y, float *sums, int split) {
  const int64_t pitch = s->layout.column_pitch;
  const floats w_steps = s->from_lowest * s->footprint.w[2];
  for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
    tilted_vectors vectors;
    plan_tilted(s, y, (int32_t)k * LANES, &vectors);
    for (int64_t x = 0; x < s->width; ++x) {
      const floats reciprocal = 1 / (w_steps + vectors.w[x]);
      const floats along = s->from_lowest * reciprocal;
      const floats t = multiply_add(along, splat(vectors.t_slope[x]), splat(vectors.t[x]));
      const floats q = multiply_add(along, splat(vectors.q_slope[x]), splat(vectors.starts.q[x]));
      const row_picks rows = pick_rows(split ? q - s->lane_offsets : q);
      const float *const first = s->view + vectors.starts.first[x];
      const float *const second = s->view + vectors.starts.second[x];
      const floats left = sample_column(s, first - pitch, second - pitch, &rows, split);
      const floats middle = sample_column(s, first, second, &rows, split);
      const floats right = sample_column(s, first + pitch, second + pitch, &rows, split);
      const floats value = interpolate(middle, choose(t < 0, left, right), absolute(t));
      float *const sum = sums + x * CPU_TILE_Z + k * LANES;
      store(sum, multiply_add(value, reciprocal * reciprocal, load(sum)));
    }
  }
}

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

INLINE void add_general(const scene *s, int32_t y, float *sums) {
  const cpu_footprint *f = &s->footprint;
  for (int64_t x = 0; x < s->width; ++x) {
    const floats xs = splat((float)x);
    for (int64_t k = s->first_vector; k < s->end_vector; ++k) {
      const floats z = lane_numbers() + (float)(k * LANES);
      const floats w = multiply_add(z, splat(f->w[2]), evaluate(f->w, xs, y, 0));
      const floats reciprocal = choose(absolute(w) > LEAST_W, 1 / w, splat(0));
      const floats u = multiply_add(z, splat(f->u[2]), evaluate(f->u, xs, y, 0)) * reciprocal;
      const floats v = multiply_add(z, splat(f->v[2]), evaluate(f->v, xs, y, 0)) * reciprocal;
      float *const sum = sums + x * CPU_TILE_Z + k * LANES;
      store(sum, multiply_add(sample_anywhere(s, u, v), reciprocal * reciprocal, load(sum)));
    }
  }
}

static TARGET void add_view(const cpu_tile *tile, const cpu_layout *layout,
                            const cpu_footprint *footprint, const float *view) {
  scene s = {.view = view,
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
      footprint->split ? add_upright(&s, y, sums, 1) : add_upright(&s, y, sums, 0);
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
