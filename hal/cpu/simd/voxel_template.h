/* The projector's voxel-driven operators, as cone_hal_voxel_sample defines them, for any geometry.
 * The lanes are voxels along x. */
#ifndef HAL_CPU_SIMD_VOXEL_TEMPLATE_H
#define HAL_CPU_SIMD_VOXEL_TEMPLATE_H

#include "hal/cpu/simd/packet_template.h"

/* Pixels from the detector's edge within which float32 cannot say which side a voxel is on. */
#define EDGE_DOUBT 0.002F
/* A t below this share of the line's first has lost digits, which 1 / t^2 would show. */
#define NEAR_SOURCE 0.25F

/* Where the voxels' rays meet the detector, as hal_spot. */
typedef struct spots {
  floats at[2], t;
} spots;

/* The spots of a line of voxels in one view. Voxel x has t = t[0] + x t[1], and is
 * (off[0] + x off[1]) / t from a pixel near the line's middle, so large numbers are not rounded. */
typedef struct track {
  float pixel[2], off[2][2], t[2];
} track;

/* atan2, to 2e-7. The angle is halved four times, after which five terms of its series do. */
INLINE floats angle_of(floats sine, floats cosine) {
  for (int halving = 0; halving < 4; ++halving) {
    cosine += square_root(sine * sine + cosine * cosine);
  }
  const floats tangent = sine / cosine, square = tangent * tangent;
  return 16 * tangent *
         (1 + square * (-1.0F / 3 + square * (1.0F / 5 + square * (-1.0F / 7 + square / 9))));
}

INLINE floats affine_of(const double f[3], const floats at[2]) {
  return (float)f[0] + (float)f[1] * at[0] + (float)f[2] * at[1];
}

/* As cone_hal_onto_cylinder. */
INLINE void bend(const hal_beam *beam, const hal_cylinder *c, spots *s) {
  const floats across = affine_of(c->angle, s->at), height = affine_of(c->height, s->at);
  floats sine = across, cosine = square_root(1 - across * across), stretch = splat(1);
  if (!beam->parallel) {
    const float x = (float)c->source_across, dz = (float)c->source_distance, z = 1 - dz;
    const floats dx = across - x, square = dx * dx + dz * dz, half = x * dx + z * dz;
    stretch = (square_root(half * half - square * (x * x + z * z - 1)) - half) / square;
    sine = x + stretch * dx;
    cosine = z + stretch * dz;
  }
  /* A ray that misses the cylinder gives NaN, which fails every test for being on the detector. */
  const floats turned = angle_of(sine, cosine) - across, raised = (stretch - 1) * height;
#pragma GCC unroll 2
  for (int64_t n = 0; n < 2; ++n) {
    s->at[n] += (float)c->to_pixels[2 * n] * turned + (float)c->to_pixels[2 * n + 1] * raised;
  }
  s->t /= stretch;
}

INLINE track track_of(const hal_beam *beam, const hal_rays *rays, const int32_t first[3],
                      int32_t count) {
  const hal_spot h = cone_hal_homogeneous(rays, first[0], first[1], first[2]);
  const double *m = rays->matrix, middle = 0.5 * count, inverse = 1 / (h.t + middle * m[8]);
  track line = {.t = {(float)h.t, (float)m[8]}};
#pragma GCC unroll 2
  for (int64_t n = 0; n < 2; ++n) {
    const double start = n ? h.j : h.i, near = (start + middle * m[4 * n]) * inverse;
    const int32_t size = n ? beam->rows : beam->columns;
    const int32_t pixel = near > 0 ? (near < size ? (int32_t)near : size) : 0;
    line.pixel[n] = (float)pixel;
    line.off[n][0] = (float)(start - pixel * h.t);
    line.off[n][1] = (float)(m[4 * n] - pixel * m[8]);
  }
  return line;
}

INLINE spots spots_at(const track *line, int32_t first) {
  const floats x = lane_numbers() + (float)first;
  const floats t = line->t[0] + x * line->t[1], inverse = 1 / t;
  return (spots){{line->pixel[0] + (line->off[0][0] + x * line->off[0][1]) * inverse,
                  line->pixel[1] + (line->off[1][0] + x * line->off[1][1]) * inverse},
                 t};
}

