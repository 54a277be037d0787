/* Linear least squares with a few unknowns, one observation at a time. */
#ifndef RECON_BASE_LEAST_SQUARES_H
#define RECON_BASE_LEAST_SQUARES_H

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

enum { CONE_MOST_UNKNOWNS = 5 };

/* Zero it and set `unknowns`. */
typedef struct cone_least_squares {
  int unknowns;
  double normal[CONE_MOST_UNKNOWNS][CONE_MOST_UNKNOWNS + 1];
} cone_least_squares;

/* Observes that the unknowns, weighted by `factors`, add up to `value`. */
void cone_least_squares_add(cone_least_squares *fit, const double *factors, double value);

/* Returns 0, and leaves `solution` alone, if the observations do not settle the unknowns. */
int cone_least_squares_solve(const cone_least_squares *fit, double *solution);

CONE_END_DECLARATIONS

#endif
