#include "recon/fdk/problem.h"

#include <inttypes.h>

#include "hal/base.h"
#include "hal/correct.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/fdk/averaging.h"
#include "recon/geometry/redundancy.h"
#include "recon/geometry/row_ends.h"
#include "recon/geometry/weights.h"

#define HOUNSFIELD_SCALE 1000.0
/* Pixels added to each end of a reach, for the rounding of a kernel's float coordinates. */
#define REACH_MARGIN 0.5
/* A corner nearer to the source's plane than this share of sid could project anywhere. */
#define LEAST_DEPTH 1e-3

static void describe_rows(cone_problem *problem) {
  const cone_acquisition *acquisition = &problem->acquisition;
  const int rising = acquisition->views->x[1] > 0;
  problem->columns = acquisition->columns * (acquisition->wide_side ? 2 : 1);
  problem->shift = acquisition->wide_side == (rising ? 1 : -1) ? acquisition->columns : 0;
  /* RTK mirrors about its second and its last column. A turned image would have reached it with
   * its columns rising along x. */
  const int mirrored = acquisition->turned && !rising;
  problem->pivots[0] = 1 - mirrored;
  problem->pivots[1] = problem->columns - 1 - mirrored;
}

static void to_voxel(const cone_grid *grid, cone_vector point, double voxel[3]) {
  const cone_basis dual = cone_dual(
      &(cone_basis){cone_grid_step(grid, 0), cone_grid_step(grid, 1), cone_grid_step(grid, 2)});
  cone_vector_store(cone_into(&dual, cone_minus(point, cone_vector_load(grid->origin))), voxel);
}

static cone_status refuse_source_inside(const cone_problem *problem, const cone_aligned_view *view,
                                        int64_t index, cone_error *error) {
  const cone_grid *grid = &problem->grid;
  const cone_vector source = view->pose.source;
  double voxel[3];
  to_voxel(grid, source, voxel);
  int inside = problem->acquisition.beam == CONE_BEAM_CONE;
  for (int axis = 0; axis < 3; ++axis) {
    inside &= voxel[axis] >= -0.5 && voxel[axis] <= (double)grid->size[axis] - 0.5;
  }
  if (inside) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "view %" PRId64 ": the source, at (%.6g, %.6g, %.6g), is inside the "
                          "volume; check the volume's size and spacing, and the distances",
                          index, source.x, source.y, source.z);
  }
  return CONE_OK;
}

static cone_status describe_view(const cone_problem *problem, const cone_aligned_view *aligned,
                                 int64_t index, double open_beam, hal_view *view,
                                 cone_error *error) {
  CONE_TRY(refuse_source_inside(problem, aligned, index, error));
  const cone_acquisition *acquisition = &problem->acquisition;
  const cone_cosine_weight weight = cone_cosine_weight_of(acquisition, aligned);
  const cone_column_map planned = cone_column_map_of(acquisition, &acquisition->views[index]);
  const double shear = cone_column_map_of(acquisition, aligned).shear;
  *view = (hal_view){.scale = (float)(problem->gain * weight.scale),
                     .slope = (float)(problem->gain * weight.slope),
                     .redundancy_row = (int32_t)index,
                     .shear = (float)planned.shear,
                     .convergence = (float)planned.convergence,
                     .level_slope = (float)aligned->level_slope,
                     .level_column = (float)aligned->level_column,
                     .axis_drift = (float)(shear / (1 + aligned->level_slope * shear))};
  for (int k = 0; k < 3; ++k) {
    view->across[k] = (float)weight.across[k];
    view->along[k] = (float)weight.along[k];
  }
  cone_corrector_describe(&problem->corrector, index, open_beam, view);
  cone_deformation_describe(&problem->motion, index, view);
  if (problem->ramp.continues) {
    cone_describe_row_ends(acquisition, &problem->settings.padding_object, aligned, index, view);
  }

  cone_pose widened = cone_levelled_pose(aligned);
  widened.origin = cone_pose_point(&widened, -problem->shift, 0);
  double world[12];
  cone_pose_matrix(&widened, acquisition->beam, world);
  const double scale =
      1 / (cone_dot(cone_vector_load(world + 8), acquisition->frame.centre) + world[11]);
  for (int row = 0; row < 12; row += 4) {
    cone_grid_affine(&problem->grid, problem->volume.axes,
                     cone_scaled(cone_vector_load(world + row), scale), world[row + 3] * scale,
                     view->matrix + row);
  }
  return CONE_OK;
}

