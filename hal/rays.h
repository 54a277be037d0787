/* The arithmetic of the rays of project.h, for C and CUDA alike. */
#ifndef HAL_RAYS_H
#define HAL_RAYS_H

#include <math.h>

#include "hal/project.h"

/* A box whose corner is nearer to the source's plane than this t could project anywhere. */
#define HAL_LEAST_T 1e-6

typedef struct hal_ray {
  double pixel[3], direction[3]; /* P and d */
  double across[3], along[3];    /* how P changes with i and j, here */
  double tangent[3], normal[3];  /* a cylinder's, here */
} hal_ray;

HAL_INLINE double cone_hal_affine(const double f[3], double i, double j) {
  return f[0] + f[1] * i + f[2] * j;
}

HAL_INLINE hal_ray cone_hal_ray(const hal_beam *beam, const hal_rays *rays, double i, double j) {
  const hal_cylinder *cylinder = &rays->cylinder;
  const double angle = beam->curved ? cone_hal_affine(cylinder->angle, i, j) : 0;
  const double sine = beam->curved ? sin(angle) : 0, cosine = beam->curved ? cos(angle) : 1;
  hal_ray ray;
  for (int m = 0; m < 3; ++m) {
    ray.pixel[m] = rays->origin[m] + i * rays->across[m] + j * rays->along[m];
    ray.across[m] = rays->across[m];
    ray.along[m] = rays->along[m];
    ray.tangent[m] = ray.normal[m] = 0;
    if (beam->curved) {
      const double tangent = cylinder->tangent[m], normal = cylinder->normal[m];
      ray.pixel[m] += (sine - angle) * tangent + (1 - cosine) * normal;
      ray.tangent[m] = cosine * tangent + sine * normal;
      ray.normal[m] = cosine * normal - sine * tangent;
      ray.across[m] += cylinder->angle[1] * (ray.tangent[m] - tangent);
      ray.along[m] += cylinder->angle[2] * (ray.tangent[m] - tangent);
    }
    ray.direction[m] = beam->parallel ? rays->source[m] : ray.pixel[m] - rays->source[m];
  }
  return ray;
}

HAL_INLINE int cone_hal_main_axis(const hal_beam *beam, float x, float y, float z) {
  x = fabsf(x) * beam->favour[0];
  y = fabsf(y) * beam->favour[1];
  z = fabsf(z) * beam->favour[2];
  return z > fmaxf(x, y) ? 2 : y > x;
}

/* The millimetres of a ray from one plane across its main axis to the next. */
HAL_INLINE float cone_hal_step_length(const hal_beam *beam, const hal_ray *ray) {
  const float x = (float)ray->direction[0], y = (float)ray->direction[1];
  const float z = (float)ray->direction[2];
  const int main = cone_hal_main_axis(beam, x, y, z);
  const float scale = 1 / (main == 0 ? x : main == 1 ? y : z);
  const float d[3] = {x * scale, y * scale, z * scale};
  float square = 0;
  for (int m = 0; m < 9; ++m) {
    square += beam->metric[m] * d[m / 3] * d[m % 3];
  }
  return sqrtf(square);
}

/* The part of an operator's weight that depends only on the pixel. For B it is a voxel's volume
 * over the pixel's area across the ray. */
HAL_INLINE float cone_hal_pixel_weight(const hal_beam *beam, const hal_rays *rays,
                                       cone_operator operation, int32_t i, int32_t j) {
  if (operation == CONE_OPERATOR_VOXEL_UNWEIGHTED) {
    return 1;
  }
  const hal_ray ray = cone_hal_ray(beam, rays, i, j);
  const float step = cone_hal_step_length(beam, &ray);
  if (operation != CONE_OPERATOR_VOXEL) {
    return step;
  }
  const double *u = ray.across, *v = ray.along, *d = ray.direction;
  const double volume = d[0] * (u[1] * v[2] - u[2] * v[1]) + d[1] * (u[2] * v[0] - u[0] * v[2]) +
                        d[2] * (u[0] * v[1] - u[1] * v[0]);
  const double main = fmax(fabs(d[0]), fmax(fabs(d[1]), fabs(d[2])));
  return step * (float)(rays->gain * main) / fabsf((float)volume);
}

/* Where a point's ray meets the detector, and the point's t on that ray. */
typedef struct hal_spot {
  double i, j, t;
} hal_spot;

