/* Minimises |A x - p|^2_W / 2 + beta sum H(|G x|), where H is Huber's function with the threshold
 * delta, and G is per voxel. The method is FISTA with subsets and a diagonal step:
 *
 *   n = P(y - [S B_s W (A_s y - p) + beta G'(G y / max(delta, |G y|))] / D)
 *   y = n + (theta - 1) / theta' (n - x),   x = n,   theta' = (1 + sqrt(1 + 4 theta^2)) / 2
 *
 * S is all the views over those of the subset. D = B W A M + 4 d beta / delta bounds the curvature
 * on a grid of d dimensions.
 */
#include <float.h>
#include <string.h>

#include "hal/base.h"
#include "recon/solvers/solver.h"

/* The defaults follow mbirjax's scheme. They were tuned on the Helsinki disc and on the measured
 * cylinder, and are checked on phantoms by tests/solvers. */
#define PERCENTILE 0.99      /* of the line integrals, which stands for their peak */
#define SHADOW_LEVEL 0.1     /* the share of that peak above which a pixel sees the object */
#define NOISE_POWER 1e-3     /* as a share of the signal's: 30 dB */
#define PRIOR_SCALE 0.8      /* the usual step between voxels, in mean attenuations */
#define HUBER_THRESHOLD 0.05 /* in mean attenuations */

static int64_t count_from(const cone_solver *solver, float level) {
  int64_t count = 0;
  for (int64_t k = 0; k < solver->sample_count; ++k) {
    count += solver->samples[k].line_integral >= level;
  }
  return count;
}

/* The highest level, from 0 up, that `count` samples reach. Such floats are in the order of their
 * bits, so the bits are settled one by one. */
static float level_of(const cone_solver *solver, int64_t count) {
  uint32_t bits = 0;
  float level = 0;
  for (uint32_t bit = 1U << 30; bit; bit >>= 1) {
    float higher = 0;
    memcpy(&higher, &(uint32_t){bits | bit}, sizeof higher);
    if (count_from(solver, higher) >= count) {
      bits |= bit;
      level = higher;
    }
  }
  return level;
}

/* The means of p and of W p^2 in the object's shadow. Returns 0 if there is none. */
static int measure_shadow(const cone_solver *solver, double *mean, double *power) {
  const double above = (1 - PERCENTILE) * (double)solver->sample_count;
  const double level = SHADOW_LEVEL * level_of(solver, (int64_t)above + 1);
  double count = 0;
  *mean = *power = 0;
  for (int64_t k = 0; k < solver->sample_count; ++k) {
    const double p = solver->samples[k].line_integral;
    if (p > level) {
      ++count;
      *mean += p;
      *power += solver->samples[k].weight * p * p;
    }
  }
  *mean /= fmax(count, 1);
  *power /= fmax(count, 1);
  return *mean > 0;
}

static void choose_penalty(cone_solver *solver) {
  const cone_solver_settings *settings = &solver->settings;
  const cone_extent *extent = &solver->extent;
  double mean = 0;
  double power = 0;
  const double attenuation = (measure_shadow(solver, &mean, &power) ? mean : 1) / extent->width;
  const double variance = NOISE_POWER * power * extent->voxel / extent->pixel;
  solver->report.beta = settings->beta > 0
                            ? settings->beta
                            : settings->strength * variance / (PRIOR_SCALE * attenuation);
  solver->report.delta =
      settings->delta > 0 ? settings->delta : fmax(HUBER_THRESHOLD * attenuation, FLT_MIN);
}

static cone_status prepare(cone_solver *solver, cone_error *error) {
  choose_penalty(solver);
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
  hal_step add = cone_volume_step(solver, HAL_STEP_COMBINE);
  add.x = arrays[CONE_ARRAY_DIVISORS];
  add.data = arrays[CONE_ARRAY_G];
  add.keep = add.factor = 1;
  for (int64_t subset = 0; subset < solver->subsets.count; ++subset) {
    CONE_TRY(cone_solver_normal(solver, subset, arrays[CONE_ARRAY_Y], error));
    CONE_TRY(cone_solver_step(solver, &add, NULL, error));
  }
  return CONE_OK;
}

static cone_status begin(cone_solver *solver, cone_error *error) {
  float *const *arrays = solver->space.arrays;
  solver->carried.theta = 1;
  return cone_solver_set_volume(solver, arrays[CONE_ARRAY_Y], 1, arrays[CONE_ARRAY_X], error);
}

/* The step leaves the new x in G and the new y in X, so the three arrays then change names. */
static cone_status take_step(cone_solver *solver, int64_t subset, hal_terms *terms,
                             cone_error *error) {
  float **arrays = solver->space.arrays;
  const double theta = solver->carried.theta;
  solver->carried.theta = (1 + sqrt(1 + 4 * theta * theta)) / 2;
  hal_step step = cone_constrained_step(solver, HAL_STEP_SMOOTH);
  step.x = arrays[CONE_ARRAY_X];
  step.y = arrays[CONE_ARRAY_Y];
  step.g = arrays[CONE_ARRAY_G];
  step.divisor = arrays[CONE_ARRAY_DIVISORS];
  step.floor = FLT_MIN;
  step.factor =
      (float)solver->subsets.view_count / (float)cone_subset_size(&solver->subsets, subset);
  step.beta = (float)solver->report.beta;
  step.inverse_delta = (float)(1 / solver->report.delta);
  step.momentum = (float)((theta - 1) / solver->carried.theta);
  CONE_TRY(cone_solver_step(solver, &step, terms, error));
  arrays[CONE_ARRAY_X] = step.g;
  arrays[CONE_ARRAY_Y] = step.x;
  arrays[CONE_ARRAY_G] = step.y;
  return CONE_OK;
}

static cone_status pass(cone_solver *solver, cone_pass_sums *sums, cone_error *error) {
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
