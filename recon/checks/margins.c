/* What the ends of the rows tell. They should show air: a line integral of 0, in every view.
 *
 * A level that is the same at the ends and in the middle, but changes between views, is the
 * source's. A flat level other than 0 is a wrong open beam. A level that rises inwards, or comes
 * and goes at one end, is the object. The thresholds were set on tests/sweep and the measured
 * scans.
 */
#include <math.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/checks/content.h"

/* Each is a share of the highest line integral, or LEAST_LEVEL if that is more. */
#define LEAST_LEVEL 0.005
#define AIR_SHARE 0.015    /* by which air may be off */
#define FLICKER_SHARE 0.02 /* by which it may vary unremarked, as a root mean square */
#define HARMFUL_SHARE 0.1  /* and without a warning, since the changes mostly cancel */
#define OVERHANG_SHARE 0.1 /* of the object, at the end of a row in all views */
#define SWING_SHARE 0.3    /* or in some; foam that holds a sample stays below this */
#define RISE_SHARE 0.02    /* inwards from there */
#define STEADY_SHARE 0.04  /* by which one place in the air may vary, besides the noise */
#define SLOPE_SHARE 0.003  /* between the two outer bands of air */

#define NOISE_DEVIATIONS 7   /* in median steps from view to view */
#define NOISE_BENDS 2.5      /* in median second differences */
#define OVERHANG_VIEWS 0.02  /* the share of the views in which the object must pass the end */
#define CLIPPED_SHARE 0.02   /* of a view */
#define LEAST_NOISINESS 0.45 /* below this, flat air may be that of a simulation */

static int first_end(const cone_content *content) {
  return content->near_end == 0;
}

static int last_end(const cone_content *content) {
  return content->near_end != 1;
}

static double end_level(const cone_content *content, int64_t place, int end) {
  if (!content->margins) {
    return cone_digest_at(content, place)->profile[end ? CONE_DIGEST_PIECES - 1 : 0];
  }
  double sum = 0;
  for (int strip = 0; strip < CONE_DIGEST_STRIPS; ++strip) {
    sum += content->margins[place].at[end][strip][0] + content->margins[place].at[end][strip][1];
  }
  return sum / (2 * CONE_DIGEST_STRIPS);
}

/* The part of a change that two places share. */
static double common(double a, double b) {
  return a * b <= 0 ? 0 : fabs(a) < fabs(b) ? a : b;
}

void cone_find_shifts(const cone_content *content) {
  CONE_QUANTILE_OF_VIEWS(one, content, 0.5, end_level(content, place, first_end(content)));
  CONE_QUANTILE_OF_VIEWS(other, content, 0.5, end_level(content, place, last_end(content)));
  CONE_QUANTILE_OF_VIEWS(least, content, 0.5, cone_digest_at(content, place)->least);
  for (int64_t place = 0; place < content->count; ++place) {
    const double ends = common(end_level(content, place, first_end(content)) - one,
                               end_level(content, place, last_end(content)) - other);
    content->shifts[place] = (float)common(ends, cone_digest_at(content, place)->least - least);
  }
}

/* The margins of the average sound view. */
typedef struct average {
  cone_margins margins;
  double floors[2][CONE_DIGEST_STRIPS]; /* the least of the bands */
  double lowest, median;                /* of the floors */
  double slope;                         /* between the two outer bands, where the floor is lowest */
  double peak;
  double drift, flicker; /* the mean of the shifts, and their root mean square */
} average;

static void find_floors(const cone_content *content, average *mean) {
  float floors[2 * CONE_DIGEST_STRIPS];
  int64_t count = 0;
  mean->lowest = INFINITY;
  for (int end = first_end(content); end <= last_end(content); ++end) {
    for (int strip = 0; strip < CONE_DIGEST_STRIPS; ++strip) {
      const float *bands = mean->margins.at[end][strip];
      float floor = bands[0];
      for (int band = 1; band < CONE_MARGIN_BANDS; ++band) {
        floor = fminf(floor, bands[band]);
      }
      mean->floors[end][strip] = floors[count++] = floor;
      if (floor < mean->lowest) {
        mean->lowest = floor;
        mean->slope = bands[1] - bands[0];
      }
    }
  }
  mean->median = cone_quantile(floors, count, 0.5);
}

