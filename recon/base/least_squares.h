/* Linear least squares with a few unknowns, one observation at a time. */
#ifndef RECON_BASE_LEAST_SQUARES_H
#define RECON_BASE_LEAST_SQUARES_H

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

enum { CONE_FIT_MOST_UNKNOWNS = 4 };

/* Zero it and set `unknowns`. */
typedef struct cone_fit {
  int unknowns;
  double normal[CONE_FIT_MOST_UNKNOWNS][CONE_FIT_MOST_UNKNOWNS + 1];
} cone_fit;

/* Observes that the unknowns, weighted by `factors`, add up to `value`. */
void cone_fit_add(cone_fit *fit, const double *factors, double value);

/* Returns 0, and leaves `solution` alone, if the observations do not settle the unknowns. */
int cone_fit_solve(const cone_fit *fit, double *solution);

CONE_END_DECLARATIONS

#endif
