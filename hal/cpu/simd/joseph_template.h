/* Joseph's projector and its transpose, for the rays of a packet and the voxels of a brick:
 *
 *   pixel += step * sum over the planes across the main axis of bilinear(side, height)
 *
 * Both take their weights from the same positions, in packet_template.h.
 */
#ifndef HAL_CPU_SIMD_JOSEPH_TEMPLATE_H
#define HAL_CPU_SIMD_JOSEPH_TEMPLATE_H

#include "hal/cpu/simd/packet_template.h"

/* The voxel below each ray on both axes, as an offset from `planes`, and how far past it that is.
 */
INLINE void find_cells(const packet *p, int32_t plane, int32_t offsets[LANES], floats parts[2]) {
  ints offset = (ints){0} + plane * p->plane_stride;
#pragma GCC unroll 2
  for (int n = 0; n < 2; ++n) {
    const floats at = held(p, n, position(p, n, splat((float)plane)));
    const ints cell = to_ints(lesser(at, splat((float)p->size[n])));
    parts[n] = at - to_floats(cell);
    offset += cell * p->stride[n];
  }
  store_ints(offsets, offset);
}

/* Whether the rays stay in one layer of voxels along the height, as those of a fan beam do. */
INLINE int is_level(const packet *p) {
  const floats first = position(p, HEIGHT, splat((float)p->first));
  const floats last = position(p, HEIGHT, splat((float)p->last));
  return !any(p->live & ((first != last) | (first != round_down(held(p, HEIGHT, first)))));
}

/* A */

APART floats sum_anywhere(const packet *p) {
  const int level = is_level(p);
  const float *near = p->planes, *far = near + p->stride[HEIGHT];
  floats sum = splat(0);
  for (int32_t k = p->first; k <= p->last; ++k) {
    int32_t at[LANES];
    floats parts[2];
    find_cells(p, k, at, parts);
    floats value = interpolate(gather(near, at), gather(near + p->stride[SIDE], at), parts[SIDE]);
    const floats next =
        level ? splat(0)
              : interpolate(gather(far, at), gather(far + p->stride[SIDE], at), parts[SIDE]);
    value = interpolate(value, next, parts[HEIGHT]);
    sum = multiply_add(value, share_inside(p, splat((float)k)), sum);
  }
  return sum;
}

/* Floats beyond a window, where the column's later packets will read. */
enum { AHEAD = 2 * CPU_MOST_LANES };

/* A window of one vector has no use for `high`. */
INLINE floats sample_window(floats low, floats high, int vectors, ints cell, floats part) {
  return vectors == 1
             ? interpolate(pick(low, cell), pick(low, cell + 1), part)
             : interpolate(pick_of_two(low, high, cell), pick_of_two(low, high, cell + 1), part);
}

INLINE floats sum_over_planes(const packet *p, const windows *w, int lines, int vectors) {
  floats sum = splat(0), plane = splat((float)p->first);
  const int64_t pitch = p->stride[SIDE];
  for (int32_t k = 0; k <= p->last - p->first; ++k, plane += 1) {
    const floats height = held(p, HEIGHT, position(p, HEIGHT, plane)) - w->corner[HEIGHT][k];
    const ints cell = to_ints(height);
    const floats part = height - to_floats(cell);
    const float *low = p->planes + w->offset[k], *high = low + LANES;
#pragma GCC unroll 3
    for (int64_t n = 0; n < lines; ++n) {
      __builtin_prefetch(high + n * pitch + AHEAD, 0, 2);
    }
    if (lines == 2) {
      const floats share = splat(w->corner[SIDE][k]);
      sum += sample_window(interpolate(load(low), load(low + pitch), share),
                           interpolate(load(high), load(high + pitch), share), vectors, cell, part);
      continue;
    }
    floats weights[3], value = splat(0);
    weigh_lines(p, plane, w->corner[SIDE][k], weights);
#pragma GCC unroll 3
    for (int64_t n = 0; n < 3; ++n) {
      const floats sample =
          sample_window(load(low + n * pitch), load(high + n * pitch), vectors, cell, part);
      value = multiply_add(sample, weights[n], value);
    }
    sum += value;
  }
  return sum;
}

INLINE int can_sum(const windows *w) {
  return w->vectors <= 2;
}

APART floats sum_in_windows(const packet *p, const lower_bound bounds[2], windows *w) {
  place_windows(p, bounds, w);
  if (w->lines == 2) {
    return w->vectors == 1 ? sum_over_planes(p, w, 2, 1) : sum_over_planes(p, w, 2, 2);
  }
  return w->vectors == 1 ? sum_over_planes(p, w, 3, 1) : sum_over_planes(p, w, 3, 2);
}

INLINE floats sum_packet(const packet *p) {
  lower_bound bounds[2];
  windows w;
  return size_windows(p, bounds, &w) && can_sum(&w) ? sum_in_windows(p, bounds, &w)
                                                    : sum_anywhere(p);
}

/* The transpose */

APART void spread_anywhere(const packet *p, floats values) {
  const int layers = is_level(p) ? 1 : 2;
  for (int32_t k = p->first; k <= p->last; ++k) {
    int32_t at[LANES];
    floats parts[2];
    find_cells(p, k, at, parts);
    const floats inside = values * share_inside(p, splat((float)k));
    for (int layer = 0; layer < layers; ++layer) {
      const floats part = inside * (layer ? parts[HEIGHT] : 1 - parts[HEIGHT]);
      float shares[2][LANES];
      store(shares[0], part * (1 - parts[SIDE]));
      store(shares[1], part * parts[SIDE]);
      float *low = p->planes + (layer ? p->stride[HEIGHT] : 0), *high = low + p->stride[SIDE];
#pragma GCC unroll 16
      for (int n = 0; n < LANES; ++n) {
        low[at[n]] += shares[0][n];
        high[at[n]] += shares[1][n];
      }
    }
  }
}