static average find_average(const cone_content *content) {
  CONE_QUANTILE_OF_VIEWS(peak, content, 0.5,
                         cone_digest_at(content, place)->peak -
                             cone_digest_at(content, place)->least);
  average mean = {.peak = peak};
  for (int64_t place = 0; place < content->count; ++place) {
    if (!cone_is_sound_at(content, place)) {
      continue;
    }
    const float shift = content->shifts[place];
    mean.drift += shift / (double)peak_count;
    mean.flicker += shift * shift / (double)peak_count;
    for (int k = 0; k < 2 * CONE_DIGEST_STRIPS * CONE_MARGIN_BANDS; ++k) {
      const int end = k % 2, strip = k / 2 % CONE_DIGEST_STRIPS, band = k / 2 / CONE_DIGEST_STRIPS;
      mean.margins.at[end][strip][band] +=
          (content->margins[place].at[end][strip][band] - shift) / (float)peak_count;
    }
  }
  mean.flicker = sqrt(mean.flicker);
  find_floors(content, &mean);
  return mean;
}

static double limit(const average *mean, double share) {
  return fmax(share * mean->peak, LEAST_LEVEL);
}

/* A detector that clips shows it by flat runs in a noisy view, or by a highest reading that is the
 * top of its range and lies below the open beam. */
static int warn_of_saturation(const cone_content *content, const average *mean,
                              const cone_logger *logger) {
  CONE_QUANTILE_OF_VIEWS(clipped, content, 0.75, cone_digest_at(content, place)->clipped_share);
  CONE_QUANTILE_OF_VIEWS(noise, content, 0.5, cone_digest_at(content, place)->noisiness);
  CONE_QUANTILE_OF_VIEWS(top, content, 0.75, cone_digest_at(content, place)->highest);
  int bits;
  const int is_full_scale = top >= UINT8_MAX && frexp(top + 1, &bits) == 0.5;
  const int is_saturated =
      content->corrections->logarithm && clipped > CLIPPED_SHARE &&
      (noise > LEAST_NOISINESS || (is_full_scale && mean->lowest > limit(mean, AIR_SHARE)));
  if (is_saturated) {
    cone_warn(
        logger, "saturated",
        "the detector is saturated: %.0f %% of a view reads its highest value, %g, so the "
        "object's edges are lost; scan with less exposure, or give the true open beam as `i0`",
        100 * clipped, top);
  }
  return is_saturated;
}

static void warn_of_level(const cone_content *content, double air, const cone_logger *logger) {
  const cone_corrections *given = content->corrections;
  const char *wider = air > 0 ? ", unless the object is wider than the detector (`pad`)" : "";
  if (!given->logarithm) {
    cone_warn(logger, "open-beam",
              "the air at the sides of the views has a line integral of %.3g, not 0: if they are "
              "readings, give the open beam as `i0` or `flat`%s",
              air, wider);
  } else if (given->flats || given->open_beams || given->dark) {
    cone_warn(logger, "open-beam",
              "the air at the sides of the views reads %.0f %% of the open beam: the flats or the "
              "level are of another exposure; `i0` 0 scales them to each view%s",
              100 * exp(-air), wider);
  } else {
    cone_warn(logger, "open-beam",
              "the air at the sides of the views reads %.5g, but the open beam is taken as %.5g; "
              "give `i0` %.5g or a `flat`%s",
              given->dark_level + (given->open_beam - given->dark_level) * exp(-air),
              given->open_beam,
              given->dark_level + (given->open_beam - given->dark_level) * exp(-air), wider);
  }
}

static double outer_level(const cone_content *content, int64_t place, int end, int strip) {
  return content->margins[place].at[end][strip][0] - content->shifts[place];
}

/* A part of the object that swings past the end of a strip. Unlike a change of the beam, it also
 * gives the end a slope. */
static int comes_and_goes(const cone_content *content, const average *mean, int end, int strip) {
  CONE_QUANTILE_OF_VIEWS(low, content, 0.1, outer_level(content, place, end, strip));
  CONE_QUANTILE_OF_VIEWS(step, content, 0.5,
                         fabs(outer_level(content, place, end, strip) -
                              outer_level(content, cone_max(place - 1, 0), end, strip)));
  const double least = fmax(limit(mean, SWING_SHARE), NOISE_DEVIATIONS * step);
  int64_t count = 0;
  for (int64_t place = 0; place < content->count; ++place) {
    const float *bands = content->margins[place].at[end][strip];
    count += cone_is_sound_at(content, place) &&
             outer_level(content, place, end, strip) > low + least &&
             fabsf(bands[2] - bands[0]) > limit(mean, RISE_SHARE) + mean->flicker;
  }
  return count > 1 && (double)count > OVERHANG_VIEWS * (double)low_count;
}

