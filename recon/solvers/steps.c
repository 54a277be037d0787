/* What the methods are made of: vector steps and operators on the solver's arrays. */
#include <float.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/solvers/solver.h"

/* A ray that is shorter than this in the grid is not fitted by SART: in mm with `rtk_weights`, and
 * otherwise in voxels. */
#define LEAST_RAY_LENGTH 1e-5

static hal_step step_of(hal_step_kind kind, int64_t size_0, int64_t size_1, int64_t size_2) {
  return (hal_step){.kind = kind, .size = {(int32_t)size_0, (int32_t)size_1, (int32_t)size_2}};
}

hal_step cone_volume_step(const cone_solver *solver, hal_step_kind kind) {
  const int64_t *size = solver->extent.grid.size;
  return step_of(kind, size[0], size[1], size[2]);
}

hal_step cone_constrained_step(const cone_solver *solver, hal_step_kind kind) {
  hal_step step = cone_volume_step(solver, kind);
  step.mask = solver->space.arrays[CONE_ARRAY_MASK];
  step.positivity = solver->settings.positivity;
  return step;
}

hal_step cone_subset_step(const cone_solver *solver, hal_step_kind kind, int64_t subset) {
  const int64_t *size = solver->extent.detector.size;
  hal_step step = step_of(kind, size[0], size[1], cone_subset_size(&solver->subsets, subset));
  step.planes = solver->space.planes + solver->subsets.starts[subset];
  step.weights = solver->space.arrays[CONE_ARRAY_WEIGHTS];
  return step;
}

cone_status cone_solver_step(cone_solver *solver, const hal_step *step, hal_terms *sums,
                             cone_error *error) {
  const cone_processor *home = solver->space.home;
  return home->device->backend->vector->run(home->stage, step, sums, error);
}

cone_status cone_solver_set_volume(cone_solver *solver, float *to, float factor, const float *from,
                                   cone_error *error) {
  hal_step step = cone_volume_step(solver, HAL_STEP_COMBINE);
  step.x = to;
  step.data = from;
  *(from ? &step.factor : &step.offset) = factor;
  return cone_solver_step(solver, &step, NULL, error);
}

int cone_solver_hear_progress(void *user, double fraction) {
  cone_solver *solver = user;
  const cone_progress *progress = &solver->settings.progress;
  const double done = solver->work_done + fraction * solver->work_in_hand;
  if (progress->update && progress->update(progress->user, fmin(done / solver->work_total, 1))) {
    cone_guard_cancel(&solver->guard);
  }
  return cone_hal_cancelled(solver->space.cpu.device);
}

cone_status cone_solver_advance(cone_solver *solver, double work, cone_error *error) {
  solver->work_done += work;
  return cone_solver_hear_progress(solver, 0)
             ? cone_error_set(error, CONE_CANCELLED, "the reconstruction was cancelled")
             : CONE_OK;
}

cone_image cone_solver_image(const cone_solver *solver, const float *array, const int64_t size[3]) {
  cone_image image = cone_image_packed((float *)array, CONE_FLOAT32, size[0], size[1], size[2]);
  image.memory = solver->space.home->device->backend->memory;
  return image;
}

static cone_status apply(cone_solver *solver, cone_operator operation, int64_t subset,
                         const float *volume, const float *rays, cone_error *error) {
  const cone_subsets *subsets = &solver->subsets;
  const cone_subset views = {subsets->views + subsets->starts[subset],
                             cone_subset_size(subsets, subset)};
  const int64_t *pixels = solver->extent.detector.size;
  const cone_image images[2] = {
      cone_solver_image(solver, volume, solver->extent.grid.size),
      cone_solver_image(solver, rays, (int64_t[]){pixels[0], pixels[1], views.count})};
  const int back = operation != CONE_OPERATOR_FORWARD;
  const double start = cone_hal_now();
  solver->work_in_hand = (double)views.count / (double)subsets->view_count;
  CONE_TRY(cone_projector_apply(solver->space.projector, operation,
                                views.count == solver->view_count ? NULL : &views, &images[back],
                                &images[!back], error));
  *(back ? &solver->report.back_seconds : &solver->report.forward_seconds) +=
      cone_hal_now() - start;
  return cone_solver_advance(solver, solver->work_in_hand, error);
}

cone_status cone_solver_project(cone_solver *solver, int64_t subset, const float *volume,
                                float *rays, cone_error *error) {
  return apply(solver, CONE_OPERATOR_FORWARD, subset, volume, rays, error);
}

cone_status cone_solver_backproject(cone_solver *solver, int64_t subset, float *volume,
                                    cone_error *error) {
  return apply(solver, solver->settings.backprojector, subset, volume,
               solver->space.arrays[CONE_ARRAY_RAYS], error);
}

double cone_solver_residual(const cone_solver *solver, double squares) {
  return sqrt(solver->data_squares > 0 ? squares / solver->data_squares : squares);
}

cone_status cone_solver_gradient(cone_solver *solver, int64_t subset, const float *volume,
                                 const float *lengths, double *squares, cone_error *error) {
  float *const *arrays = solver->space.arrays;
  CONE_TRY(cone_solver_project(solver, subset, volume, arrays[CONE_ARRAY_RAYS], error));
  hal_step step = cone_subset_step(solver, HAL_STEP_RESIDUAL, subset);
  step.g = arrays[CONE_ARRAY_RAYS];
  step.data = arrays[CONE_ARRAY_DATA];
  step.divisor = lengths;
  step.least =
      (float)(LEAST_RAY_LENGTH * (solver->settings.rtk_weights ? 1 : solver->extent.voxel));
  /* B hands a ray that only grazes the grid to whole voxels, which would magnify its noise. */
  const int has_floor = solver->settings.backprojector == CONE_OPERATOR_VOXEL;
  step.floor = has_floor ? (float)solver->extent.voxel : FLT_MIN;
  hal_terms sums;
  CONE_TRY(cone_solver_step(solver, &step, &sums, error));
  *squares += sums.first;
  if (solver->carried.start_residual < 0) {
    solver->carried.start_residual = cone_solver_residual(
        solver, sums.first * (double)solver->subsets.view_count / step.size[2]);
  }
  return cone_solver_backproject(solver, subset, arrays[CONE_ARRAY_G], error);
}

cone_status cone_solver_normal(cone_solver *solver, int64_t subset, const float *volume,
                               cone_error *error) {
  float *const *arrays = solver->space.arrays;
  CONE_TRY(cone_solver_project(solver, subset, volume, arrays[CONE_ARRAY_RAYS], error));
  if (arrays[CONE_ARRAY_WEIGHTS]) {
    hal_step step = cone_subset_step(solver, HAL_STEP_RESIDUAL, subset);
    step.g = arrays[CONE_ARRAY_RAYS];
    CONE_TRY(cone_solver_step(solver, &step, NULL, error));
  }
  return cone_solver_backproject(solver, subset, arrays[CONE_ARRAY_G], error);
}

cone_status cone_solver_measure_change(cone_solver *solver, hal_terms last_step,
                                       cone_pass_sums *sums, cone_error *error) {
  hal_terms terms = last_step;
  if (solver->space.arrays[CONE_ARRAY_BEFORE]) {
    hal_step step = cone_volume_step(solver, HAL_STEP_COMPARE);
    step.x = solver->space.arrays[CONE_ARRAY_X];
    step.y = solver->space.arrays[CONE_ARRAY_BEFORE];
    CONE_TRY(cone_solver_step(solver, &step, &terms, error));
  }
  sums->change = terms.first;
  sums->total = terms.second;
  return CONE_OK;
}
