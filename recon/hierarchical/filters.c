/* Each row of a table is the least-squares fit of a delay over the frequencies f < band, in cycles
 * a sample, with the weight 1 / (KNEE^2 + f^2) and a sum of 1. Its gain is to be
 *
 *   (1 + boost (2 r f)^2) sinc^2(f) / sinc^2(r f)
 *
 * for r samples a voxel. The quotient trades the blur of the last, bilinear step for the blur that
 * direct FDK has. The boost makes up for what all three filters lose near the end of their bands.
 */
#include "recon/hierarchical/filters.h"

#include "hal/base.h"

#define KNEE 0.03
#define SUM_WEIGHT 1e4 /* of the frequency 0, against 1 for all others together */

enum { FREQUENCIES = 100, MOST_TAPS = HAL_RECTIFY_TAPS };

typedef struct design {
  int taps;
  double band, boost, ratio;
} design;

static double sinc(double x) {
  return sin(CONE_PI * x) / (CONE_PI * x);
}

/* Solves a x = b in place, where a = l l' and `l` is lower triangular. */
static void solve(double l[MOST_TAPS][MOST_TAPS], int n, double *b) {
  for (int i = 0; i < n; ++i) {
    for (int k = 0; k < i; ++k) {
      b[i] -= l[i][k] * b[k];
    }
    b[i] /= l[i][i];
  }
  for (int i = n - 1; i >= 0; --i) {
    for (int k = i + 1; k < n; ++k) {
      b[i] -= l[k][i] * b[k];
    }
    b[i] /= l[i][i];
  }
}

/* Cholesky's factor of the matrix whose element (i, j) is correlation[|i - j|]. */
static void factor(const double *correlation, int n, double l[MOST_TAPS][MOST_TAPS]) {
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j <= i; ++j) {
      double rest = correlation[i - j];
      for (int k = 0; k < j; ++k) {
        rest -= l[i][k] * l[j][k];
      }
      l[i][j] = i == j ? sqrt(rest) : rest / l[j][j];
    }
  }
}

/* sums[k] += weight * cos(start + k step), by the recurrence of Chebyshev's polynomials. */
static void add_cosines(double weight, double start, double step, double step_cosine, int count,
                        double *sums) {
  double before = weight * cos(start - step), now = weight * cos(start);
  for (int k = 0; k < count; ++k) {
    const double next = 2 * step_cosine * now - before;
    sums[k] += now;
    before = now;
    now = next;
  }
}

static void fit(design d, float *table) {
  double step[FREQUENCIES], step_cosine[FREQUENCIES], target[FREQUENCIES];
  double correlation[MOST_TAPS] = {0};
  for (int n = 0; n < FREQUENCIES; ++n) {
    const double f = (n + 0.5) / FREQUENCIES * d.band;
    const double weight = 1 / (KNEE * KNEE + f * f);
    const double blur = sinc(f) / sinc(d.ratio * f);
    step[n] = 2 * CONE_PI * f;
    step_cosine[n] = cos(step[n]);
    target[n] = weight * (1 + d.boost * 4 * d.ratio * d.ratio * f * f) * blur * blur;
    add_cosines(weight, 0, step[n], step_cosine[n], d.taps, correlation);
  }
  const double at_zero = SUM_WEIGHT * correlation[0];
  for (int k = 0; k < d.taps; ++k) {
    correlation[k] += at_zero;
  }
  double l[MOST_TAPS][MOST_TAPS];
  factor(correlation, d.taps, l);

  for (int phase = 0; phase < HAL_PHASES; ++phase) {
    const double first = 1 - 0.5 * d.taps - (double)phase / HAL_PHASES;
    double taps[MOST_TAPS] = {0}, sum = 0;
    for (int n = 0; n < FREQUENCIES; ++n) {
      add_cosines(target[n], first * step[n], step[n], step_cosine[n], d.taps, taps);
    }
    for (int k = 0; k < d.taps; ++k) {
      taps[k] += at_zero;
    }
    solve(l, d.taps, taps);
    for (int k = 0; k < d.taps; ++k) {
      sum += taps[k];
    }
    for (int k = 0; k < d.taps; ++k) {
      table[phase * d.taps + k] = (float)(taps[k] / sum);
    }
  }
}

void cone_hierarchy_fit_filters(const double scale[2], hal_hierarchy_filters *filters) {
  fit((design){HAL_RECTIFY_TAPS, 0.47, 0, 1}, (float *)filters->rectify);
  fit((design){HAL_SPACE_TAPS, 0.45, 0.15, scale[0]}, (float *)filters->space[0]);
  fit((design){HAL_SPACE_TAPS, 0.45, 0.15, scale[1]}, (float *)filters->space[1]);
  fit((design){HAL_ANGLE_TAPS, 0.45, 0, 1}, (float *)filters->angle);
}
