#include "recon/projector/problem.h"

#include <float.h>
#include <inttypes.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/rays.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/geometry/geometry.h"

/* The t of a ray that does not end. Times a direction, it is still finite in float32. */
#define ENDLESS 1e12
/* RTK takes smaller entries of a projection matrix as zero when it chooses its edge rule. */
#define RTK_ZERO 1e-10
/* FDK's kernels hold 1 / w^2 in binary16, so they take no volume that is deeper than this ratio. */
#define MOST_DEPTH_RATIO 8

/* The detector's index that turns least from view to view is the one along the rotation axis. */
static void choose_axes(cone_projector_problem *problem) {
  cone_vector across = {0, 0, 0}, along = {0, 0, 0};
  for (int64_t k = 0; k < problem->view_count; ++k) {
    const cone_pose pose = cone_pose_in_pixels(&problem->poses[k], &problem->detector);
    across = cone_step(across, 1, cone_unit(pose.across));
    along = cone_step(along, 1, cone_unit(pose.along));
  }
  problem->turned = cone_length(across) > cone_length(along) * (1 + FLT_EPSILON);
  problem->volume = cone_volume_shape_about(&problem->grid, problem->turned ? across : along);
}

static cone_basis steps_of(const cone_projector_problem *problem) {
  const int *axes = problem->volume.axes;
  return (cone_basis){cone_grid_step(&problem->grid, axes[0]),
                      cone_grid_step(&problem->grid, axes[1]),
                      cone_grid_step(&problem->grid, axes[2])};
}

static void describe_beam(cone_projector_problem *problem, cone_beam kind) {
  const int64_t *pixels = problem->detector.size;
  hal_beam *beam = &problem->beam;
  *beam = (hal_beam){.columns = (int32_t)pixels[problem->turned],
                     .rows = (int32_t)pixels[!problem->turned],
                     .parallel = kind == CONE_BEAM_PARALLEL,
                     .curved = problem->radius != 0,
                     .falloff = pixels[0] == 1 || pixels[1] == 1 ? 1 : 2};
  const int *axes = problem->volume.axes;
  for (int m = 0; m < 3; ++m) {
    beam->favour[m] = (float)(1 - CONE_AXIS_TIE * axes[m]);
    for (int n = 0; n < 3; ++n) {
      beam->metric[3 * m + n] = (float)cone_dot(cone_grid_step(&problem->grid, axes[m]),
                                                cone_grid_step(&problem->grid, axes[n]));
    }
  }
}

/* `pose` is in (u, v), and `pixels` in the HAL's pixel indices. The tangent line passes through the
 * foot of the world's origin. */
static hal_cylinder cylinder_of(const cone_projector_problem *problem, const cone_pose *pose,
                                const cone_pose *pixels, const cone_basis *to_voxels) {
  const double radius = problem->radius;
  const cone_vector u = cone_unit(pose->across), v = cone_unit(pose->along);
  const cone_vector normal = cone_unit(cone_cross(u, v));
  const cone_vector from_source = cone_minus(pixels->origin, pose->source);
  const double side = cone_dot(normal, from_source) < 0 ? 1 : -1;
  hal_cylinder c = {
      .angle = {cone_dot(pixels->origin, u) / radius, cone_dot(pixels->across, u) / radius,
                cone_dot(pixels->along, u) / radius},
      .height = {cone_dot(from_source, v) / radius, cone_dot(pixels->across, v) / radius,
                 cone_dot(pixels->along, v) / radius},
      .source_across = cone_dot(pose->source, u) / radius,
      .source_distance = -side * cone_dot(normal, from_source) / radius};
  const double scale = 1 / (c.angle[1] * c.height[2] - c.angle[2] * c.height[1]);
  c.to_pixels[0] = scale * c.height[2];
  c.to_pixels[1] = -scale * c.angle[2];
  c.to_pixels[2] = -scale * c.height[1];
  c.to_pixels[3] = scale * c.angle[1];
  cone_vector_store(cone_into(to_voxels, cone_scaled(u, radius)), c.tangent);
  cone_vector_store(cone_into(to_voxels, cone_scaled(normal, side * radius)), c.normal);
  return c;
}

/* RTK has a narrower rule if the grid's index a or b changes only the row. It would leave nothing
 * of a detector that is a line. */
static double edge_margin(const cone_projector_problem *problem, const double matrix[12]) {
  const double *column = matrix + (problem->turned ? 4 : 0);
  for (int m = 0; m < 3 && !problem->beam.curved && problem->beam.falloff == 2; ++m) {
    if (problem->volume.axes[m] < 2 && fabs(column[m]) < RTK_ZERO &&
        fabs(matrix[8 + m]) < RTK_ZERO) {
      return 0;
    }
  }
  return 0.5;
}

/* A detector that is one pixel high has only one ray where B would count as many as a voxel is
 * high. */
static double line_gain(const hal_beam *beam, const double matrix[12]) {
  const double *line = matrix + (beam->rows == 1 ? 4 : 0);
  return beam->falloff == 2 ? 1 : 1 / fmax(fabs(line[0]), fmax(fabs(line[1]), fabs(line[2])));
}