/* Lanes cannot add to voxels of their own choice, so each voxel of a window picks the rays that
 * pass it instead. The rays are nearly evenly spaced along the height, so those of the voxel at z
 * are among `taps` neighbouring lanes, from about (z - lane 0's position - reach) / spacing. */
typedef struct neighbours {
  int32_t taps;
  float reach; /* with the sign of the spacing */
} neighbours;

/* From the spacings at a packet's first and last planes, and the most by which a ray is off its
 * even place. `taps` is above LANES if the rays cross or crowd. */
INLINE neighbours neighbours_of(const float spacings[2], float uneven) {
  const float reach = 1 + uneven + WINDOW_MARGIN;
  const float closest = fabsf(spacings[fabsf(spacings[1]) < fabsf(spacings[0])]);
  const int is_usable = spacings[0] * spacings[1] > 0 && 2 * reach < closest * LANES;
  return (neighbours){is_usable ? (int32_t)(2 * reach / closest) + 1 : LANES + 1,
                      spacings[0] > 0 ? reach : -reach};
}

INLINE neighbours find_neighbours(const packet *p) {
  float spacings[2];
  floats uneven = splat(0);
  for (int end = 0; end < 2; ++end) {
    const floats at = position(p, HEIGHT, splat((float)(end ? p->last : p->first)));
    spacings[end] = (at[LANES - 1] - at[0]) / (LANES - 1);
    uneven = greater(absolute(at - at[0] - lane_numbers() * spacings[end]), uneven);
  }
  return neighbours_of(spacings, greatest_lane(uneven));
}

/* At the k-th plane, the voxel at z starts from lane z * scale[k] + shift[k], rounded down. */
INLINE void invert_spacing(const packet *p, float reach, float *scale, float *shift) {
  const floats start = p->start[HEIGHT], slope = p->slope[HEIGHT];
  for (int32_t k = 0; k <= p->last - p->first; k += LANES) {
    const floats planes = lane_numbers() + (float)(p->first + k);
    const floats first = start[0] + planes * slope[0];
    const floats inverse = (LANES - 1) / (start[LANES - 1] + planes * slope[LANES - 1] - first);
    store(scale + k, inverse);
    store(shift + k, 1 - (first + reach) * inverse);
  }
}

INLINE void spread_over_planes(const packet *given, const windows *w, neighbours near,
                               floats values, int lines) {
  const packet p = *given;
  const int32_t vectors = w->vectors, sources = lines == 2 ? 1 : 3;
  float scale[PLANE_ROOM], shift[PLANE_ROOM];
  invert_spacing(&p, near.reach, scale, shift);
  floats plane = splat((float)p.first);
  for (int32_t k = 0; k <= p.last - p.first; ++k, plane += 1) {
    const floats at = position(&p, HEIGHT, plane);
    floats weighted[3] = {values};
    if (lines == 3) {
      weigh_lines(&p, plane, w->corner[SIDE][k], weighted);
      weighted[0] *= values, weighted[1] *= values, weighted[2] *= values;
    }
    float *to = p.planes + w->offset[k];
    floats z = lane_numbers() + w->corner[HEIGHT][k];
    for (int32_t v = 0; v < vectors; ++v, z += LANES, to += LANES) {
      const floats first = multiply_add(z, splat(scale[k]), splat(shift[k]));
      ints lane = to_ints(clamp(first, 0, (float)(LANES - near.taps)));
      /* A window may run on into the next line, where no ray must reach. */
      const floats own = by_sign((float)p.size[HEIGHT] - z, splat(INFINITY), z);
      floats sums[3] = {splat(0), splat(0), splat(0)};
      for (int32_t tap = 0; tap < near.taps; ++tap, lane += 1) {
        const floats weight = tent(pick(at, lane) - own);
#pragma GCC unroll 3
        for (int n = 0; n < sources; ++n) {
          sums[n] = multiply_add(pick(weighted[n], lane), weight, sums[n]);
        }
      }
      if (lines == 2) {
        sums[1] = sums[0] * w->corner[SIDE][k];
        sums[0] -= sums[1];
      }
#pragma GCC unroll 3
      for (int n = 0; n < lines; ++n) {
        float *line = to + (int64_t)n * p.stride[SIDE];
        store(line, load(line) + sums[n]);
      }
    }
  }
}

/* More picks than this cost more than adding lane by lane. */
INLINE int can_spread(const windows *w, neighbours near) {
  return w->vectors <= MOST_WINDOW_VECTORS && near.taps * w->vectors <= LANES;
}

APART void spread_in_windows(const packet *p, const lower_bound bounds[2], windows *w,
                             neighbours near, floats values) {
  place_windows(p, bounds, w);
  if (w->lines == 2) {
    spread_over_planes(p, w, near, values, 2);
  } else {
    spread_over_planes(p, w, near, values, 3);
  }
}

INLINE void spread_packet(const packet *p, floats values) {
  lower_bound bounds[2];
  windows w;
  const int has_windows = size_windows(p, bounds, &w);
  const neighbours near = has_windows ? find_neighbours(p) : (neighbours){0, 0};
  if (has_windows && can_spread(&w, near)) {
    spread_in_windows(p, bounds, &w, near, values);
  } else {
    spread_anywhere(p, values);
  }
}

#endif