/* Air stays the same as the object turns. Second differences from view to view measure the noise.
 */
static int has_steady_place(const cone_content *content, const average *mean) {
  int found = content->count < 3;
  for (int k = 0; k < 2 * CONE_DIGEST_STRIPS && !found; ++k) {
    const int end = k % 2 ? last_end(content) : first_end(content), strip = k / 2;
    CONE_QUANTILE_OF_VIEWS(low, content, 0.1, outer_level(content, place, end, strip));
    CONE_QUANTILE_OF_VIEWS(high, content, 0.9, outer_level(content, place, end, strip));
    CONE_QUANTILE_OF_VIEWS(bend, content, 0.5,
                           fabs(outer_level(content, place, end, strip) -
                                2 * outer_level(content, cone_max(place - 1, 0), end, strip) +
                                outer_level(content, cone_max(place - 2, 0), end, strip)));
    found = high - low < limit(mean, STEADY_SHARE) + NOISE_BENDS * bend;
  }
  return found;
}

/* The shadow of a collimator does not rise inwards, and the shading of an uneven beam falls. */
static int stays_at_end(const average *mean, double air, int end, int strip) {
  const float *bands = mean->margins.at[end][strip];
  return mean->floors[end][strip] - air > limit(mean, OVERHANG_SHARE) &&
         bands[2] - bands[0] > limit(mean, RISE_SHARE);
}

/* A holder that passes the ends only near the top or the bottom does not harm the rest. */
static int is_truncated(const cone_content *content, const average *mean, double air) {
  static const int weights[CONE_DIGEST_STRIPS] = {0, 1, 2, 2, 2, 2, 1, 0};
  int found = 0;
  for (int end = first_end(content); end <= last_end(content); ++end) {
    int sum = 0;
    for (int strip = 0; strip < CONE_DIGEST_STRIPS; ++strip) {
      sum += weights[strip] *
             (stays_at_end(mean, air, end, strip) || comes_and_goes(content, mean, end, strip));
    }
    found |= sum >= 2;
  }
  return found;
}

void cone_check_margins(const cone_content *content, const cone_logger *logger) {
  CONE_QUANTILE_OF_VIEWS(varied, content, 1, !cone_is_uniform(cone_digest_at(content, place)));
  if (!varied) {
    cone_warn(logger, "blank-views", "every view is blank: all its pixels are alike");
    return;
  }
  const average mean = find_average(content);
  const int is_saturated = warn_of_saturation(content, &mean, logger);
  const double least_off = limit(&mean, AIR_SHARE);
  const int is_dim = mean.lowest > least_off,
            is_flat = fabs(mean.slope) < limit(&mean, SLOPE_SHARE) && !content->leans;
  const double air = mean.median < -least_off ? mean.median : is_dim && is_flat ? mean.lowest : 0;
  if (air != 0 && !is_saturated) {
    warn_of_level(content, air, logger);
  }
  /* Without air at the ends, a change of the beam cannot be told from one of the object. */
  const int lacks_air = !has_steady_place(content, &mean);
  if (lacks_air && content->corrections->logarithm && !content->corrections->flats &&
      mean.lowest < limit(&mean, SWING_SHARE)) {
    cone_warn(logger, "no-air",
              "the views show no air, yet their brightest parts are as bright as the open beam was "
              "taken to be, so the volume would be too light; give `flat` or `i0`");
  }
  const int is_wider = lacks_air || (is_dim && !is_flat) || is_truncated(content, &mean, air);
  if ((mean.flicker > limit(&mean, FLICKER_SHARE) || fabs(mean.drift) > least_off) && !is_wider) {
    const int is_harmful =
        mean.flicker > limit(&mean, HARMFUL_SHARE) || fabs(mean.drift) > least_off;
    (is_harmful ? cone_warn : cone_notice)(
        logger, "unsteady-beam",
        "the open beam or the exposure changes by %.1f %% between views; `normalise` evens it out",
        100 * mean.flicker);
  } else {
    cone_check_jitter(content, limit(&mean, HARMFUL_SHARE), logger);
  }
  if (content->settings->padding == 0 && is_wider) {
    cone_warn(logger, "truncated",
              "the object is wider than the detector, so values are too high, most at the rim; "
              "`pad` auto extends the rows%s",
              is_dim ? ". The views show no air, so check the open beam too (`i0`)" : "");
  }
}
