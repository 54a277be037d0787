#include "recon/calibration/rings/stripes.h"

enum { NOISE_REACH = 24, USUAL_COUNT = 9 };

/* The median magnitude of normal noise, in deviations. */
#define MEDIAN_MAGNITUDE 0.6745

/* These two compile to one instruction each, where fmin and fmax are calls. */
static inline double lesser(double a, double b) {
  return a < b ? a : b;
}

static inline double greater(double a, double b) {
  return a > b ? a : b;
}

/* Each value sinks through the lower half so far. On noise, that is faster than any branch. */
static inline double median_of(const double *values, int64_t count) {
  double lowest[CONE_MAX_RING_WINDOW / 2 + 1];
  const int64_t middle = count / 2;
  for (int64_t place = 0; place <= middle; ++place) {
    lowest[place] = INFINITY;
  }
  for (int64_t k = 0; k < count; ++k) {
    for (int64_t place = middle; place > 0; --place) {
      lowest[place] = lesser(lowest[place], greater(lowest[place - 1], values[k]));
    }
    lowest[0] = lesser(lowest[0], values[k]);
  }
  return lowest[middle];
}

/* The default window's counts get unrolled code. */
double cone_row_median(const double *values, int64_t count) {
  return count == USUAL_COUNT       ? median_of(values, USUAL_COUNT)
         : count == USUAL_COUNT - 1 ? median_of(values, USUAL_COUNT - 1)
         : count > 0                ? median_of(values, count)
                                    : 0;
}

double cone_row_largest(const double *values, int64_t columns, int64_t first, int64_t last,
                        double sign) {
  double most = 0;
  for (int64_t k = cone_max(first, 0); k <= cone_min(last, columns - 1); ++k) {
    most = greater(sign * values[k], most);
  }
  return most;
}

double cone_row_noise(const double *values, int64_t columns, int64_t column) {
  double magnitudes[2 * NOISE_REACH + 1];
  const int64_t count = cone_min(2 * NOISE_REACH + 1, columns);
  const int64_t first = cone_min(cone_max(column - NOISE_REACH, 0), columns - count);
  for (int64_t k = 0; k < count; ++k) {
    magnitudes[k] = fabs(values[first + k]);
  }
  return cone_row_median(magnitudes, count) / MEDIAN_MAGNITUDE;
}

int cone_across_axis(const cone_stripes *s, int64_t column, int64_t row, double distance,
                     double point[2]) {
  const double climb = -s->slant * s->aspect * s->aspect; /* rows a column, along that line */
  const double own = (double)column - cone_axis_column(s, row);
  const double move = (distance - own) / (1 - s->slant * climb);
  const double wanted = (double)row + climb * move;
  point[1] = lesser(greater(wanted, 0), (double)(s->pass->rows - 1));
  point[0] = (double)column + move + s->slant * (point[1] - wanted);
  return point[0] >= 0 && point[0] <= (double)(s->pass->columns - 1);
}
