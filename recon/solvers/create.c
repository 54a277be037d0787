/* Making a solver: what is to be solved, whatever it then runs on. */
#include <inttypes.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/solvers/settings.h"
#include "recon/solvers/solver.h"

/* Of the scan's pixels, for TV's defaults. This many give its means to about 0.2 %. */
enum { MOST_SAMPLES = 1 << 18 };

static cone_status choose_rays(cone_solver *solver, const cone_geometry *geometry,
                               cone_error *error) {
  const cone_solver_settings *settings = &solver->settings;
  int64_t *views =
      cone_hal_allocate(&settings->allocator, (size_t)solver->view_count * sizeof *views, error);
  if (!views) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = cone_extent_find(&solver->extent, views, geometry, &solver->detector,
                                        &solver->grid, settings, error);
  if (status == CONE_OK) {
    status = cone_subsets_open(&solver->subsets, views, solver->extent.view_count, settings, error);
  }
  cone_hal_release(&settings->allocator, views);
  return status;
}

/* An orbit that FDK refuses has no half-fan weights, and is otherwise as good as any. */
static cone_status study_orbit(cone_solver *solver, const cone_geometry *geometry,
                               cone_error *error) {
  const cone_solver_settings *settings = &solver->settings;
  cone_acquisition *acquisition = &solver->acquisition;
  if (!settings->displaced_detector && !settings->mask_field_of_view) {
    return CONE_OK;
  }
  cone_error cause;
  const cone_status status =
      cone_acquisition_open(acquisition, geometry, &solver->detector, &solver->common, &cause);
  if (status == CONE_OUT_OF_MEMORY) {
    return cone_error_set(error, status, "%s", cause.message);
  }
  if (status != CONE_OK && settings->mask_field_of_view) {
    return cone_error_set(error, status, "`mask_field_of_view` needs an orbit that FDK takes: %s",
                          cause.message);
  }
  solver->report.displaced_detector = status == CONE_OK && acquisition->wide_side;
  return CONE_OK;
}

