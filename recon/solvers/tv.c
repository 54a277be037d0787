/* Minimises |A x - p|^2_W / 2 + beta sum H(|G x|), where H is Huber's function with the threshold
 * delta, and G is per voxel. The method is FISTA with subsets and a diagonal step:
 *
 *   n = P(y - [S B_s W (A_s y - p) + beta G'(G y / max(delta, |G y|))] / D)
 *   y = n + (theta - 1) / theta' (n - x),   x = n,   theta' = (1 + sqrt(1 + 4 theta^2)) / 2
 *
 * S is all the views over those of the subset. D is the greatest S B_s W A_s M of any subset, plus
 * 4 d beta / delta on a grid of d dimensions. That bounds the curvature in every step, also where
 * only some of the subsets see a voxel, as at the ends of a cone or a helix.
 */
#include <float.h>

#include "hal/base.h"
#include "recon/solvers/solver.h"

/* Theta grows by about a half in each step. Below this, the momentum is still building up. */
#define LEAST_RESTARTED_THETA 20

static float views_over_those_of(const cone_solver *solver, int64_t subset) {
  return (float)solver->subsets.view_count / (float)cone_subset_size(&solver->subsets, subset);
}

static cone_status prepare(cone_solver *solver, cone_error *error) {
  cone_choose_penalty(solver);
  float *const *arrays = solver->space.arrays;
  const int64_t *size = solver->extent.grid.size;
  const int dimensions = (size[0] > 1) + (size[1] > 1) + (size[2] > 1);
  const double bound = 4 * dimensions * solver->report.beta / solver->report.delta;
  if (!(bound < FLT_MAX)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "TV's penalty is too large: `beta` is %g, and `delta` is %g",
                          solver->report.beta, solver->report.delta);
  }
  CONE_TRY(cone_solver_set_volume(solver, arrays[CONE_ARRAY_DIVISORS], (float)bound, NULL, error));
  CONE_TRY(cone_solver_set_volume(solver, arrays[CONE_ARRAY_Y], 1, arrays[CONE_ARRAY_MASK], error));
  hal_step step = cone_volume_step(solver, HAL_STEP_RAISE);
  step.x = arrays[CONE_ARRAY_DIVISORS];
  step.g = arrays[CONE_ARRAY_G];
  step.offset = (float)bound;
  for (int64_t subset = 0; subset < solver->subsets.count; ++subset) {
    CONE_TRY(cone_solver_normal(solver, subset, arrays[CONE_ARRAY_Y], error));
    step.factor = views_over_those_of(solver, subset);
    CONE_TRY(cone_solver_step(solver, &step, NULL, error));
  }
  return CONE_OK;
}

static cone_status begin(cone_solver *solver, cone_error *error) {
  float *const *arrays = solver->space.arrays;
  solver->carried.theta = 1;
  return cone_solver_set_volume(solver, arrays[CONE_ARRAY_Y], 1, arrays[CONE_ARRAY_X], error);
}

/* Subsets of few views differ too much to bear much momentum, and those of one view bear none.
 * The bound was tuned on a fan beam of 120 views, in subsets of 1 to 12. */
static double greatest_theta(const cone_solver *solver) {
  const double views = (double)solver->subsets.most_views;
  return solver->subsets.count > 1 ? fmax(views * views / 2, 1) : INFINITY;
}

/* The step leaves the new x in G and the new y in X, so the three arrays then change names. */
static cone_status take_step(cone_solver *solver, int64_t subset, hal_terms *terms,
                             cone_error *error) {
  float **arrays = solver->space.arrays;
  const double theta = solver->carried.theta;
  solver->carried.theta = fmin((1 + sqrt(1 + 4 * theta * theta)) / 2, greatest_theta(solver));
  hal_step step = cone_constrained_step(solver, HAL_STEP_SMOOTH);
  step.x = arrays[CONE_ARRAY_X];
  step.y = arrays[CONE_ARRAY_Y];
  step.g = arrays[CONE_ARRAY_G];
  step.divisor = arrays[CONE_ARRAY_DIVISORS];
  step.floor = FLT_MIN;
  step.factor = views_over_those_of(solver, subset);
  step.beta = (float)solver->report.beta;
  step.inverse_delta = (float)(1 / solver->report.delta);
  step.momentum = (float)((theta - 1) / solver->carried.theta);
  CONE_TRY(cone_solver_step(solver, &step, terms, error));
  arrays[CONE_ARRAY_X] = step.g;
  arrays[CONE_ARRAY_Y] = step.x;
  arrays[CONE_ARRAY_G] = step.y;
  return CONE_OK;
}

/* Momentum gathers the differences between subsets until they grow by themselves. The sign of that
 * is a pass whose residual and change both rose. */
static int needs_restart(const cone_solver *solver) {
  const int64_t count = solver->report.passes;
  if (count < 2 || solver->carried.theta < LEAST_RESTARTED_THETA) {
    return 0;
  }
  const cone_pass *last = &solver->history[count - 1];
  return last->residual > last[-1].residual && last->change > last[-1].change;
}

static cone_status pass(cone_solver *solver, cone_pass_sums *sums, cone_error *error) {
  CONE_TRY(needs_restart(solver) ? begin(solver, error) : CONE_OK);
  hal_terms terms = {0, 0, 0};
  for (int64_t subset = 0; subset < solver->subsets.count; ++subset) {
    CONE_TRY(cone_solver_gradient(solver, subset, solver->space.arrays[CONE_ARRAY_Y], NULL,
                                  &sums->squares, error));
    CONE_TRY(take_step(solver, subset, &terms, error));
  }
  return cone_solver_measure_change(solver, terms, sums, error);
}

const cone_iteration cone_tv_iteration = {.prepare = prepare,
                                          .begin = begin,
                                          .pass = pass,
                                          .state = 1U << CONE_ARRAY_X | 1U << CONE_ARRAY_Y};
