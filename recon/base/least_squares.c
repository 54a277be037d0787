#include "recon/base/least_squares.h"

/* The share of an unknown's own weight that must be left once the others are eliminated. */
#define LEAST_PIVOT 1e-12

void cone_least_squares_add(cone_least_squares *fit, const double *factors, double value) {
  for (int row = 0; row < fit->unknowns; ++row) {
    for (int column = 0; column < fit->unknowns; ++column) {
      fit->normal[row][column] += factors[row] * factors[column];
    }
    fit->normal[row][fit->unknowns] += factors[row] * value;
  }
}

int cone_least_squares_solve(const cone_least_squares *fit, double *solution) {
  const int count = fit->unknowns;
  cone_least_squares work = *fit;
  /* Normal equations are positive semi-definite, so elimination needs no row exchange. */
  for (int pivot = 0; pivot < count; ++pivot) {
    if (!(work.normal[pivot][pivot] > LEAST_PIVOT * fit->normal[pivot][pivot])) {
      return 0;
    }
    for (int row = 0; row < count; ++row) {
      const double factor = row == pivot ? 0 : work.normal[row][pivot] / work.normal[pivot][pivot];
      for (int column = 0; column <= count; ++column) {
        work.normal[row][column] -= factor * work.normal[pivot][column];
      }
    }
  }
  for (int row = 0; row < count; ++row) {
    solution[row] = work.normal[row][count] / work.normal[row][row];
  }
  return 1;
}
