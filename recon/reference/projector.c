#include "recon/reference/projector.h"

#include "recon/base/image.h"

/* One view, and the blocks that it joins. */
typedef struct scene {
  const cone_projector_problem *problem;
  const cone_pose *pose;
  const hal_rays *limits; /* only for the rays' reach, the edge rule and a fan's gain */
  cone_basis steps, dual; /* of the grid */
  cone_vector normal;     /* of the detector, towards the source */
  const hal_block *voxels, *pixels;
} scene;

/* The element's place in a packed copy of the block, or -1 if it lies outside. */
static int64_t place_in(const hal_block *block, const int64_t index[3]) {
  int64_t place = 0;
  for (int m = 2; m >= 0; --m) {
    if (index[m] < block->first[m] || index[m] >= block->first[m] + block->size[m]) {
      return -1;
    }
    place = place * block->size[m] + index[m] - block->first[m];
  }
  return place;
}

static double value_in(const hal_block *block, const int64_t index[3]) {
  int64_t offset = 0;
  for (int m = 0; m < 3; ++m) {
    offset += (index[m] - block->first[m]) * block->stride[m];
  }
  return block->data[offset];
}

/* The centre of a pixel, and the detector's normal there. */
static cone_vector pixel_centre(const scene *s, double i, double j, cone_vector *normal) {
  const cone_pose indexed = cone_pose_in_pixels(s->pose, &s->problem->detector);
  const cone_vector flat = cone_pose_point(&indexed, i, j);
  const double radius = s->problem->radius;
  *normal = s->normal;
  if (radius == 0) {
    return flat;
  }
  const cone_vector u = cone_unit(s->pose->across);
  const double angle = cone_dot(flat, u) / radius;
  *normal = cone_step(cone_scaled(s->normal, cos(angle)), -sin(angle), u);
  const cone_vector on_axis = cone_step(cone_step(flat, -angle * radius, u), radius, s->normal);
  return cone_step(on_axis, -radius, *normal);
}

static cone_vector ray_to(const scene *s, cone_vector point) {
  return s->problem->beam.parallel ? cone_scaled(s->pose->source, -1)
                                   : cone_minus(point, s->pose->source);
}

/* Joseph's weights of one ray. It adds to the pixel's sum, or to the voxels' sums if `spreads`. */
static void trace(const scene *s, const int64_t pixel[3], int spreads, double *sums) {
  cone_vector normal;
  const cone_vector centre = pixel_centre(s, (double)pixel[0], (double)pixel[1], &normal);
  const cone_vector ray = ray_to(s, centre);
  double end[3], d[3];
  cone_vector_store(
      cone_into(&s->dual, cone_minus(centre, cone_vector_load(s->problem->grid.origin))), end);
  cone_vector_store(cone_into(&s->dual, ray), d);
  int m = 0;
  for (int n = 1; n < 3; ++n) {
    m = fabs(d[n]) * (1 - CONE_AXIS_TIE * n) > fabs(d[m]) * (1 - CONE_AXIS_TIE * m) ? n : m;
  }
  const double a = end[m] + (s->limits->reach[0] - 1) * d[m];
  const double b = end[m] + (s->limits->reach[1] - 1) * d[m];
  for (int32_t k = s->voxels->first[m]; k < s->voxels->first[m] + s->voxels->size[m]; ++k) {
    const double inside = fmin(k + 0.5, fmax(a, b)) - fmax(k - 0.5, fmin(a, b));
    for (int corner = 0; inside > 0 && corner < 4; ++corner) {
      double weight = inside * cone_length(ray) / fabs(d[m]);
      int64_t voxel[3];
      voxel[m] = k;
      for (int side = 0; side < 2; ++side) {
        const int n = (m + 1 + side) % 3;
        const double crossing = end[n] + (k - end[m]) * d[n] / d[m];
        voxel[n] =
            (int64_t)fmin(fmax(floor(crossing), -2), CONE_MAX_GRID_SIZE) + (corner >> side & 1);
        weight *= 1 - fabs(crossing - (double)voxel[n]);
      }
      const int64_t place = place_in(s->voxels, voxel);
      if (place >= 0 && spreads) {
        sums[place] += weight * value_in(s->pixels, pixel);
      } else if (place >= 0) {
        sums[place_in(s->pixels, pixel)] += weight * value_in(s->voxels, voxel);
      }
    }
  }
}

/* Finds the pixel indices at which a point's ray meets the detector. Returns the point's t on that
 * ray, which is not positive if there is no such place. */