static cone_status open_hierarchy(cone_problem *problem, cone_error *error) {
  if (cone_is_helical(&problem->acquisition)) {
    return cone_error_set(error, CONE_UNSUPPORTED, "it takes no helical scan");
  }
  if (problem->settings.streaming) {
    return cone_error_set(error, CONE_UNSUPPORTED, "it takes no pushed frames");
  }
  if (problem->settings.motion) {
    return cone_error_set(error, CONE_UNSUPPORTED, "it compensates no motion");
  }
  cone_direct_job job = {.views = problem->views,
                         .view_count = (int32_t)problem->acquisition.view_count,
                         .columns = problem->columns,
                         .rows = problem->acquisition.rows};
  double centre[3];
  to_voxel(&problem->grid, problem->acquisition.frame.centre, centre);
  for (int k = 0; k < 3; ++k) {
    job.size[k] = problem->volume.size[k];
    job.centre[k] = centre[problem->volume.axes[k]];
  }
  return cone_hierarchy_create(&job, &problem->settings.allocator, &problem->hierarchy, error);
}

/* Auto looks at no device and no budget, so that all parts of one volume are made alike. */
static cone_status choose_method(cone_problem *problem, cone_error *error) {
  const cone_fdk_settings *settings = &problem->settings;
  const int forced = settings->method == CONE_METHOD_HIERARCHICAL;
  if (!forced && (settings->method == CONE_METHOD_DIRECT || settings->kernel ||
                  settings->precision == CONE_PRECISION_SINGLE)) {
    return CONE_OK;
  }
  cone_error reason;
  const cone_status status = open_hierarchy(problem, &reason);
  if (status == CONE_UNSUPPORTED && !forced) {
    cone_log(&settings->logger, CONE_LOG_INFO, "the method is direct, not hierarchical: %s",
             reason.message);
    return CONE_OK;
  }
  if (status != CONE_OK) {
    return cone_error_set(error, status, "`method` cannot be hierarchical: %s", reason.message);
  }
  if (!forced && !cone_hierarchy_pays(problem->hierarchy)) {
    cone_log(&settings->logger, CONE_LOG_INFO,
             "the method is direct: the job is too small for hierarchical to be faster");
    cone_hal_release(&settings->allocator, problem->hierarchy);
    problem->hierarchy = NULL;
  }
  return CONE_OK;
}

cone_status cone_problem_open(cone_problem *problem, const cone_geometry *geometry,
                              const cone_detector *detector, const cone_grid *grid,
                              const cone_fdk_settings *settings, cone_error *error) {
  *problem = (cone_problem){.settings = *settings};
  CONE_TRY(cone_grid_check(grid, error));
  problem->grid = *grid;
  cone_acquisition *acquisition = &problem->acquisition;
  CONE_TRY(cone_acquisition_open(acquisition, geometry, detector, settings, error));
  problem->volume = cone_volume_shape_about(grid, acquisition->frame.axes.y);
  problem->field =
      cone_field_in_voxels(&problem->acquisition, &problem->grid, problem->volume.axes);
  describe_rows(problem);
  problem->gain = settings->water > 0 ? HOUNSFIELD_SCALE / settings->water : 1;
  problem->background = settings->water > 0 ? (float)-HOUNSFIELD_SCALE : 0;
  CONE_TRY(cone_corrector_open(&problem->corrector, settings->corrections, detector,
                               acquisition->view_count, acquisition->turned, &settings->allocator,
                               error));
  CONE_TRY(cone_ramp_open(&problem->ramp, problem->columns, acquisition->rows, settings, error));
  if (settings->average_voxels) {
    CONE_TRY(cone_average_voxels(&problem->ramp, acquisition, grid, &settings->logger, error));
  }
  CONE_TRY(cone_deformation_open(&problem->motion, settings, grid, problem->volume.axes,
                                 acquisition->view_count, error));

  CONE_TRY(cone_resampling_open(problem, geometry, error));
  problem->views = cone_hal_allocate(&settings->allocator,
                                     (size_t)acquisition->view_count * sizeof(hal_view), error);
  if (!problem->views) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    CONE_TRY(describe_view(problem, &acquisition->views[k], k, 0, &problem->views[k], error));
  }
  return choose_method(problem, error);
}

void cone_problem_close(cone_problem *problem) {
  cone_hal_release(&problem->settings.allocator, problem->views);
  problem->views = NULL;
  cone_hal_release(&problem->settings.allocator, problem->hierarchy);
  problem->hierarchy = NULL;
  cone_deformation_close(&problem->motion, &problem->settings.allocator);
  cone_ramp_close(&problem->ramp);
  cone_resampling_close(problem);
  cone_corrector_close(&problem->corrector);
  cone_acquisition_close(&problem->acquisition);
}