static int have_common_factor(int64_t a, int64_t b) {
  while (b) {
    const int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a > 1;
}

/* The stride has no factor in common with a view's size, so the samples fall on all its pixels. */
static void plan_samples(cone_solver *solver) {
  const int64_t pixels = solver->detector.size[0] * solver->detector.size[1];
  solver->sample_stride = cone_divide_up(pixels * solver->view_count, MOST_SAMPLES);
  while (have_common_factor(solver->sample_stride, pixels)) {
    ++solver->sample_stride;
  }
  solver->sample_count = cone_divide_up(pixels * solver->view_count, solver->sample_stride);
}

/* Counts what the solver holds besides its workspace, and allocates the rest of that. */
static cone_status set_up_records(cone_solver *solver, int allocate, cone_error *error) {
  const cone_allocator *allocator = &solver->settings.allocator;
  if (solver->settings.algorithm == CONE_ALGORITHM_TV) {
    plan_samples(solver);
  }
  const size_t views = (size_t)solver->view_count;
  const size_t sums = views * sizeof(cone_view_sums);
  const size_t history = (size_t)(solver->settings.passes + 1) * sizeof(cone_pass);
  const size_t samples = (size_t)solver->sample_count * sizeof(cone_sample);
  solver->record_bytes = solver->corrector.bytes +
                         (int64_t)(sizeof *solver + sums + history + samples +
                                   views * (sizeof(cone_aligned_view) + 2 * sizeof(int64_t)));
  if (!allocate) {
    return CONE_OK;
  }
  solver->view_sums = cone_hal_allocate(allocator, sums, error);
  solver->history = solver->view_sums ? cone_hal_allocate(allocator, history, error) : NULL;
  solver->samples =
      solver->history && samples ? cone_hal_allocate(allocator, samples, error) : NULL;
  return solver->history && (solver->samples || !samples) ? CONE_OK : CONE_OUT_OF_MEMORY;
}

static cone_status set_up_half_fan(cone_solver *solver, const cone_geometry *geometry, int allocate,
                                   cone_error *error) {
  if (!solver->report.displaced_detector) {
    return CONE_OK;
  }
  const size_t bytes = (size_t)(solver->view_count * cone_stored_columns(solver)) * sizeof(float);
  solver->record_bytes += (int64_t)bytes;
  if (allocate) {
    solver->half_fan = cone_hal_allocate(&solver->settings.allocator, bytes, error);
    if (!solver->half_fan) {
      return CONE_OUT_OF_MEMORY;
    }
    cone_fill_half_fan(solver, geometry);
  }
  return CONE_OK;
}

static void report_plan(cone_solver *solver) {
  cone_solver_report *report = &solver->report;
  const cone_extent *extent = &solver->extent;
  report->subsets = solver->subsets.count;
  report->solved_grid = extent->grid;
  for (int m = 0; m < 3; ++m) {
    report->solved_first[m] = extent->first_voxel[m];
  }
  report->state_size = cone_solver_state_size(solver);
  report->history = solver->history;
  cone_log(&solver->settings.logger, CONE_LOG_INFO,
           "%s solves for %" PRId64 " x %" PRId64 " x %" PRId64 " voxels from %" PRId64
           " views of %" PRId64 " x %" PRId64 " pixels; subsets: %" PRId64 "; arrays in %s memory",
           cone_algorithm_name(solver->settings.algorithm), extent->grid.size[0],
           extent->grid.size[1], extent->grid.size[2], extent->view_count, extent->detector.size[0],
           extent->detector.size[1], report->subsets,
           report->memory == CONE_MEMORY_HOST ? "host" : "device");
}

static cone_status set_up(cone_solver *solver, const cone_geometry *geometry, int allocate,
                          cone_error *error) {
  cone_solver_settings *settings = &solver->settings;
  solver->has_corrections = settings->corrections != NULL;
  solver->iteration = settings->algorithm == CONE_ALGORITHM_TV   ? &cone_tv_iteration
                      : settings->algorithm == CONE_ALGORITHM_CG ? &cone_cg_iteration
                                                                 : &cone_sart_iteration;
  CONE_TRY(cone_corrector_open(&solver->corrector, settings->corrections, &solver->detector,
                               solver->view_count, 0, &settings->allocator, error));
  CONE_TRY(choose_rays(solver, geometry, error));
  CONE_TRY(study_orbit(solver, geometry, error));
  CONE_TRY(set_up_records(solver, allocate, error));
  CONE_TRY(set_up_half_fan(solver, geometry, allocate, error));
  CONE_TRY(cone_workspace_open(solver, geometry, allocate, error));
  solver->job_hash = cone_solver_hash_job(solver, geometry);
  report_plan(solver);
  settings->corrections = NULL;
  settings->kernel = NULL;
  return CONE_OK;
}

/* Without `allocate` the solver is only planned: it has a report, cannot run, and logs nothing. */
static cone_status make(const cone_geometry *geometry, const cone_detector *detector,
                        const cone_grid *grid, const cone_solver_settings *given, int allocate,
                        cone_solver **result, cone_error *error) {
  cone_solver made = {.guard = cone_guard_make()};
  CONE_TRY(cone_solver_settings_take(given, &made.settings, &made.common, error));
  CONE_TRY(cone_geometry_check_view(geometry, 0, error));
  CONE_TRY(cone_detector_check(detector, error));
  CONE_TRY(cone_grid_check(grid, error));
  made.view_count = geometry->view_count;
  made.detector = *detector;
  made.grid = *grid;
  if (!allocate) {
    made.settings.logger.write = NULL;
  }
  cone_solver *solver = cone_hal_allocate(&made.settings.allocator, sizeof *solver, error);
  if (!solver) {
    return CONE_OUT_OF_MEMORY;
  }
  *solver = made;
  const cone_status status = set_up(solver, geometry, allocate, error);
  if (status != CONE_OK) {
    cone_solver_destroy(solver);
    return status;
  }
  *result = solver;
  return CONE_OK;
}

cone_status cone_solver_create(const cone_geometry *geometry, const cone_detector *detector,
                               const cone_grid *grid, const cone_solver_settings *settings,
                               cone_solver **solver, cone_error *error) {
  if (!solver) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the solver is NULL");
  }
  *solver = NULL;
  return make(geometry, detector, grid, settings, 1, solver, error);
}

cone_status cone_solver_plan_sized(const cone_geometry *geometry, const cone_detector *detector,
                                   const cone_grid *grid, const cone_solver_settings *settings,
                                   cone_solver_report *report, size_t size, cone_error *error) {
  cone_solver *solver = NULL;
  CONE_TRY(make(geometry, detector, grid, settings, 0, &solver, error));
  const cone_status status = cone_solver_get_report_sized(solver, report, size, error);
  cone_solver_destroy(solver);
  return status;
}

void cone_solver_destroy(cone_solver *solver) {
  if (!solver || cone_guard_is_inherited(&solver->guard)) {
    return;
  }
  const cone_allocator allocator = solver->settings.allocator;
  cone_workspace_close(solver);
  cone_hal_release(&allocator, solver->half_fan);
  cone_hal_release(&allocator, solver->samples);
  cone_hal_release(&allocator, solver->history);
  cone_hal_release(&allocator, solver->view_sums);
  cone_acquisition_close(&solver->acquisition);
  cone_subsets_close(&solver->subsets, &allocator);
  cone_corrector_close(&solver->corrector);
  cone_hal_release(&allocator, solver);
}