/* The bilinear sample of packed pixels, with zeros beyond them. */
INLINE floats sample_view(const float *view, int32_t columns, int32_t rows, floats i, floats j) {
  const ints column = to_ints(clamp(i, 0, (float)(columns > 1 ? columns - 2 : 0)));
  const ints row = to_ints(clamp(j, 0, (float)(rows > 1 ? rows - 2 : 0)));
  const floats left = tent(i - to_floats(column));
  const floats right = columns > 1 ? tent(i - to_floats(column + 1)) : splat(0);

  int32_t first = column[0] < column[LANES - 1] ? column[0] : column[LANES - 1];
  first = first < columns - 2 * LANES ? first : columns - 2 * LANES;
  const int32_t top = row[0] < row[LANES - 1] ? row[0] : row[LANES - 1];
  const ints cell = column - first;
  floats sum = splat(0);
  if (LANES > 4 && first >= 0 &&
      !any(cell | (2 * LANES - 2 - cell) | (row - top) | (top + 1 - row))) {
    /* Two vectors of each of three rows hold all the pixels. */
    for (int32_t n = top; n < top + 3 && n < rows; ++n) {
      const float *line = view + (int64_t)n * columns + first;
      const floats low = load(line), high = load(line + LANES);
      const floats value = multiply_add(pick_of_two(low, high, cell), left,
                                        pick_of_two(low, high, cell + 1) * right);
      sum = multiply_add(value, tent(j - (float)n), sum);
    }
    return sum;
  }
  int32_t at[LANES];
  store_ints(at, row * columns + column);
  for (int32_t n = 0; n < 2 && n < rows; ++n) {
    const float *line = view + (int64_t)n * columns;
    const floats value =
        multiply_add(gather(line, at), left, gather(line + (columns > 1), at) * right);
    sum = multiply_add(value, tent(j - to_floats(row + n)), sum);
  }
  return sum;
}

/* In double, for a vector near the source, or at the edge, where the unweighted samples jump. */
APART floats sample_exactly(const cpu_samples *samples, const hal_rays *rays, const float *view,
                            int32_t x, int32_t y, int32_t z) {
  float values[LANES];
  for (int n = 0; n < LANES; ++n) {
    values[n] = cone_hal_voxel_sample(samples->beam, rays, samples->weighted,
                                      cone_hal_homogeneous(rays, x + n, y, z), view, samples->rows);
  }
  return load(values);
}

INLINE void sample_line(const cpu_samples *samples, const hal_rays *rays, const float *view,
                        const int32_t first[3], int32_t count, float *restrict sums) {
  const hal_beam *beam = samples->beam;
  const int weighted = samples->weighted;
  const float margin = weighted ? 1 : (float)rays->margin, reach = weighted ? 1 : 0;
  const float last[2] = {(float)beam->columns - 1, (float)beam->rows - 1};
  const float deepest = weighted ? (float)rays->reach[1] : INFINITY;
  const track line = track_of(beam, rays, first, count);
  for (int32_t x = 0; x < count; x += LANES) {
    spots s = spots_at(&line, x);
    const ints in_front = s.t > (float)HAL_LEAST_T;
    const int is_near = any(absolute(s.t) < NEAR_SOURCE * fabsf(line.t[0]));
    if (beam->curved) {
      bend(beam, &rays->cylinder, &s);
    }
    const floats within =
        margin + lesser(lesser(s.at[0], last[0] - s.at[0]), lesser(s.at[1], last[1] - s.at[1]));
    const ints seen = in_front & (within > 0) & (s.t > 0) & (s.t <= deepest);
    if (is_near || (!weighted && any(absolute(within) < EDGE_DOUBT))) {
      store(sums + x,
            load(sums + x) + sample_exactly(samples, rays, view, first[0] + x, first[1], first[2]));
    } else if (any(seen)) {
      floats value = sample_view(
          view, beam->columns, samples->rows.count, clamp(s.at[0], -reach, last[0] + reach),
          clamp(s.at[1], -reach, last[1] + reach) - (float)samples->rows.first);
      value = weighted ? value / (beam->falloff == 2 ? s.t * s.t : s.t) : value;
      store(sums + x, load(sums + x) + choose(seen, value, splat(0)));
    }
  }
}

/* Sums all views for `count` voxels along x from `first`. `sums` has room for whole vectors. */
APART void sample_views(const cpu_samples *samples, const int32_t first[3], int32_t count,
                        float *sums) {
  const int64_t pixels = (int64_t)samples->beam->columns * samples->rows.count;
  for (int32_t k = 0; k < samples->view_count; ++k) {
    sample_line(samples, &samples->rays[k], samples->pixels + k * pixels, first, count, sums);
  }
}

/* Multiplies row j of a flat detector by cone_hal_pixel_weight for B. There the volume that a
 * pixel and its ray span is the same for all pixels, so the weight goes with the ray's length. */
APART void weight_flat_row(const hal_beam *beam, const hal_rays *rays, int32_t j, float *row) {
  const hal_ray ray = cone_hal_ray(beam, rays, 0, j);
  const float first = cone_hal_pixel_weight(beam, rays, CONE_OPERATOR_VOXEL, 0, j);
  float scale = 0;
  for (int32_t i = 0; i < beam->columns; i += LANES) {
    floats d[3];
    for (int m = 0; m < 3; ++m) {
      const float step = beam->parallel ? 0 : (float)ray.across[m];
      d[m] = (float)ray.direction[m] + (lane_numbers() + (float)i) * step;
    }
    const floats length = length_of(beam, d);
    scale = i ? scale : first / length[0];
    const int32_t left = beam->columns - i;
    store_some(row + i, left, load_some(row + i, left) * length * scale);
  }
}

#endif