int64_t cone_problem_bytes(const cone_problem *problem) {
  const int64_t per_view = sizeof(hal_view) + sizeof(cone_aligned_view) + sizeof(double) + 1;
  /* The taps, and the transforms that made them. */
  const int64_t per_pixel = 20 * sizeof(double);
  const int64_t continued = problem->ramp.continues ? problem->ramp.padding : 0;
  const int64_t hierarchy =
      problem->hierarchy ? cone_hierarchy_bytes(problem->hierarchy->job.view_count) : 0;
  return problem->acquisition.view_count * per_view + hierarchy + problem->corrector.bytes +
         (problem->columns + continued + problem->acquisition.rows) * per_pixel +
         problem->motion.field_bytes + cone_resampling_bytes(problem);
}

static cone_status check_info(const cone_problem *problem, const cone_frame_info *info,
                              cone_error *error) {
  const hal_corrections *c = &problem->corrector.hal;
  const double least = c->flats || c->dark ? 0 : fmax(c->dark_level, 0);
  if (info->open_beam != 0 &&
      !(c->logarithm && info->open_beam > least && info->open_beam <= HAL_LARGEST_PIXEL)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the frame's open-beam level is %g; it must be above the dark level, and "
                          "the filter must take logarithms",
                          info->open_beam);
  }
  if (info->geometry && (problem->acquisition.is_resampled || info->geometry->radius != 0)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "a frame of a helical scan or a cylindrical detector cannot have a "
                          "geometry of its own");
  }
  if (info->geometry && info->geometry->beam != problem->acquisition.beam) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the frame's geometry has another kind of beam than the planned one");
  }
  return info->geometry ? cone_geometry_check_view(info->geometry, info->geometry_view, error)
                        : CONE_OK;
}

cone_status cone_problem_expose(const cone_problem *problem, int64_t index,
                                const cone_frame_info *info, cone_exposure *exposure,
                                cone_error *error) {
  *exposure = (cone_exposure){index, problem->acquisition.views[index], problem->views[index]};
  if (!info) {
    return CONE_OK;
  }
  cone_frame_info measured = {0};
  CONE_TRY(cone_hal_copy_in(&measured, sizeof measured, info,
                            CONE_SIZE_THROUGH(cone_frame_info, open_beam), "cone_frame_info",
                            error));
  CONE_TRY(check_info(problem, &measured, error));
  if (measured.geometry) {
    CONE_TRY(cone_acquisition_align(&problem->acquisition, measured.geometry,
                                    measured.geometry_view, &exposure->aligned, error));
  }
  return describe_view(problem, &exposure->aligned, index, measured.open_beam, &exposure->view,
                       error);
}

int32_t cone_problem_halo(const cone_problem *problem, const hal_view *views, int64_t view_count) {
  double reach = 0;
  for (int64_t k = 0; k < view_count; ++k) {
    const double column = views[k].level_column;
    reach = fmax(reach, fabsf(views[k].level_slope) *
                            fmax(column, problem->acquisition.columns - 1 - column));
  }
  const double levelling = reach > 0 ? fmin(ceil(reach) + 1, problem->acquisition.rows) : 0;
  return problem->corrector.halo + (int32_t)levelling;
}

hal_range cone_problem_reach(const cone_problem *problem, const hal_view *views, int64_t view_count,
                             hal_range slices, int axis) {
  const int32_t pixels = axis ? problem->acquisition.rows : problem->columns;
  /* The box that holds the slices' voxels, wherever they move. */
  const float *low = problem->motion.hal.least, *high = problem->motion.hal.greatest;
  const int32_t *size = problem->volume.size;
  const double first_slice = slices.first;
  const cone_vector box[2] = {
      {low[0], low[1], first_slice + low[2]},
      {size[0] - 1.0 + high[0], size[1] - 1.0 + high[1], first_slice + slices.count - 1 + high[2]}};
  double least = INFINITY;
  double greatest = -INFINITY;
  for (int64_t k = 0; k < view_count; ++k) {
    const double *top = views[k].matrix + (axis ? 4 : 0);
    const double *bottom = views[k].matrix + 8;
    for (int corner = 0; corner < 8; ++corner) {
      const cone_vector voxel = {box[corner & 1].x, box[corner >> 1 & 1].y, box[corner >> 2].z};
      const double w = cone_dot(cone_vector_load(bottom), voxel) + bottom[3];
      if (w < LEAST_DEPTH) {
        return (hal_range){0, pixels};
      }
      const double pixel = (cone_dot(cone_vector_load(top), voxel) + top[3]) / w;
      least = pixel < least ? pixel : least;
      greatest = pixel > greatest ? pixel : greatest;
    }
  }
  const double first = fmax(floor(least - REACH_MARGIN), 0);
  const double last = fmin(floor(greatest + REACH_MARGIN) + 1, pixels - 1);
  return first <= last ? (hal_range){(int32_t)first, (int32_t)(last - first) + 1}
                       : (hal_range){0, 0};
}
