/* Tells a solver that diverges from one whose residual only wavers. */
#ifndef RECON_SOLVERS_DIVERGENCE_H
#define RECON_SOLVERS_DIVERGENCE_H

#include "conebeam/solver.h"

/* Judges the last of `count` passes, and fails with CONE_DIVERGED and the symptom alone. */
cone_status cone_check_divergence(const cone_pass *history, int64_t count, double start_residual,
                                  const cone_solver_settings *settings, cone_error *error);

/* What to change, for the end of the message. */
const char *cone_divergence_remedy(const cone_solver_settings *settings, int64_t subsets);

#endif