static double locate(const scene *s, cone_vector point, double at[2]) {
  const int parallel = s->problem->beam.parallel;
  const cone_pose indexed = cone_pose_in_pixels(s->pose, &s->problem->detector);
  const cone_vector ray = ray_to(s, point), u = cone_unit(s->pose->across);
  const double radius = s->problem->radius;
  const double height = cone_dot(cone_minus(point, indexed.origin), s->normal);
  double further = -height / cone_dot(ray, s->normal); /* in lengths of `ray` */
  cone_vector hit = cone_step(point, further, ray);
  if (radius != 0 && further > -1) {
    const double x = cone_dot(point, u), z = radius - height;
    const double dx = cone_dot(ray, u), dz = -cone_dot(ray, s->normal);
    const double square = dx * dx + dz * dz, half = x * dx + z * dz;
    further = (sqrt(half * half - square * (x * x + z * z - radius * radius)) - half) / square;
    hit = cone_step(point, further, ray);
    const double arc = radius * atan2(x + further * dx, z + further * dz);
    hit = cone_step(hit, arc - cone_dot(hit, u), u);
  }
  const cone_basis dual = cone_dual(&(cone_basis){indexed.across, indexed.along, s->normal});
  const cone_vector indices = cone_into(&dual, cone_minus(hit, indexed.origin));
  at[0] = indices.x;
  at[1] = indices.y;
  return !isfinite(further) ? 0 : parallel ? 1 : 1 / (1 + further);
}

/* A voxel's volume over the pixel's area across its ray. */
static double rays_in_a_voxel(const scene *s, const int64_t pixel[3]) {
  const cone_pose indexed = cone_pose_in_pixels(s->pose, &s->problem->detector);
  cone_vector normal;
  const cone_vector centre = pixel_centre(s, (double)pixel[0], (double)pixel[1], &normal);
  const double area = cone_length(cone_cross(indexed.across, indexed.along)) *
                      fabs(cone_dot(normal, cone_unit(ray_to(s, centre))));
  return fabs(cone_determinant(&s->steps)) / area * s->limits->gain;
}

static double sample(const scene *s, const int64_t voxel[3], int weighted) {
  const cone_vector index = {(double)voxel[0], (double)voxel[1], (double)voxel[2]};
  const cone_vector point =
      cone_step(cone_vector_load(s->problem->grid.origin), 1, cone_out_of(&s->steps, index));
  double at[2];
  const double t = locate(s, point, at);
  const double margin = weighted ? 1 : s->limits->margin;
  for (int n = 0; n < 2; ++n) {
    const double last = (double)s->problem->detector.size[n] - 1;
    if (!(t > 0 && at[n] >= -margin && at[n] < last + margin) ||
        (weighted && t > s->limits->reach[1])) {
      return 0;
    }
    at[n] = weighted ? at[n] : fmin(fmax(at[n], 0), last);
  }
  double sum = 0;
  for (int corner = 0; corner < 4; ++corner) {
    const int64_t pixel[3] = {(int64_t)floor(at[0]) + (corner & 1),
                              (int64_t)floor(at[1]) + (corner >> 1), s->pixels->first[2]};
    if (place_in(s->pixels, pixel) >= 0) {
      sum += (1 - fabs(at[0] - (double)pixel[0])) * (1 - fabs(at[1] - (double)pixel[1])) *
             value_in(s->pixels, pixel) * (weighted ? rays_in_a_voxel(s, pixel) : 1);
    }
  }
  return weighted ? sum / pow(t, s->problem->beam.falloff) : sum;
}

void cone_reference_project(const cone_projector_problem *problem, cone_operator operation,
                            int64_t view, const hal_block *voxels, const hal_block *pixels,
                            double *sums) {
  const cone_grid *grid = &problem->grid;
  const cone_pose *pose = &problem->poses[view];
  scene s = {.problem = problem,
             .pose = pose,
             .limits = &problem->rays[view],
             .steps = {cone_grid_step(grid, 0), cone_grid_step(grid, 1), cone_grid_step(grid, 2)},
             .normal = cone_unit(cone_cross(pose->across, pose->along)),
             .voxels = voxels,
             .pixels = pixels};
  s.dual = cone_dual(&s.steps);
  s.normal = cone_scaled(s.normal, cone_dot(s.normal, ray_to(&s, pose->origin)) < 0 ? 1 : -1);
  const int by_rays = operation == CONE_OPERATOR_FORWARD || operation == CONE_OPERATOR_TRANSPOSE;
  const hal_block *block = by_rays ? pixels : voxels;
  const int64_t plane = (int64_t)block->size[0] * block->size[1];
  for (int64_t place = 0; place < plane * block->size[2]; ++place) {
    const int64_t index[3] = {block->first[0] + place % block->size[0],
                              block->first[1] + place % plane / block->size[0],
                              block->first[2] + place / plane};
    if (by_rays) {
      trace(&s, index, operation == CONE_OPERATOR_TRANSPOSE, sums);
    } else {
      sums[place] += sample(&s, index, operation == CONE_OPERATOR_VOXEL);
    }
  }
}
