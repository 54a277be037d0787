/* A residual may rise in a sound run: TV gives up the noise that its start had fitted, and subsets
 * disagree where the data do. So a run diverges only if its fit becomes much worse than both the
 * start's and an empty volume's, or if the residual and the steps keep growing together.
 */
#include "recon/solvers/divergence.h"

#include <math.h>

#define MOST_GROWTH 2.0
/* From this relaxation on, SART overshoots by more than it corrects, so no growth is sound. */
#define LEAST_UNSTABLE_RELAXATION 2.0
/* A run whose residual or change is under this wavers by rounding or by its subsets. */
#define LEAST_TELLING 0.02

enum { RISING_PASSES = 3 };

static int keeps_growing(const cone_pass *history, int64_t count, double *least_residual) {
  const cone_pass *last = &history[count - 1];
  double least_change = INFINITY;
  int64_t rising = 0;
  *least_residual = INFINITY;
  for (int64_t k = 0; k < count; ++k) {
    *least_residual = fmin(*least_residual, history[k].residual);
    least_change = fmin(least_change, history[k].change);
    rising = k && history[k].residual > history[k - 1].residual ? rising + 1 : 0;
  }
  return rising >= RISING_PASSES &&
         last->residual > fmax(MOST_GROWTH * *least_residual, LEAST_TELLING) &&
         last->change > fmax(MOST_GROWTH * least_change, LEAST_TELLING);
}

cone_status cone_check_divergence(const cone_pass *history, int64_t count, double start_residual,
                                  const cone_solver_settings *settings, cone_error *error) {
  const cone_pass *last = &history[count - 1];
  if (!isfinite(last->residual) || !isfinite(last->change)) {
    return cone_error_set(error, CONE_DIVERGED, "the volume is no longer finite");
  }
  const int overshoots = settings->relaxation >= LEAST_UNSTABLE_RELAXATION;
  double from = fmax(start_residual, 1);
  int grew = last->residual > MOST_GROWTH * from;
  if (!grew && overshoots && count > 1) {
    from = history[count - 2].residual;
    grew = last->residual > fmax(from, LEAST_TELLING);
  }
  if (grew || (last->change > LEAST_TELLING && keeps_growing(history, count, &from))) {
    return cone_error_set(error, CONE_DIVERGED, "the residual rose from %.3g to %.3g", from,
                          last->residual);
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
