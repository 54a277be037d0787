/* `beam_hardening` auto. FDK is linear, so the volume of a polynomial of the line integrals is a
 * mix of the volumes of their powers. The mix that is flattest gives the polynomial. */
#include <math.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/corrections/trials/flatness.h"
#include "recon/io/corrections/trials/trial.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/flats.h"

enum { TERMS = CONE_FLATNESS_TERMS, WIDTH = 256, SLICES = 32, DIGITS = 5, SLOPE_SAMPLES = 32 };

/* A scan has cupping if the polynomial removes this much unevenness, as a share of the level, and
 * leaves at most this share of its variance. Noisy monochromatic phantoms kept 0.7 or more. */
#define LEAST_CUPPING 0.003
#define MOST_LEFT 0.65

/* The polynomial must rise up to this multiple of the highest binned line integral. */
#define HEADROOM 1.25
#define OBJECT_SHARE 0.1 /* of that one; a ray with more meets the object */

typedef struct estimate {
  enum { FOUND, ABSENT, TRUNCATED, UNTOLD } outcome;

  double before, after;
  int32_t count;
  double terms[1 + TERMS];
} estimate;

/* The weights are those of the powers of x, the line integral over the highest one. */
static int rises(const double w[TERMS]) {
  for (int sample = 0; sample <= SLOPE_SAMPLES; ++sample) {
    const double x = HEADROOM * sample / SLOPE_SAMPLES;
    if (!(w[0] + 2 * w[1] * x + 3 * w[2] * x * x > 0)) {
      return 0;
    }
  }
  return 1;
}

/* Hardening makes long paths read too little, so its cure gains more at x = 1 than at x = 1/2. */
static int mends_hardening(const double w[TERMS]) {
  return w[1] + w[2] > w[1] / 2 + w[2] / 4;
}

/* The mean line integral of the rays that meet the object, over the highest one. */
static double typical_ray(const cone_trial *trial) {
  double sum = 0, count = 0;
  for (int64_t index = 0; index < trial->view_count * trial->view_pixels; ++index) {
    const double x = trial->views[index] / trial->highest;
    sum += x > OBJECT_SHARE ? x : 0;
    count += x > OBJECT_SHARE;
  }
  return sum / count;
}

/* Flatness leaves the scale open. It is chosen so that the typical ray keeps its value. */
static estimate judge(const cone_flatness *flat, const cone_trial *trial) {
  const double before = flat->before, after = flat->after;
  const int has_cupping = before * before - after * after > LEAST_CUPPING * LEAST_CUPPING &&
                          after * after < MOST_LEFT * before * before &&
                          mends_hardening(flat->weights);
  if (!flat->is_measured || (has_cupping && !rises(flat->weights))) {
    return (estimate){.outcome = UNTOLD};
  }
  if (!has_cupping) {
    return (estimate){.outcome = ABSENT, .count = 2, .terms = {0, 1}};
  }
  estimate found = {FOUND, before, after, flat->weights[TERMS - 1] != 0 ? 1 + TERMS : TERMS, {0}};
  const double *w = flat->weights, x = typical_ray(trial);
  for (int k = 0; k < TERMS; ++k) {
    found.terms[k + 1] = w[k] / (w[0] + w[1] * x + w[2] * x * x) / pow(trial->highest, k);
  }
  return found;
}

static cone_status reconstruct_power(cone_trial *trial, int power, float *volume,
                                     cone_error *error) {
  double terms[1 + TERMS] = {0};
  terms[power] = pow(trial->highest, -power);
  cone_corrections corrections;
  cone_default_corrections(&corrections);
  corrections.polynomial = terms;
  corrections.polynomial_terms = power + 1;
  trial->settings.corrections = &corrections;
  const cone_status status = cone_trial_reconstruct(trial, volume, error);
  trial->settings.corrections = NULL;
  return status;
}

static cone_status find_polynomial(cone_scan *scan, cone_trial *trial, estimate *found,
                                   cone_error *error) {
  cone_corrections uncorrected = scan->data.corrections;
  uncorrected.polynomial = NULL;
  uncorrected.polynomial_terms = 0;
  const cone_trial_request request = {.stage = "measuring the beam hardening",
                                      .steps = TERMS,
                                      .corrections = &uncorrected,
                                      .width = WIDTH,
                                      .most_slices = SLICES,
                                      .thins_views = 1,
                                      .merges_rows = 1,
                                      .volumes = TERMS + 1};
  CONE_TRY(cone_trial_open(trial, scan, &request, error));
  trial->settings.mask_field_of_view = 1; /* what only some views see is not flat */
  if (trial->is_truncated || !(trial->highest > 0)) {
    found->outcome = trial->is_truncated ? TRUNCATED : UNTOLD;
    return CONE_OK;
  }
  const int64_t *size = trial->grid.size, count = trial->voxel_count;
  float *voxels = cone_trial_allocate(trial, (TERMS + 1) * count, error);
  if (!voxels) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_flatness_volumes volumes = {.work = voxels, .size = {size[0], size[1], size[2]}};
  for (int power = 1; power <= TERMS; ++power) {
    volumes.terms[power - 1] = voxels + power * count;
    CONE_TRY(reconstruct_power(trial, power, volumes.terms[power - 1], error));
  }
  const cone_flatness flat = cone_flatten(&volumes);
  *found = judge(&flat, trial);
  return CONE_OK;
}

static void describe(const cone_logger *logger, const estimate *found) {
  if (found->outcome == FOUND) {
    cone_log(logger, CONE_LOG_NOTICE,
             "beam hardening: the unevenness within materials falls from %.1f %% to %.1f %%",
             100 * found->before, 100 * found->after);
  } else if (found->outcome == ABSENT) {
    cone_log(logger, CONE_LOG_NOTICE,
             "beam hardening: no cupping stands out from the noise and the streaks");
  } else {
    cone_warn(logger, "hardening-untold",
              "the beam hardening is not estimated, because %s; give `beam_hardening` the numbers "
              "from a scan of a solid piece of the same material",
              found->outcome == TRUNCATED
                  ? "the object is wider than the detector, which brightens its rim as well"
                  : "the object has no even region that is large enough to show it");
  }
}

cone_status cone_scan_estimate_hardening(cone_scan *scan, cone_error *error) {
  if (!scan->options->beam_hardening.is_auto) {
    return CONE_OK;
  }
  /* The parts of a connected scan share one polynomial, or their grey values would differ. */
  if (scan->whole) {
    const cone_corrections *first = &scan->whole->data.corrections;
    return first->polynomial_terms ? cone_io_scan_set_polynomial(&scan->data, first->polynomial,
                                                                 first->polynomial_terms, error)
                                   : CONE_OK;
  }
  estimate found = {0};
  cone_trial trial = {0};
  const cone_status status =
      cone_io_is_first(&scan->host) ? find_polynomial(scan, &trial, &found, error) : CONE_OK;
  cone_trial_close(&trial);
  CONE_TRY(cone_io_blame("`beam_hardening` auto",
                         cone_io_share(&scan->host, status, &found, sizeof found, error), error));
  describe(&scan->host.logger, &found);
  if (found.count == 0) {
    return cone_scan_keep_estimate(scan, "beam_hardening", json_null(), error);
  }
  CONE_TRY(cone_scan_tell_numbers(scan, "beam_hardening", found.terms, found.count, DIGITS, error));
  return cone_io_scan_set_polynomial(&scan->data, found.terms, found.count, error);
}
