/* Sets up a solver's projector, and the FDK that makes its start, in what the arrays have left of
 * the budgets. */
#include <stdio.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/solvers/solver.h"

/* The projector's share of the rest, if FDK needs some too. */
#define PROJECTOR_SHARE 0.75

/* A share of what is left of the budgets. 0 would select a default. */
static hal_needs share_of(const cone_placement *place, double share) {
  const int has_gpu = place->budgets.device < INT64_MAX;
  const double device = has_gpu ? (double)(place->budgets.device - place->used.device) : 0;
  return (hal_needs){
      cone_max((int64_t)(share * (double)(place->budgets.host - place->used.host)), 1),
      cone_max((int64_t)(share * device), 1)};
}

/* The hardware and the device that the operators are given, which leave them no choice. */
static cone_hardware hardware_of(const cone_solver *solver, int32_t *device) {
  const hal_device *gpu = solver->space.gpu.device;
  *device = gpu ? gpu->info.index : CONE_DEVICE_AUTO;
  if (solver->settings.hardware == CONE_HARDWARE_REFERENCE) {
    return CONE_HARDWARE_REFERENCE;
  }
  return gpu ? CONE_HARDWARE_CUDA : CONE_HARDWARE_CPU;
}

static cone_projector_settings projector_settings(cone_solver *solver,
                                                  const cone_placement *place) {
  const cone_solver_settings *given = &solver->settings;
  const hal_needs budgets =
      share_of(place, solver->report.start == CONE_START_FDK ? PROJECTOR_SHARE : 1);
  cone_projector_settings s;
  cone_projector_default_settings(&s);
  s.operators = CONE_OPERATOR_BIT(CONE_OPERATOR_FORWARD) | CONE_OPERATOR_BIT(given->backprojector);
  s.hardware = hardware_of(solver, &s.device);
  s.precision = given->precision;
  s.kernel = given->kernel;
  s.slab_slices = given->slab_slices;
  s.batch_views = given->batch_views;
  s.threads = given->threads;
  s.host_memory = budgets.host;
  s.device_memory = budgets.device;
  s.allocator = given->allocator;
  s.device_allocator = given->device_allocator;
  s.logger = given->logger;
  s.progress = (cone_progress){solver, cone_solver_hear_progress};
  s.cache = given->cache;
  return s;
}

static cone_status set_up_projector(cone_solver *solver, const cone_geometry *geometry,
                                    cone_placement *place, cone_error *error) {
  const cone_projector_settings settings = projector_settings(solver, place);
  const cone_extent *extent = &solver->extent;
  cone_projector **projector = &solver->space.projector;
  if (place->allocate) {
    CONE_TRY(cone_projector_create(geometry, &extent->detector, &extent->grid, &settings, projector,
                                   error));
  }
  const cone_operator operations[2] = {CONE_OPERATOR_FORWARD, solver->settings.backprojector};
  cone_projector_report parts[2];
  for (int k = 0; k < 2; ++k) {
    CONE_TRY(*projector ? cone_projector_get_report(*projector, operations[k], &parts[k], error)
                        : cone_projector_plan(geometry, &extent->detector, &extent->grid, &settings,
                                              operations[k], &parts[k], error));
  }
  place->used.host += parts->host_memory;
  place->used.device += parts->device_memory;

  cone_solver_report *report = &solver->report;
  report->hardware = parts->hardware;
  report->precision =
      parts[0].precision == CONE_PRECISION_SINGLE ? parts[1].precision : CONE_PRECISION_MIXED;
  report->device = parts->device;
  report->threads = parts->threads;
  (void)snprintf(report->device_name, sizeof report->device_name, "%s", parts->device_name);
  (void)snprintf(report->forward_kernel, sizeof report->forward_kernel, "%s", parts[0].kernel);
  (void)snprintf(report->back_kernel, sizeof report->back_kernel, "%s", parts[1].kernel);
  return CONE_OK;
}

/* How far the grid reaches from the source in any view, in distances of the detector. */
static double depth_of(const cone_geometry *geometry, const cone_grid *grid) {
  double deepest = 0;
  for (int64_t k = 0; k < geometry->view_count; ++k) {
    const cone_pose *pose = &geometry->views[k].pose;
    const cone_vector normal = cone_cross(pose->across, pose->along);
    const cone_vector per_mm =
        cone_scaled(normal, 1 / cone_dot(normal, cone_minus(pose->origin, pose->source)));
    double row[4];
    cone_grid_affine(grid, (int[]){0, 1, 2}, per_mm, -cone_dot(per_mm, pose->source), row);
    for (int m = 0; m < 3; ++m) {
      row[3] += fmax(row[m] * (double)grid->size[m], -row[m]);
    }
    deepest = fmax(deepest, row[3]);
  }
  return deepest;
}

