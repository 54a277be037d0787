/* Air is where two neighbouring blocks at an end of the rows read alike in every view, and about as
 * low as any. All blocks that follow those two are air too, and a view's shift is their median. */
#include <math.h>

#include "hal/base.h"
#include "recon/checks/digest.h"
#include "recon/io/corrections/flicker.h"

/* Shares of the contrast, which is the range of the blocks' means. */
#define SLOPE_SHARE 0.005 /* between the two blocks; that of a wide cylinder is 0.06 */
#define DEPTH_SHARE 0.1   /* above the lowest block */
#define LEVEL_SHARE 0.01  /* between other air and the two */
#define SWING_SHARE 0.002 /* by which air may differ from other air, besides the noise */
#define LEAST_CONTRAST 0.05

#define STEADY_VIEWS 0.98 /* the share of the views in which that must hold */
#define NOISE_STEPS 3.5   /* in median steps from view to view; white noise reaches 2.4 */
/* The error of the median of n blocks is about this many median steps over the root of n. */
#define MEDIAN_ERROR 0.93
#define SIGNIFICANCE 2.0
/* The air of a steady scan may be off by this share of the contrast, as the checks allow. */
#define AIR_SHARE 0.015

typedef struct search {
  const cone_coarse_views *views;
  int64_t blocks;
  double lowest, contrast;
  float *means, *is_air, *values; /* for each block */
  float *series;                  /* for each view */
} search;

static double block_at(const search *s, int64_t view, int64_t block) {
  return s->views->pixels[view * s->blocks + block];
}

static double difference_at(const search *s, int64_t view, int64_t one, int64_t other) {
  return block_at(s, view, one) - block_at(s, view, other) - s->means[one] + s->means[other];
}

static double noise_between(const search *s, int64_t one, int64_t other) {
  for (int64_t view = 0; view < s->views->count; ++view) {
    s->series[view] = (float)fabs(difference_at(s, view, one, other) -
                                  difference_at(s, cone_max(view - 1, 0), one, other));
  }
  return cone_quantile(s->series, s->views->count, 0.5);
}

/* `noise` bounds that of the pair, since a fine object that passes looks like noise itself. */
static int follows(const search *s, int64_t one, int64_t other, double noise) {
  const double limit =
      NOISE_STEPS * fmin(noise_between(s, one, other), noise) + SWING_SHARE * s->contrast;
  int64_t steady = 0;
  for (int64_t view = 0; view < s->views->count; ++view) {
    steady += fabs(difference_at(s, view, one, other)) < limit;
  }
  return (double)steady >= floor(STEADY_VIEWS * (double)s->views->count);
}

static void find_means(search *s) {
  double highest = -INFINITY;
  s->lowest = INFINITY;
  for (int64_t block = 0; block < s->blocks; ++block) {
    double sum = 0;
    for (int64_t view = 0; view < s->views->count; ++view) {
      sum += block_at(s, view, block);
    }
    s->means[block] = (float)(sum / (double)s->views->count);
    s->lowest = fmin(s->lowest, s->means[block]);
    highest = fmax(highest, s->means[block]);
  }
  s->contrast = fmax(highest - s->lowest, LEAST_CONTRAST);
}

/* The lowest block at an end that is surely air, or -1. Sets *noise to that of it and its
 * neighbour.
 */
static int64_t find_seed(const search *s, double *noise) {
  const int64_t columns = s->views->columns;
  int64_t seed = -1;
  for (int64_t end = 0; columns > 1 && end < 2 * s->views->rows; ++end) {
    const int64_t outer = end / 2 * columns + end % 2 * (columns - 1);
    const int64_t inner = outer + (end % 2 ? -1 : 1);
    const double steps = noise_between(s, outer, inner);
    const double slope =
        SLOPE_SHARE * s->contrast + NOISE_STEPS * steps / sqrt((double)s->views->count);
    if (s->means[outer] < s->lowest + DEPTH_SHARE * s->contrast &&
        fabsf(s->means[inner] - s->means[outer]) < slope && follows(s, outer, inner, INFINITY) &&
        (seed < 0 || s->means[outer] < s->means[seed])) {
      seed = outer;
      *noise = steps;
    }
  }
  return seed;
}

/* The median over the air of how far a view lies above the mean view. */
static double shift_of(const search *s, int64_t view) {
  int64_t count = 0;
  for (int64_t block = 0; block < s->blocks; ++block) {
    if (s->is_air[block] != 0) {
      s->values[count++] = (float)(block_at(s, view, block) - s->means[block]);
    }
  }
  (void)cone_quantile(s->values, count, 0.5);
  return (s->values[(count - 1) / 2] + s->values[count / 2]) / 2;
}

int cone_flicker_in_air(const cone_coarse_views *views, float *work, double *shifts) {
  const int64_t blocks = views->columns * views->rows;
  search s = {views, blocks, 0, 0, work, work + blocks, work + 2 * blocks, work + 3 * blocks};
  find_means(&s);
  double noise = 0, level = 0, count = 0, squares = 0;
  const int64_t seed = find_seed(&s, &noise);
  if (seed < 0) {
    return 0;
  }
  for (int64_t block = 0; block < blocks; ++block) {
    s.is_air[block] = (float)(fabsf(s.means[block] - s.means[seed]) < LEVEL_SHARE * s.contrast &&
                              follows(&s, block, seed, 2 * noise));
    if (s.is_air[block] != 0) {
      s.values[(int64_t)count++] = s.means[block];
    }
  }
  level = cone_quantile(s.values, (int64_t)count, 0.5);
  for (int64_t view = 0; view < views->count; ++view) {
    shifts[view] = shift_of(&s, view);
    squares += shifts[view] * shifts[view] / (double)views->count;
  }
  const int flickers = sqrt(squares * count) > SIGNIFICANCE * MEDIAN_ERROR * noise;
  for (int64_t view = 0; view < views->count; ++view) {
    shifts[view] = flickers                               ? shifts[view] + level
                   : fabs(level) > AIR_SHARE * s.contrast ? level
                                                          : 0;
  }
  return 1;
}
