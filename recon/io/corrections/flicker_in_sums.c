/* Without air, a view's mean line integral is the source's shift plus the object's part, which
 * changes slowly as the object turns. That part is taken out wave by wave: first the harmonics of
 * the angle, and then cosines of the view's number, which serve orbits that do not close.
 *
 * Two contrasts, left against right and middle against sides, change with the object but not with
 * the source. They tell which waves are the object's, and whether the source flickers at all.
 */
#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "recon/checks/digest.h"
#include "recon/io/corrections/flicker.h"

enum { MEAN, LEFT_RIGHT, MIDDLE_SIDES, SERIES };

enum { MOST_HARMONICS = 32, MOST_COSINES = 128, SLOW_HARMONICS = 4, SLOW_COSINES = 8, SWEEPS = 3 };

/* In deviations of the flicker: a wave of the means this large is not the source's by chance. */
#define SIGNIFICANCE 3.0
/* A fast wave of the object shows in a contrast with at least this share of its size. */
#define CONTRAST_SHARE 0.1
/* The means must jitter this many times as much as the contrasts. */
#define LEAST_JITTER 2.0

typedef struct sums {
  int64_t count;
  float *series[SERIES];
  float *wave;
  double flicker;
} sums;

static void take_sums(const cone_coarse_views *views, const sums *s) {
  const int64_t columns = views->columns, blocks = columns * views->rows;
  for (int64_t view = 0; view < s->count; ++view) {
    double totals[SERIES] = {0};
    for (int64_t block = 0; block < blocks; ++block) {
      const double place = CONE_PI * ((double)(block % columns) + 0.5) / (double)columns;
      for (int k = 0; k < SERIES; ++k) {
        totals[k] += views->pixels[view * blocks + block] * cos(k * place);
      }
    }
    for (int k = 0; k < SERIES; ++k) {
      s->series[k][view] = (float)(totals[k] / (double)blocks);
    }
  }
}

/* Gives each faulty view the sums of a typical one, and marks it with a shift that is not finite.
 */
static void replace_faulty(const sums *s, double *shifts) {
  for (int k = 0; k < SERIES; ++k) {
    memcpy(s->wave, s->series[k], (size_t)s->count * sizeof *s->wave);
    const float median = (float)cone_quantile(s->wave, s->count, 0.5);
    for (int64_t view = 0; view < s->count; ++view) {
      if (k == MEAN && fabsf(s->series[k][view] - median) > CONE_LARGEST_SHIFT) {
        shifts[view] = NAN;
      }
      s->series[k][view] = isnan(shifts[view]) ? 0 : s->series[k][view] - median;
    }
  }
}

/* The deviation of white noise that would give a series its second differences. */
static double jitter_of(const float *series, int64_t count) {
  double squares = 0;
  for (int64_t view = 2; view < count; ++view) {
    const double bend = series[view] - 2.0 * series[view - 1] + series[view - 2];
    squares += bend * bend;
  }
  return sqrt(squares / (6 * (double)cone_max(count - 2, 1)));
}

/* Subtracts the best multiple of s->wave from every series, if that wave is the object's. */
static void take_out(const sums *s, int is_slow, int is_certain) {
  double norm = 0, sizes[SERIES] = {0};
  for (int64_t view = 0; view < s->count; ++view) {
    norm += s->wave[view] * s->wave[view];
    for (int k = 0; k < SERIES; ++k) {
      sizes[k] += s->wave[view] * s->series[k][view];
    }
  }
  const double size = fabs(sizes[MEAN]), noise = s->flicker * sqrt(norm);
  const double contrast = fmax(fabs(sizes[LEFT_RIGHT]), fabs(sizes[MIDDLE_SIDES]));
  const int is_large = size > SIGNIFICANCE * noise && (is_slow || contrast > CONTRAST_SHARE * size);
  if (norm < 1 || !(is_certain || is_large || contrast > noise)) {
    return;
  }
  for (int k = 0; k < SERIES; ++k) {
    for (int64_t view = 0; view < s->count; ++view) {
      s->series[k][view] -= (float)(sizes[k] / norm) * s->wave[view];
    }
  }
}

static void take_out_harmonics(const cone_coarse_views *views, const sums *s) {
  for (int64_t k = 0; k <= 2 * cone_min(s->count / 8, MOST_HARMONICS); ++k) {
    const int64_t harmonic = (k + 1) / 2;
    for (int64_t view = 0; view < s->count; ++view) {
      const double phase = (double)harmonic * cone_detector_pose_angle(&views->pose, view);
      s->wave[view] = (float)(k % 2 ? sin(phase) : cos(phase));
    }
    take_out(s, harmonic <= SLOW_HARMONICS, k == 0);
  }
}

static void take_out_cosines(const sums *s) {
  for (int64_t k = 0; k <= cone_min(s->count / 4, MOST_COSINES); ++k) {
    for (int64_t view = 0; view < s->count; ++view) {
      s->wave[view] = (float)cos(CONE_PI * (double)k * ((double)view + 0.5) / (double)s->count);
    }
    take_out(s, k <= SLOW_COSINES, k == 0);
  }
}

void cone_flicker_in_sums(const cone_coarse_views *views, float *work, double *shifts) {
  const int64_t count = views->count;
  sums s = {count, {work, work + count, work + 2 * count}, work + 3 * count, 0};
  take_sums(views, &s);
  replace_faulty(&s, shifts);
  s.flicker = jitter_of(s.series[MEAN], count);
  for (int sweep = 0; sweep < SWEEPS; ++sweep) {
    take_out_harmonics(views, &s);
  }
  take_out_cosines(&s);
  const int flickers = jitter_of(s.series[MEAN], count) >
                       LEAST_JITTER * fmax(jitter_of(s.series[LEFT_RIGHT], count),
                                           jitter_of(s.series[MIDDLE_SIDES], count));
  for (int64_t view = 0; view < count; ++view) {
    shifts[view] = flickers && !isnan(shifts[view]) ? s.series[MEAN][view] : 0;
  }
}
