/* Pixels that no fixed offset corrects. One that is dead in some views stands out from its
 * neighbours by an amount that varies far more than theirs. One that is stuck, or whose response is
 * not linear, follows the object too little or too much, so its deviation over the views is a spike
 * among theirs. A thin wall or a wire that circles close about the axis does either too, but on
 * both sides of the axis.
 */
#include "recon/calibration/rings/stripes.h"

/* The variance of an erratic pixel is above this floor, in line integrals squared, and this many
 * times the usual one on each side. A bead that dwells at the end of its track reaches about 5. */
#define ERRATIC_FLOOR 1e-4
#define ERRATIC_RATIO 25.0
/* A variance below this share of a nearby one may be a mere effect of that one. */
#define NEARBY_SHARE 0.2

/* A spike of the deviation is above this floor, this share of the deviation, and this many times
 * the noise of its neighbours. Its two sides must show it alike, within a share. */
#define SPIKE_FLOOR 0.004
#define SPIKE_SHARE 0.02
#define SPIKE_DEVIATIONS 6.0
#define ALIKE_SHARE 0.6
#define MIRRORED_SHARE 0.15

/* In fewer views, one sharp edge that passes a pixel gives it such a variance. */
enum { LEAST_VIEWS = 40 };

enum { USUAL_PIXELS = 17, WIDEST_SPIKE = 3 };

static int64_t mirror_of(const cone_stripes *s, int64_t row, int64_t column) {
  return llround(2 * cone_axis_column(s, row)) - column;
}

/* Whether what lies across the axis is of a like size, and so no other pixel's fault. */
static int is_image(double image, double own, double share) {
  return image > share * own && share * image < own;
}

/* 0 of none. */
static double least_of(const double *values, int64_t count) {
  double least = count > 0 ? values[0] : 0;
  for (int64_t k = 1; k < count; ++k) {
    least = values[k] < least ? values[k] : least;
  }
  return least;
}

static cone_pixel_kind kind_by_variance(const cone_stripes *s, int64_t row, const double *variances,
                                        int64_t column) {
  const int64_t columns = s->pass->columns, near = 2 * s->reach;
  const double own = variances[column];
  if (!(own > ERRATIC_FLOOR)) {
    return CONE_PIXEL_STEADY;
  }
  const int64_t side = cone_min(cone_max(USUAL_PIXELS, 2 * near), CONE_MAX_RING_WINDOW);
  const int64_t left = cone_min(side, column), right = cone_min(side, columns - 1 - column);
  /* The least of a side is a bound on its median, and spares most pixels the sorting. */
  if (own < ERRATIC_RATIO * least_of(variances + column - left, left)) {
    return CONE_PIXEL_STEADY;
  }
  const double usual = fmax(cone_row_median(variances + column - left, left),
                            cone_row_median(variances + column + 1, right));
  if (own < ERRATIC_RATIO * usual ||
      own < NEARBY_SHARE * cone_row_largest(variances, columns, column - near, column + near, 1)) {
    return CONE_PIXEL_STEADY;
  }
  const int64_t mirror = mirror_of(s, row, column);
  const int is_mirrored = is_image(
      cone_row_largest(variances, columns, mirror - near, mirror + near, 1), own, NEARBY_SHARE);
  return s->erratic && !is_mirrored && s->views >= LEAST_VIEWS ? CONE_PIXEL_ERRATIC
                                                               : CONE_PIXEL_SPARED;
}

/* How far a value lies off the lines that come from both sides, or 0 if they disagree. */
static double spike_of(const double *value, int64_t gap) {
  const double left = *value - 2 * value[-gap] + value[-2 * gap];
  const double right = *value - 2 * value[gap] + value[2 * gap];
  const double less = fabs(left) < fabs(right) ? left : right, more = left + right - less;
  return less * more > ALIKE_SHARE * more * more ? less : 0;
}

/* `bends` are the second differences of the deviations. */
static int is_spike(const cone_stripes *s, int64_t row, const double *deviations,
                    const double *bends, int64_t column) {
  const int64_t columns = s->pass->columns;
  double spike = 0;
  for (int64_t gap = 1; gap <= WIDEST_SPIKE && spike == 0; ++gap) {
    if (cone_reach_at(2 * gap, columns, column) == 2 * gap) {
      spike = spike_of(deviations + column, gap);
      spike = fabs(spike) > SPIKE_FLOOR + SPIKE_SHARE * deviations[column] ? spike : 0;
    }
  }
  if (spike == 0) {
    return 0;
  }
  /* A spike has sharp sides, where the top of a smooth hump has none. */
  const int64_t near = WIDEST_SPIKE, mirror = mirror_of(s, row, column);
  const double size = fabs(spike), sign = -copysign(1, spike);
  return size > SPIKE_DEVIATIONS * cone_row_noise(bends, columns, column) &&
         cone_row_largest(bends, columns, column - 1, column + 1, sign) > ALIKE_SHARE * size &&
         !is_image(cone_row_largest(bends, columns, mirror - near, mirror + near, sign), size,
                   MIRRORED_SHARE);
}

void cone_find_erratic(const cone_stripes *s, int64_t row, const double *variances, double *work,
                       uint8_t *kinds) {
  const int64_t columns = s->pass->columns;
  double *deviations = work, *bends = work + columns;
  for (int64_t column = 0; column < columns; ++column) {
    const double mean = s->sums[row * columns + column];
    deviations[column] = sqrt(fmax(s->powers[row * columns + column] / s->views - mean * mean, 0));
  }
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t step = cone_reach_at(1, columns, column);
    bends[column] = deviations[column - step] - 2 * deviations[column] + deviations[column + step];
  }
  const int seeks_spikes = s->erratic && s->views >= LEAST_VIEWS;
  for (int64_t column = 0; column < columns; ++column) {
    const cone_pixel_kind kind = kind_by_variance(s, row, variances, column);
    const int spikes =
        kind == CONE_PIXEL_STEADY && seeks_spikes && is_spike(s, row, deviations, bends, column);
    kinds[column] = (uint8_t)(spikes ? CONE_PIXEL_ERRATIC : kind);
  }
}
