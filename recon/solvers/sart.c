/* SART with ordered subsets, of which SIRT is the case of one. For each subset s,
 *
 *   x = P(x - relaxation B_s[W (A_s x - p) / A_s 1] / B_s W).
 *
 * The divisor B_s W cancels most of the weight of the backprojector. With `rtk_weights` it is
 * B_s 1.
 */
#include <float.h>

#include "hal/base.h"
#include "recon/solvers/solver.h"

/* A voxel whose divisor is less than this takes no step. With `rtk_weights` it is RTK's own figure,
 * and otherwise a share of what one view gives. */
#define LEAST_RTK_DIVISOR 1e-5
#define LEAST_DIVISOR 1e-6

static int keeps_divisors(const cone_solver *solver) {
  return solver->space.divisor_count == solver->subsets.count;
}

static float *divisor_of(const cone_solver *solver, int64_t subset) {
  return solver->space.arrays[CONE_ARRAY_DIVISORS] +
         (keeps_divisors(solver) ? subset * cone_solver_voxels(solver) : 0);
}

static float *lengths_of(const cone_solver *solver, int64_t subset) {
  return solver->space.arrays[CONE_ARRAY_LENGTHS] +
         solver->subsets.starts[subset] * cone_solver_band_pixels(solver);
}

static cone_status make_divisor(cone_solver *solver, int64_t subset, cone_error *error) {
  hal_step step = cone_subset_step(solver, HAL_STEP_COMBINE, subset);
  step.x = solver->space.arrays[CONE_ARRAY_RAYS];
  step.data = solver->settings.rtk_weights ? NULL : step.weights;
  *(step.data ? &step.factor : &step.offset) = 1;
  CONE_TRY(cone_solver_step(solver, &step, NULL, error));
  return cone_solver_backproject(solver, subset, divisor_of(solver, subset), error);
}

static double least_divisor(const cone_solver *solver) {
  if (solver->settings.rtk_weights) {
    return LEAST_RTK_DIVISOR;
  }
  const int has_length = solver->settings.backprojector != CONE_OPERATOR_VOXEL_UNWEIGHTED;
  return LEAST_DIVISOR * solver->mean_weight * (has_length ? solver->extent.voxel : 1);
}

static cone_status prepare(cone_solver *solver, cone_error *error) {
  float *ones = solver->space.arrays[CONE_ARRAY_G];
  CONE_TRY(cone_solver_set_volume(solver, ones, 1, NULL, error));
  for (int64_t subset = 0; subset < solver->subsets.count; ++subset) {
    CONE_TRY(cone_solver_project(solver, subset, ones, lengths_of(solver, subset), error));
    if (keeps_divisors(solver)) {
      CONE_TRY(make_divisor(solver, subset, error));
    }
  }
  return CONE_OK;
}

static cone_status pass(cone_solver *solver, cone_pass_sums *sums, cone_error *error) {
  hal_step step = cone_constrained_step(solver, HAL_STEP_DESCEND);
  step.x = solver->space.arrays[CONE_ARRAY_X];
  step.g = solver->space.arrays[CONE_ARRAY_G];
  step.factor = (float)solver->settings.relaxation;
  step.least = (float)least_divisor(solver);
  step.floor = FLT_MIN;
  hal_terms terms = {0, 0, 0};
  for (int64_t subset = 0; subset < solver->subsets.count; ++subset) {
    if (!keeps_divisors(solver)) {
      CONE_TRY(make_divisor(solver, subset, error));
    }
    CONE_TRY(cone_solver_gradient(solver, subset, step.x, lengths_of(solver, subset),
                                  &sums->squares, error));
    step.divisor = divisor_of(solver, subset);
    CONE_TRY(cone_solver_step(solver, &step, &terms, error));
  }
  return cone_solver_measure_change(solver, terms, sums, error);
}

const cone_iteration cone_sart_iteration = {
    .prepare = prepare, .pass = pass, .state = 1U << CONE_ARRAY_X};