/* From the tangent plane to the cylinder. Gives a t of 0 if the ray misses it. */
HAL_INLINE hal_spot cone_hal_onto_cylinder(const hal_cylinder *c, hal_spot spot) {
  const double across = cone_hal_affine(c->angle, spot.i, spot.j);
  const double height = cone_hal_affine(c->height, spot.i, spot.j);
  /* From the cylinder's axis, the ray is (x, z) + stretch * (dx, dz). */
  const double x = c->source_across, z = 1 - c->source_distance;
  const double dx = across - x, dz = c->source_distance;
  const double square = dx * dx + dz * dz, half = x * dx + z * dz;
  const double discriminant = half * half - square * (x * x + z * z - 1);
  const double stretch = discriminant > 0 ? (sqrt(discriminant) - half) / square : 0;
  const double turned = atan2(x + stretch * dx, z + stretch * dz) - across,
               raised = (stretch - 1) * height;
  spot.i += c->to_pixels[0] * turned + c->to_pixels[1] * raised;
  spot.j += c->to_pixels[2] * turned + c->to_pixels[3] * raised;
  spot.t = stretch > 0 ? spot.t / stretch : 0;
  return spot;
}

/* (i t, j t, t) of the matrix. */
HAL_INLINE hal_spot cone_hal_homogeneous(const hal_rays *rays, double x, double y, double z) {
  const double *m = rays->matrix;
  const hal_spot spot = {m[0] * x + m[1] * y + m[2] * z + m[3],
                         m[4] * x + m[5] * y + m[6] * z + m[7],
                         m[8] * x + m[9] * y + m[10] * z + m[11]};
  return spot;
}

/* The point must be in front of the source. */
HAL_INLINE hal_spot cone_hal_spot(const hal_beam *beam, const hal_rays *rays, hal_spot spot) {
  const double inverse = 1 / spot.t;
  spot.i *= inverse;
  spot.j *= inverse;
  return beam->curved ? cone_hal_onto_cylinder(&rays->cylinder, spot) : spot;
}

/* The pixels whose rays may pass through a box. */
typedef struct hal_shadow {
  hal_range columns, rows; /* both counts are 0 if there are none */
  int32_t has_ends;        /* nonzero: a ray may begin or end in the box */
  float crowding;          /* no more rays than this pass within one voxel of a point in it */
} hal_shadow;

HAL_INLINE hal_range cone_hal_pixels_between(double least, double greatest, int32_t count) {
  const double first = fmax(ceil(least), 0.0), last = fmin(floor(greatest), count - 1.0);
  const hal_range range = {first <= last ? (int32_t)first : 0,
                           first <= last ? (int32_t)(last - first) + 1 : 0};
  return range;
}

/* A bit for each plane through the source and an edge of the detector that the point is beyond, and
 * one for being behind the source. */
HAL_INLINE int cone_hal_sides(const hal_beam *beam, hal_spot h, double margin) {
  const int edges = (h.i < -margin * h.t) | (h.i > (beam->columns - 1 + margin) * h.t) << 1 |
                    (h.j < -margin * h.t) << 2 | (h.j > (beam->rows - 1 + margin) * h.t) << 3;
  return (beam->curved ? 0 : edges) | (h.t <= 0) << 4;
}

/* The box is the voxels' centres and `grown` more on each side. Its shadow is widened by `margin`
 * pixels. */
