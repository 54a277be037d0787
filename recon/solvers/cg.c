/* Conjugate gradients on N x = B W p, where N = B W A + tikhonov + gamma G'G and G is per mm.
 *
 * The mask M enters as the preconditioner M^2, which solves M N M u = M B W p for x = M u. The
 * data's residual is carried along, so that reporting it costs no projection.
 */
#include "hal/base.h"
#include "recon/solvers/solver.h"

/* Below this share of its first value, |M r|^2 is made of float32's rounding errors. */
#define EXHAUSTED 1e-13

/* Adds the penalties' part of N `volume` to G, and sums volume G. */
static cone_status penalise(cone_solver *solver, float *volume, hal_terms *sums,
                            cone_error *error) {
  hal_step step = cone_volume_step(solver, HAL_STEP_PENALISE);
  step.y = volume;
  step.g = solver->space.arrays[CONE_ARRAY_G];
  step.offset = (float)solver->settings.tikhonov;
  for (int m = 0; m < 3; ++m) {
    const double spacing = solver->extent.grid.spacing[m];
    step.stiffness[m] = (float)(solver->settings.gamma / (spacing * spacing));
  }
  return cone_solver_step(solver, &step, sums, error);
}

/* The new direction keeps this much of the old. */
static cone_status turn(cone_solver *solver, double kept, hal_terms *sums, cone_error *error) {
  hal_step step = cone_constrained_step(solver, HAL_STEP_DIRECT);
  step.y = solver->space.arrays[CONE_ARRAY_Y];
  step.r = solver->space.arrays[CONE_ARRAY_R];
  step.factor = (float)kept;
  return cone_solver_step(solver, &step, sums, error);
}

static cone_status begin(cone_solver *solver, cone_error *error) {
  float *const *arrays = solver->space.arrays;
  CONE_TRY(cone_solver_gradient(solver, 0, arrays[CONE_ARRAY_X], NULL, &(double){0}, error));
  hal_step keep = cone_subset_step(solver, HAL_STEP_COMBINE, 0);
  keep.planes = NULL;
  keep.x = arrays[CONE_ARRAY_DATA];
  keep.data = arrays[CONE_ARRAY_RAYS];
  keep.factor = 1;
  CONE_TRY(cone_solver_step(solver, &keep, NULL, error));

  CONE_TRY(penalise(solver, arrays[CONE_ARRAY_X], NULL, error));
  CONE_TRY(cone_solver_set_volume(solver, arrays[CONE_ARRAY_R], -1, arrays[CONE_ARRAY_G], error));
  CONE_TRY(cone_solver_set_volume(solver, arrays[CONE_ARRAY_Y], 0, NULL, error));
  hal_terms sums;
  CONE_TRY(turn(solver, 0, &sums, error));
  solver->carried.squares = solver->carried.first_squares = sums.first;
  return CONE_OK;
}

static cone_status pass(cone_solver *solver, cone_pass_sums *sums, cone_error *error) {
  float *const *arrays = solver->space.arrays;
  hal_terms terms;
  CONE_TRY(cone_solver_normal(solver, 0, arrays[CONE_ARRAY_Y], error));
  CONE_TRY(penalise(solver, arrays[CONE_ARRAY_Y], &terms, error));
  if (!(terms.first > 0 && isfinite(terms.first))) {
    return cone_error_set(error, CONE_DIVERGED, "its equations %s",
                          isfinite(terms.first) ? "are not positive definite" : "overflow");
  }
  const float length = (float)(solver->carried.squares / terms.first);

  hal_step track = cone_subset_step(solver, HAL_STEP_TRACK, 0);
  track.x = arrays[CONE_ARRAY_DATA];
  track.g = arrays[CONE_ARRAY_RAYS];
  track.factor = length;
  CONE_TRY(cone_solver_step(solver, &track, &terms, error));
  sums->squares = terms.first;

  hal_step advance = cone_constrained_step(solver, HAL_STEP_ADVANCE);
  advance.x = arrays[CONE_ARRAY_X];
  advance.y = arrays[CONE_ARRAY_Y];
  advance.g = arrays[CONE_ARRAY_G];
  advance.r = arrays[CONE_ARRAY_R];
  advance.factor = length;
  CONE_TRY(cone_solver_step(solver, &advance, &terms, error));
  sums->change = terms.first;
  sums->total = terms.second;

  const double kept = terms.third / solver->carried.squares;
  solver->carried.squares = terms.third;
  return turn(solver, kept, NULL, error);
}

static int is_exhausted(const cone_solver *solver) {
  const cone_carried *carried = &solver->carried;
  return isfinite(carried->squares) && carried->squares <= EXHAUSTED * carried->first_squares;
}

const cone_iteration cone_cg_iteration = {.begin = begin,
                                          .pass = pass,
                                          .is_exhausted = is_exhausted,
                                          .state = 1U << CONE_ARRAY_X | 1U << CONE_ARRAY_Y |
                                                   1U << CONE_ARRAY_R | 1U << CONE_ARRAY_DATA};