/* The projector's rays end on the detector. A flat detector that cuts the grid is either virtual or
 * has only air behind it, so the projector gets one that is magnified to lie beyond the grid. */
static cone_status set_up_whole_rays(cone_solver *solver, cone_placement *place,
                                     cone_error *error) {
  const cone_geometry *geometry = place->geometry;
  const int may_move =
      geometry->beam == CONE_BEAM_CONE && geometry->radius == 0 && !solver->settings.rtk_weights;
  const double factor = may_move ? depth_of(geometry, &solver->extent.grid) : 0;
  if (factor <= 1) {
    return set_up_projector(solver, geometry, place, error);
  }
  const cone_allocator *allocator = &solver->settings.allocator;
  cone_geometry moved = *geometry;
  moved.views = cone_hal_allocate(allocator, (size_t)moved.view_count * sizeof *moved.views, error);
  if (!moved.views) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < moved.view_count; ++k) {
    const cone_pose *pose = &geometry->views[k].pose;
    moved.views[k] = geometry->views[k];
    moved.views[k].pose = (cone_pose){
        pose->source, cone_step(pose->source, factor, cone_minus(pose->origin, pose->source)),
        cone_scaled(pose->across, factor), cone_scaled(pose->along, factor)};
  }
  const cone_status status = set_up_projector(solver, &moved, place, error);
  cone_hal_release(allocator, moved.views);
  return status;
}

/* The start is in 1/mm, whatever the volume's unit. */
static cone_fdk_settings fdk_settings(cone_solver *solver) {
  cone_fdk_settings settings = solver->common;
  settings.water = 0;
  settings.hardware = hardware_of(solver, &settings.device);
  settings.progress = (cone_progress){solver, cone_solver_hear_progress};
  return settings;
}

static cone_status set_up_fdk(cone_solver *solver, cone_placement *place, cone_error *error) {
  cone_fdk_settings settings = fdk_settings(solver);
  const hal_needs budgets = share_of(place, 1);
  settings.host_memory = budgets.host;
  settings.device_memory = budgets.device;
  const cone_extent *extent = &solver->extent;
  cone_fdk **fdk = &solver->space.fdk;
  cone_fdk_report report;
  if (place->allocate) {
    CONE_TRY(
        cone_fdk_create(place->geometry, &extent->detector, &extent->grid, &settings, fdk, error));
  }
  CONE_TRY(*fdk ? cone_fdk_get_report(*fdk, &report, error)
                : cone_fdk_plan(place->geometry, &extent->detector, &extent->grid, &settings,
                                &report, error));
  place->used.host += report.host_memory;
  place->used.device += report.device_memory;
  return CONE_OK;
}

cone_status cone_set_up_operators(cone_solver *solver, cone_placement *place, cone_error *error) {
  CONE_TRY(set_up_whole_rays(solver, place, error));
  return solver->report.start == CONE_START_FDK ? set_up_fdk(solver, place, error) : CONE_OK;
}

/* FDK is asked on the CPU and with ample memory, so that only the geometry can make it refuse. */
cone_status cone_choose_start(cone_solver *solver, const cone_geometry *geometry,
                              cone_error *error) {
  const cone_solver_settings *settings = &solver->settings;
  const int is_auto = settings->start == CONE_START_AUTO;
  const int tv = settings->algorithm == CONE_ALGORITHM_TV;
  solver->report.start = !is_auto ? settings->start : tv ? CONE_START_FDK : CONE_START_ZERO;
  if (solver->report.start != CONE_START_FDK) {
    return CONE_OK;
  }
  cone_fdk_settings asked = fdk_settings(solver);
  asked.threads = 1;
  asked.host_memory = INT64_MAX;
  cone_fdk_report report;
  cone_error cause;
  const cone_status status = cone_fdk_plan(geometry, &solver->extent.detector, &solver->extent.grid,
                                           &asked, &report, &cause);
  if (status != CONE_OK && (!is_auto || status == CONE_OUT_OF_MEMORY)) {
    return cone_error_set(error, status, "`start` is FDK: %s", cause.message);
  }
  if (status != CONE_OK) {
    solver->report.start = CONE_START_SART;
    cone_log(&settings->logger, CONE_LOG_INFO, "TV starts from SART, and not from FDK: %s",
             cause.message);
  }
  return CONE_OK;
}
