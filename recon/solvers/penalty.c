/* TV's beta and delta, from the samples that lie in the object's shadow.
 *
 * The mean line integral over the width of the field is a typical attenuation, of which delta is a
 * share. Beta is the greater of two. One follows mbirjax's scheme, which assumes a signal-to-noise
 * ratio and so also covers the model's errors. The other matches the noise that is measured, as it
 * arrives in a voxel from all the views. Both keep the result the same in any unit.
 */
#include <float.h>
#include <string.h>

#include "recon/solvers/solver.h"

/* These were tuned on the Helsinki disc and on the measured cylinder. */
#define PERCENTILE 0.99      /* of the line integrals, which stands for their peak */
#define SHADOW_LEVEL 0.1     /* the share of that peak above which a pixel sees the object */
#define ASSUMED_NOISE 1e-3   /* its power as a share of the signal's: 30 dB */
#define PRIOR_SCALE 0.8      /* the usual step between voxels, in typical attenuations */
#define HUBER_THRESHOLD 0.05 /* in typical attenuations */
/* Beta over a voxel's noise. On ellipsoid phantoms of 32 to 192 voxels a side, with 30 to 120 views
 * and 30 to 10,000 photons a pixel, the best factor lay between 0.5 and 2. */
#define NOISE_FACTOR 0.7
/* The median magnitude of a second difference of white noise with a deviation of 1. */
#define MEDIAN_ROUGHNESS 1.652

/* Counts the samples above `shadow` whose line integral, or whose roughness, reaches `level`. */
static int64_t count_from(const cone_solver *solver, float shadow, int of_roughness, float level) {
  int64_t count = 0;
  for (int64_t k = 0; k < solver->sample_count; ++k) {
    const cone_sample *sample = &solver->samples[k];
    count += (sample->line_integral > shadow) &
             ((of_roughness ? sample->roughness : sample->line_integral) >= level);
  }
  return count;
}

/* The highest level, from 0 up, that `count` of them reach. Such floats are in the order of their
 * bits, so the bits are settled one by one. */
static float level_of(const cone_solver *solver, float shadow, int of_roughness, int64_t count) {
  uint32_t bits = 0;
  float level = 0;
  for (uint32_t bit = 1U << 30; bit; bit >>= 1) {
    float higher = 0;
    memcpy(&higher, &(uint32_t){bits | bit}, sizeof higher);
    if (count_from(solver, shadow, of_roughness, higher) >= count) {
      bits |= bit;
      level = higher;
    }
  }
  return level;
}

typedef struct shadow_sums {
  double mean, power; /* of p, and of W p^2 */
  double noise;       /* the deviation of W p */
} shadow_sums;

/* A scan of nothing gets no penalty, and any attenuation serves it. */
static shadow_sums measure_shadow(const cone_solver *solver) {
  const int64_t above = (int64_t)((1 - PERCENTILE) * (double)solver->sample_count) + 1;
  const float shadow = (float)SHADOW_LEVEL * level_of(solver, 0, 0, above);
  const int64_t count = count_from(solver, shadow, 0, 0);
  if (!count) {
    return (shadow_sums){.mean = 1};
  }
  shadow_sums sums = {.noise = level_of(solver, shadow, 1, count / 2 + 1) / MEDIAN_ROUGHNESS};
  for (int64_t k = 0; k < solver->sample_count; ++k) {
    const double p = solver->samples[k].line_integral;
    if (p > shadow) {
      sums.mean += p / (double)count;
      sums.power += solver->samples[k].weight * p * p / (double)count;
    }
  }
  return sums;
}

void cone_choose_penalty(cone_solver *solver) {
  const cone_solver_settings *settings = &solver->settings;
  const cone_extent *extent = &solver->extent;
  const shadow_sums shadow = measure_shadow(solver);
  const double attenuation = shadow.mean / extent->width;
  const double ratio = extent->voxel / extent->pixel;
  const double assumed = ASSUMED_NOISE * shadow.power * ratio / (PRIOR_SCALE * attenuation);
  const double measured = NOISE_FACTOR * shadow.noise * extent->voxel * sqrt(extent->rays_in_voxel);
  solver->report.beta =
      settings->beta > 0 ? settings->beta : settings->strength * fmax(assumed, measured);
  solver->report.delta =
      settings->delta > 0 ? settings->delta : fmax(HUBER_THRESHOLD * attenuation, FLT_MIN);
}