HAL_INLINE hal_shadow cone_hal_shadow(const hal_beam *beam, const hal_rays *rays,
                                      const int32_t first[3], const int32_t size[3], double grown,
                                      double margin) {
  hal_spot least = {INFINITY, INFINITY, INFINITY}, greatest = {-INFINITY, -INFINITY, -INFINITY};
  double widths[2] = {0, 0};
  int beyond = ~0;
  for (int corner = 0; corner < 8; ++corner) {
    const hal_spot h =
        cone_hal_homogeneous(rays, first[0] + (corner & 1 ? size[0] - 1 + grown : -grown),
                             first[1] + (corner & 2 ? size[1] - 1 + grown : -grown),
                             first[2] + (corner & 4 ? size[2] - 1 + grown : -grown));
    beyond &= cone_hal_sides(beam, h, margin);
    const hal_spot spot = h.t > HAL_LEAST_T ? cone_hal_spot(beam, rays, h) : h;
    least.i = fmin(least.i, spot.i), greatest.i = fmax(greatest.i, spot.i);
    least.j = fmin(least.j, spot.j), greatest.j = fmax(greatest.j, spot.j);
    least.t = fmin(least.t, spot.t), greatest.t = fmax(greatest.t, spot.t);
    const double *m = rays->matrix;
    widths[0] = fmax(widths[0], fabs(m[0] - spot.i * m[8]) + fabs(m[1] - spot.i * m[9]) +
                                    fabs(m[2] - spot.i * m[10]));
    widths[1] = fmax(widths[1], fabs(m[4] - spot.j * m[8]) + fabs(m[5] - spot.j * m[9]) +
                                    fabs(m[6] - spot.j * m[10]));
  }
  hal_shadow shadow = {
      {0, beam->columns}, {0, beam->rows}, 1, (float)beam->columns * (float)beam->rows};
  if (least.t > HAL_LEAST_T) {
    /* On a cylinder a straight edge bows, by less than this share of its height. */
    const double depth = (greatest.t - least.t) / least.t;
    const hal_cylinder *c = &rays->cylinder;
    const double turn =
        fabs(c->angle[1]) * (greatest.i - least.i) + fabs(c->angle[2]) * (greatest.j - least.j);
    const double bow =
        beam->curved ? turn * turn * (1 + 1 / (c->source_distance * c->source_distance)) / 4 : 0;
    const double height = bow * fmax(fabs(cone_hal_affine(c->height, least.i, least.j)),
                                     fabs(cone_hal_affine(c->height, greatest.i, greatest.j)));
    const double wider = margin + fabs(c->to_pixels[1]) * height;
    const double taller = margin + fabs(c->to_pixels[3]) * height;
    shadow.columns = cone_hal_pixels_between(least.i - wider, greatest.i + wider, beam->columns);
    shadow.rows = cone_hal_pixels_between(least.j - taller, greatest.j + taller, beam->rows);
    const double slack = least.t * (depth / 2 + bow);
    shadow.has_ends = least.t - slack < rays->reach[0] || greatest.t + slack > rays->reach[1];
    const double stretch = (beam->curved ? 4 : 2) / least.t;
    shadow.crowding = (float)(fmin(stretch * widths[0] + 1, (double)beam->columns) *
                              fmin(stretch * widths[1] + 1, (double)beam->rows));
  }
  if (beyond || !shadow.columns.count || !shadow.rows.count) {
    shadow.columns.count = shadow.rows.count = 0;
  }
  return shadow;
}

/* How a voxel-driven operator samples one view. */
typedef struct hal_sampling {
  int32_t weighted;
  float margin, last_t;
} hal_sampling;

HAL_INLINE hal_sampling cone_hal_sampling(const hal_rays *rays, int weighted) {
  const hal_sampling sampling = {weighted, weighted ? 1 : (float)rays->margin,
                                 weighted ? (float)rays->reach[1] : INFINITY};
  return sampling;
}

/* What it adds to a voxel whose spot is (i, j, t). `view` holds these rows of the loaded pixels. */
HAL_INLINE float cone_hal_sample_at(const hal_beam *beam, hal_sampling sampling, float i, float j,
                                    float t, const float *view, hal_range rows) {
  const float last[2] = {(float)(beam->columns - 1), (float)(beam->rows - 1)};
  const float margin = sampling.margin;
  if (!(i >= -margin && i < last[0] + margin && j >= -margin && j < last[1] + margin &&
        t > (float)HAL_LEAST_T && t <= sampling.last_t)) {
    return 0;
  }
  if (!sampling.weighted) {
    i = fminf(fmaxf(i, 0), last[0]);
    j = fminf(fmaxf(j, 0), last[1]);
  }
  const float right = i - floorf(i), down = j - floorf(j);
  const int32_t column = (int32_t)floorf(i), row = (int32_t)floorf(j) - rows.first;
  float sum = 0;
  for (int corner = 0; corner < 4; ++corner) {
    const int32_t at = column + corner % 2, line = row + corner / 2;
    if ((uint32_t)at < (uint32_t)beam->columns && (uint32_t)line < (uint32_t)rows.count) {
      sum += view[line * beam->columns + at] * (corner % 2 ? right : 1 - right) *
             (corner / 2 ? down : 1 - down);
    }
  }
  return sampling.weighted ? sum / (beam->falloff == 2 ? t * t : t) : sum;
}

/* The same, from the voxel's homogeneous spot. */
HAL_INLINE float cone_hal_voxel_sample(const hal_beam *beam, const hal_rays *rays, int weighted,
                                       hal_spot h, const float *view, hal_range rows) {
  if (!(h.t > HAL_LEAST_T)) {
    return 0;
  }
  const hal_spot spot = cone_hal_spot(beam, rays, h);
  return cone_hal_sample_at(beam, cone_hal_sampling(rays, weighted), (float)spot.i, (float)spot.j,
                            (float)spot.t, view, rows);
}

HAL_INLINE float *cone_hal_element(const hal_block *block, int32_t a, int32_t b, int32_t c) {
  return block->data + a * block->stride[0] + b * block->stride[1] + c * block->stride[2];
}

#endif
