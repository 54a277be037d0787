/* A residual may rise in a sound run: TV gives up the noise that its start had fitted, and subsets
 * disagree where the data do. So a run diverges only if its fit becomes much worse than both the
 * start's and an empty volume's, or if the residual and the steps keep growing together.
 */
#include "recon/solvers/divergence.h"

#include <math.h>

#define MOST_GROWTH 2.0
/* From this relaxation on, SART overshoots by more than it corrects, so no growth is sound. */
#define LEAST_UNSTABLE_RELAXATION 2.0
#define POOR_RESIDUAL 0.5
#define SLOW_FALL 0.9
/* A run whose residual or change is under this wavers by rounding or by its subsets. */
#define LEAST_TELLING 0.02

/* Without penalties, CG's residual can only fall while its backprojector acts as the transpose. */
#define MOST_CG_GROWTH 1.5
#define LEAST_TELLING_IN_CG 1e-4

enum { RISING_PASSES = 3 };

/* The least residual and the least change of any pass. */
static cone_pass best_of(const cone_pass *history, int64_t count) {
  cone_pass best = history[0];
  for (int64_t k = 1; k < count; ++k) {
    best.residual = fmin(best.residual, history[k].residual);
    best.change = fmin(best.change, history[k].change);
  }
  return best;
}

static int keeps_growing(const cone_pass *history, int64_t count, const cone_pass *best) {
  const cone_pass *last = &history[count - 1];
  for (int k = 0; k < RISING_PASSES; ++k) {
    if (count < k + 2 || last[-k].residual <= last[-k - 1].residual) {
      return 0;
    }
  }
  return last->residual > fmax(MOST_GROWTH * best->residual, LEAST_TELLING) &&
         last->change > fmax(MOST_GROWTH * best->change, LEAST_TELLING);
}

/* Positivity can hold an overshooting run in a cycle, whose residual is poor but does not grow. */
static int swings(const cone_pass *last) {
  const double before = last[-1].residual;
  return last->residual >
         (before > POOR_RESIDUAL ? SLOW_FALL * before : fmax(before, LEAST_TELLING));
}

static cone_status rose(double from, double to, cone_error *error) {
  return cone_error_set(error, CONE_DIVERGED, "the residual rose from %.3g to %.3g", from, to);
}

cone_status cone_check_divergence(const cone_pass *history, int64_t count, double start_residual,
                                  const cone_solver_settings *settings, cone_error *error) {
  const cone_pass *last = &history[count - 1];
  if (!isfinite(last->residual) || !isfinite(last->change)) {
    return cone_error_set(error, CONE_DIVERGED, "the volume is no longer finite");
  }
  if (last->residual > MOST_GROWTH * fmax(start_residual, 1)) {
    return rose(start_residual, last->residual, error);
  }
  if (settings->relaxation >= LEAST_UNSTABLE_RELAXATION && count > 1 && swings(last)) {
    return cone_error_set(error, CONE_DIVERGED, "the residual went from %.3g to %.3g",
                          last[-1].residual, last->residual);
  }
  const cone_pass best = best_of(history, count);
  const int must_fall =
      settings->algorithm == CONE_ALGORITHM_CG && settings->tikhonov == 0 && settings->gamma == 0;
  if ((must_fall && last->residual > fmax(MOST_CG_GROWTH * best.residual, LEAST_TELLING_IN_CG)) ||
      keeps_growing(history, count, &best)) {
    return rose(best.residual, last->residual, error);
  }
  return CONE_OK;
}

const char *cone_divergence_remedy(const cone_solver_settings *settings, int64_t subsets) {
  if (settings->relaxation > 1) {
    return "lower `relaxation`, to under 2 at least";
  }
  if (subsets > 1) {
    return "use fewer `subsets`, and check the geometry";
  }
  return settings->backprojector == CONE_OPERATOR_TRANSPOSE
             ? "check the geometry and the scale of the data"
             : "use fewer `passes`, or the exact transpose as the `backprojector`";
}