static hal_rays rays_of(const cone_projector_problem *problem, const cone_pose *pose) {
  const int parallel = problem->beam.parallel;
  cone_pose pixels = cone_pose_in_pixels(pose, &problem->detector);
  if (problem->turned) {
    pixels = (cone_pose){pixels.source, pixels.origin, pixels.along, pixels.across};
  }
  const cone_basis steps = steps_of(problem), dual = cone_dual(&steps);
  const cone_vector corner = cone_vector_load(problem->grid.origin);
  const cone_vector ray = cone_minus(pixels.origin, pixels.source);
  const cone_vector normal = cone_cross(pixels.across, pixels.along);
  /* A detector that is no further than the isocentre can only be a virtual one. */
  const int is_virtual = -cone_dot(normal, pixels.source) / cone_dot(normal, ray) > 1 - FLT_EPSILON;
  hal_rays rays = {.reach = {parallel ? -ENDLESS : 0, parallel || is_virtual ? ENDLESS : 1}};
  const cone_pose indexed = {parallel ? cone_unit(cone_into(&dual, cone_scaled(pixels.source, -1)))
                                      : cone_into(&dual, cone_minus(pixels.source, corner)),
                             cone_into(&dual, cone_minus(pixels.origin, corner)),
                             cone_into(&dual, pixels.across), cone_into(&dual, pixels.along)};
  cone_vector_store(indexed.source, rays.source);
  cone_vector_store(indexed.origin, rays.origin);
  cone_vector_store(indexed.across, rays.across);
  cone_vector_store(indexed.along, rays.along);
  cone_pose_matrix(&indexed, parallel ? CONE_BEAM_PARALLEL : CONE_BEAM_CONE, rays.matrix);
  const double depth =
      cone_dot(cone_vector_load(rays.matrix + 8), indexed.origin) + rays.matrix[11];
  for (int m = 0; m < 12; ++m) {
    rays.matrix[m] /= depth;
  }
  if (problem->beam.curved) {
    rays.cylinder = cylinder_of(problem, pose, &pixels, &dual);
  }
  rays.gain = line_gain(&problem->beam, rays.matrix);
  rays.margin = edge_margin(problem, rays.matrix);
  return rays;
}

/* Finds how deep the volume lies in the beams, and says if rays end inside it. */
static void measure_depth(cone_projector_problem *problem) {
  const int32_t *size = problem->volume.size;
  double least = INFINITY, greatest = -INFINITY;
  int64_t cut = -1;
  for (int64_t k = problem->view_count - 1; k >= 0; --k) {
    for (int corner = 0; corner < 8; ++corner) {
      const double t =
          cone_hal_homogeneous(&problem->rays[k], corner & 1 ? size[0] - 1 : 0,
                               corner & 2 ? size[1] - 1 : 0, corner & 4 ? size[2] - 1 : 0)
              .t;
      least = fmin(least, t);
      greatest = fmax(greatest, t);
      cut = t > problem->rays[k].reach[1] ? k : cut;
    }
  }
  if (cut >= 0) {
    cone_log(&problem->settings.logger, CONE_LOG_INFO,
             "in view %" PRId64 " the volume reaches behind the detector, where the rays end", cut);
  }
  const int suits = cut < 0 && least * MOST_DEPTH_RATIO > greatest && least > 0 &&
                    !problem->beam.curved && problem->beam.falloff == 2;
  problem->middle_t = suits ? (least + greatest) / 2 : 0;
}

static cone_status require_a_shadow(const cone_projector_problem *problem, cone_error *error) {
  for (int64_t k = 0; k < problem->view_count; ++k) {
    if (cone_hal_shadow(&problem->beam, &problem->rays[k], (int32_t[]){0, 0, 0},
                        problem->volume.size, 1, 1)
            .rows.count) {
      return CONE_OK;
    }
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "no ray of any view passes through the volume; check the origins of the "
                        "volume and the detector, and that both have the geometry's unit");
}

cone_status cone_projector_problem_open(cone_projector_problem *problem,
                                        const cone_geometry *geometry,
                                        const cone_detector *detector, const cone_grid *grid,
                                        const cone_projector_settings *settings,
                                        cone_error *error) {
  *problem = (cone_projector_problem){.settings = *settings};
  if (!geometry) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the geometry is NULL");
  }
  CONE_TRY(cone_detector_check(detector, error));
  CONE_TRY(cone_grid_check(grid, error));
  problem->grid = *grid;
  problem->detector = *detector;
  problem->radius = geometry->radius;
  problem->view_count = geometry->view_count;
  const size_t count = (size_t)geometry->view_count;
  const cone_allocator *allocator = &settings->allocator;
  if (!(problem->poses = cone_hal_allocate(allocator, count * sizeof(cone_pose), error)) ||
      !(problem->rays = cone_hal_allocate(allocator, count * sizeof(hal_rays), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  for (size_t k = 0; k < count; ++k) {
    problem->poses[k] = geometry->views[k].pose;
  }
  choose_axes(problem);
  describe_beam(problem, geometry->beam);
  for (size_t k = 0; k < count; ++k) {
    problem->rays[k] = rays_of(problem, &problem->poses[k]);
  }
  measure_depth(problem);
  return require_a_shadow(problem, error);
}

void cone_projector_problem_close(cone_projector_problem *problem) {
  cone_hal_release(&problem->settings.allocator, problem->poses);
  cone_hal_release(&problem->settings.allocator, problem->rays);
  problem->poses = NULL;
  problem->rays = NULL;
}
