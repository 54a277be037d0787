/* The solvers' defaults, and the checks on their settings. */
#ifndef RECON_SOLVERS_SETTINGS_H
#define RECON_SOLVERS_SETTINGS_H

#include "conebeam/solver.h"

/* Copies the caller's struct, of any release, over the defaults, checks it, and resolves `threads`.
 * `given` may be NULL. `common` gets the settings that FDK has too, but no logger or corrections.
 */
cone_status cone_solver_settings_take(const cone_solver_settings *given,
                                      cone_solver_settings *settings, cone_fdk_settings *common,
                                      cone_error *error);

/* As messages name it. */
const char *cone_algorithm_name(cone_algorithm algorithm);

#endif
