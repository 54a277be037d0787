#include "recon/calibration/arc_sinogram.h"

#include "hal/base.h"

enum {
  BANDS = 4,
  REACH = 3, /* of the filter that gives the detail */
  MOST_VIEWS = 256,
  LEAST_VIEWS = 24,
  LEAST_COLUMNS = 20,
  MOST_SMOOTHINGS = 8
};

/* The first derivative of a Gaussian of one sample, at distances 1 to REACH. */
static const float taps[REACH] = {0.242F, 0.108F, 0.0133F};

/* The cone spoils the match of rays that leave the plane of the orbit. Bands count half at the
 * first slope, and are not used beyond the second. */
#define TRUSTED_SLOPE 0.03
#define STEEPEST_SLOPE 0.1
/* A gap wider than this many mean steps cannot be interpolated. */
#define WIDEST_GAP 6.0
/* Views are extrapolated this many steps past the last, which a half turn needs. */
#define FARTHEST_EXTRAPOLATION 2.0
/* Sampling alone leaves a mismatch of about these shares of the varying detail, and of all. */
#define VARYING_FLOOR 1e-3
#define ENERGY_FLOOR 5e-5
/* How much a steady residual counts, if it is taken for the detector's stripes. */
#define STEADY_WEIGHT 0.1
/* The detail is smoothed until its noise is below this share of its varying part. */
#define TOLERATED_NOISE 0.03
/* Smoothing joins this many neighbouring rays into one independent sample. */
#define RAYS_PER_SAMPLE 3.0
#define CHANCE_ERRORS 2.0

typedef struct cone_bands {
  float q[BANDS];
} bands;

/* Places on the thumbnail of view 0, along lines that run across the axis. */
typedef struct layout {
  double plane[2];         /* where the axis meets the plane of the orbit */
  double rise, lean;       /* rows a column across the axis, and columns a row along it */
  double row_slope, slope; /* of the rays against the plane: for each row, and at row 0 */
} layout;

static layout find_layout(const cone_view_sequence *sequence, cone_pose_change change,
                          cone_arc_sinogram *sinogram) {
  const cone_detector_pose *setup = &sequence->pass->setup;
  const int is_cone = cone_geometry_beam(setup->geometry) == CONE_BEAM_CONE;
  const cone_vector source = cone_detector_pose_source(setup, 0);
  const double height = is_cone ? source.z : 0, radius = hypot(source.x, source.y);
  const double pixel = setup->detector.spacing[setup->across];
  double centre[2], side[2], above[2];
  cone_view_sequence_project(sequence, 0, change, 0, height, centre);
  cone_view_sequence_project(sequence, 0, change, pixel, height, side);
  cone_view_sequence_project(sequence, 0, change, 0, height + pixel, above);
  sinogram->centre = centre[0] - REACH;
  sinogram->fan = is_cone ? sequence->sense * pixel / ((side[0] - centre[0]) * radius) : 0;
  return (layout){.plane = {centre[0], centre[1]},
                  .rise = (side[1] - centre[1]) / (side[0] - centre[0]),
                  .lean = (above[0] - centre[0]) / (above[1] - centre[1]),
                  .row_slope = is_cone ? pixel / ((above[1] - centre[1]) * radius) : 0,
                  .slope = is_cone ? 0 : source.z / radius};
}

/* The detail of thumbnail k along the line `row` rows from the plane of the orbit. */
static void find_detail(const cone_view_sequence *sequence, const layout *at, int64_t k, double row,
                        float *detail) {
  const int64_t columns = sequence->thumbnails.across.size;
  float line[CONE_THUMBNAIL_COLUMNS];
  for (int64_t i = 0; i < columns; ++i) {
    line[i] = cone_view_sequence_sample(sequence, k, (double)i + row * at->lean,
                                        at->plane[1] + row + ((double)i - at->plane[0]) * at->rise);
  }
  for (int64_t i = REACH; i < columns - REACH; ++i) {
    float sum = 0;
    for (int64_t tap = 0; tap < REACH; ++tap) {
      sum += taps[tap] * (line[i + tap + 1] - line[i - tap - 1]);
    }
    detail[i - REACH] = sum;
  }
}

/* How much a line changes over the scan, weighted by how far its rays can be trusted. */
static double rate_row(const cone_view_sequence *sequence, const layout *at, double row,
                       int64_t columns, double *trust) {
  const double slope = at->slope + row * at->row_slope;
  const int64_t count = sequence->thumbnails.view_count, stride = count / LEAST_VIEWS;
  *trust = fabs(slope) <= STEEPEST_SLOPE ? 1 / (1 + pow(slope / TRUSTED_SLOPE, 2)) : 0;
  float first[CONE_THUMBNAIL_COLUMNS], other[CONE_THUMBNAIL_COLUMNS];
  double sum = 0;
  for (int64_t k = 0; *trust > 0 && k + count / 4 < count; k += stride) {
    find_detail(sequence, at, k, row, first);
    find_detail(sequence, at, k + count / 4, row, other);
    for (int64_t i = 0; i < columns; ++i) {
      sum += (double)(first[i] - other[i]) * (first[i] - other[i]);
    }
  }
  return sum * *trust;
}

/* Interpolates one band between the thumbnails, at even steps. */
static void fill_band(cone_arc_sinogram *sinogram, const cone_view_sequence *sequence,
                      const layout *at, double row, float weight) {
  const cone_level *level = &sequence->thumbnails;
  float before[CONE_THUMBNAIL_COLUMNS], after[CONE_THUMBNAIL_COLUMNS];
  for (int64_t view = 0, k = 0; view < sinogram->views; ++view) {
    const double angle = level->views[0].angle + (double)view * sinogram->step;
    while (k + 2 < level->view_count && level->views[k + 1].angle <= angle) {
      ++k;
    }
    const double gap = level->views[k + 1].angle - level->views[k].angle;
    const float part = gap > 0 ? (float)((angle - level->views[k].angle) / gap) : 0;
    find_detail(sequence, at, k, row, before);
    find_detail(sequence, at, k + 1, row, after);
    for (int64_t i = 0; i < sinogram->columns; ++i) {
      sinogram->details[i * sinogram->views + view].q[sinogram->bands] =
          weight * (before[i] + part * (after[i] - before[i]));
    }
  }
  ++sinogram->bands;
}

/* Takes the lines that tell most about the angle. */
static void fill_bands(cone_arc_sinogram *sinogram, const cone_view_sequence *sequence,
                       const layout *at) {
  const int64_t rows = sequence->thumbnails.along.size;
  double ratings[CONE_THUMBNAIL_ROWS], trusts[CONE_THUMBNAIL_ROWS];
  const double first = -round(at->plane[1]);
  for (int64_t j = 0; j < rows; ++j) {
    ratings[j] = rate_row(sequence, at, first + (double)j, sinogram->columns, &trusts[j]);
  }
  for (int band = 0; band < BANDS; ++band) {
    int64_t best = -1;
    for (int64_t j = 0; j < rows; ++j) {
      best = ratings[j] > (best < 0 ? 0 : ratings[best]) ? j : best;
    }
    if (best >= 0) {
      fill_band(sinogram, sequence, at, first + (double)best, (float)sqrt(trusts[best]));
      ratings[best] = 0;
    }
  }
}

/* The fourth difference along the views takes out nearly all of the object, and has 70 times the
 * variance of the noise. */
static void measure(cone_arc_sinogram *sinogram) {
  const int64_t views = sinogram->views;
  double noise = 0, energy = 0, steady = 0, change = 0;
  for (int64_t column = 0; column < sinogram->columns; ++column) {
    const bands *at = sinogram->details + column * views;
    for (int b = 0; b < sinogram->bands; ++b) {
      double sum = 0;
      for (int64_t m = 0; m < views; ++m) {
        const double q = at[m].q[b];
        const double first = m >= 1 ? q - at[m - 1].q[b] : 0;
        const double fourth = m >= 4 ? q - 4.0 * at[m - 1].q[b] + 6.0 * at[m - 2].q[b] -
                                           4.0 * at[m - 3].q[b] + at[m - 4].q[b]
                                     : 0;
        sum += q;
        energy += q * q;
        change += first * first;
        noise += fourth * fourth / 70;
      }
      steady += sum * sum / (double)views;
    }
  }
  const double columns = (double)sinogram->columns, count = (double)views;
  sinogram->noise = noise / (columns * (count - 4));
  sinogram->energy = energy / (columns * count) - sinogram->noise;
  sinogram->varying = sinogram->energy - steady / (columns * count);
  sinogram->change = change / (columns * (count - 1)) - 2 * sinogram->noise;
}

/* Smooths across the axis, which costs a column at each end. Fine detail moves too far between the
 * views of a sparse scan to be interpolated, and holds most of the noise. */
static void smooth(cone_arc_sinogram *sinogram) {
  const int64_t views = sinogram->views;
  sinogram->columns -= 2;
  sinogram->centre -= 1;
  ++sinogram->smoothings;
  for (bands *at = sinogram->details; at < sinogram->details + sinogram->columns * views; ++at) {
    for (int b = 0; b < BANDS; ++b) {
      at->q[b] = (at->q[b] + 2 * at[views].q[b] + at[2 * views].q[b]) / 4;
    }
  }
}

static int has_wide_gap(const cone_level *level, double span) {
  for (int64_t k = 1; k < level->view_count; ++k) {
    const double gap = level->views[k].angle - level->views[k - 1].angle;
    if (gap > WIDEST_GAP * span / (double)level->view_count) {
      return 1;
    }
  }
  return 0;
}

cone_status cone_arc_sinogram_make(cone_arc_sinogram *sinogram, cone_view_pass *pass,
                                   const cone_view_sequence *sequence, cone_pose_change change,
                                   cone_error *error) {
  const cone_level *level = &sequence->thumbnails;
  *sinogram =
      (cone_arc_sinogram){.columns = level->across.size - 2 * (int64_t)REACH, .centred_on = NAN};
  if (!sequence->is_steady || !sequence->is_monotonic || level->view_count < LEAST_VIEWS ||
      level->across.size < LEAST_COLUMNS) {
    return CONE_OK;
  }
  const double span = level->views[level->view_count - 1].angle - level->views[0].angle;
  if (!(span > 0) || has_wide_gap(level, span)) {
    return CONE_OK;
  }
  const int64_t views = cone_min(level->view_count, MOST_VIEWS), size = views * sinogram->columns;
  if (!(sinogram->details = cone_view_pass_allocate(pass, 2 * size, sizeof(bands), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  sinogram->centred = sinogram->details + size;
  sinogram->views = views;
  sinogram->step = span / (double)(views - 1);
  const layout at = find_layout(sequence, change, sinogram);
  fill_bands(sinogram, sequence, &at);
  measure(sinogram);
  while (sinogram->noise > TOLERATED_NOISE * sinogram->varying &&
         sinogram->smoothings <
             cone_min(MOST_SMOOTHINGS, level->across.size / MOST_SMOOTHINGS - 2)) {
    smooth(sinogram);
    measure(sinogram);
  }
  if (!(sinogram->energy > 0 && isfinite(sinogram->energy + sinogram->centre + sinogram->fan))) {
    sinogram->views = 0;
  }
  return CONE_OK;
}

/* Resamples the columns at half-integer distances from `centre`. Linear interpolation blurs the two
 * sides alike. */
static void centre_on(cone_arc_sinogram *sinogram, double centre) {
  const int64_t views = sinogram->views, last = sinogram->columns - 1;
  sinogram->centred_on = centre;
  sinogram->distances = (int64_t)fmax(fmin(centre, (double)last - centre) + 0.5, 0);
  for (int64_t column = 0; column < 2 * sinogram->distances; ++column) {
    const double x = centre + (double)(column - sinogram->distances) + 0.5;
    const int64_t i = cone_min((int64_t)x, last - 1);
    const float part = (float)(x - (double)i);
    const bands *left = sinogram->details + i * views, *right = left + views;
    bands *to = sinogram->centred + column * views;
    for (int64_t m = 0; m < views; ++m) {
      for (int b = 0; b < BANDS; ++b) {
        to[m].q[b] = left[m].q[b] + part * (right[m].q[b] - left[m].q[b]);
      }
    }
  }
}

/* Sums over pairs. `noise` counts how many times a ray's noise the residuals hold. */
typedef struct sums {
  double pairs, energy, residual, steady, noise;
} sums;

/* Adds `count` pairs. Each opposite ray lies `part` of the way from a view of `other` to the next.
 */
static void add_pairs(sums *total, const bands *own, const bands *other, double part, int64_t count,
                      int64_t stride, int ignores_stripes) {
  const float after = (float)part, before = 1 - after;
  float energy[BANDS] = {0}, square[BANDS] = {0}, sum[BANDS] = {0};
  for (int64_t k = 0; k < count; ++k, own += stride, other += stride) {
    for (int b = 0; b < BANDS; ++b) {
      const float q = own->q[b];
      const float opposite = before * other[0].q[b] + after * other[1].q[b];
      energy[b] += q * q + opposite * opposite;
      square[b] += (q + opposite) * (q + opposite);
      sum[b] += q + opposite;
    }
  }
  for (int b = 0; b < BANDS; ++b) {
    total->energy += energy[b];
    total->residual += square[b];
    total->steady += ignores_stripes ? (double)sum[b] * sum[b] / (double)count : 0;
  }
  total->pairs += (double)count;
  total->noise += (double)count * (1 + before * before + after * after);
}

cone_arc_match cone_arc_sinogram_compare(cone_arc_sinogram *sinogram, cone_arc_trial trial,
                                         int64_t stride) {
  if (trial.centre != sinogram->centred_on) {
    centre_on(sinogram, trial.centre);
  }
  const int64_t views = sinogram->views, columns = 2 * sinogram->distances;
  const double fan = trial.reversed ? -sinogram->fan : sinogram->fan;
  sums total = {0};
  for (int64_t column = 0; column < columns; ++column) {
    const double tangent = ((double)(column - sinogram->distances) + 0.5) * fan;
    const double lag = trial.half_turn * (1 - 2 * atan(tangent) / CONE_PI);
    const bands *own = sinogram->centred + column * views;
    const bands *other = sinogram->centred + (columns - 1 - column) * views;
    const double beyond = lag - (double)(views - 1);
    if (beyond < 0) {
      const int64_t whole = (int64_t)lag;
      add_pairs(&total, own, other + whole, lag - (double)whole,
                cone_divide_up(views - 1 - whole, stride), stride, trial.ignores_stripes);
    } else if (beyond <= FARTHEST_EXTRAPOLATION) {
      /* Both ends are extrapolated to the middle of the gap, which halves the error of doing so. */
      bands start;
      for (int b = 0; b < BANDS; ++b) {
        start.q[b] = own[0].q[b] + (float)(beyond / 2) * (own[0].q[b] - own[1].q[b]);
      }
      add_pairs(&total, &start, other + views - 2, 1 + beyond / 2, 1, 1, 0);
      total.noise += beyond * (1 + beyond / 2);
    }
  }
  const double noise = total.noise * sinogram->noise, detail = total.energy - noise;
  if (!(total.pairs > 0 && detail > 0)) {
    return (cone_arc_match){.excess = HUGE_VAL, .mismatch = HUGE_VAL};
  }
  const double samples =
      total.pairs * sinogram->bands / (RAYS_PER_SAMPLE * sqrt(1 + sinogram->smoothings / 2.0));
  const double floor = VARYING_FLOOR * fmax(sinogram->varying, 0) / sinogram->energy + ENERGY_FLOOR;
  const double chance = CHANCE_ERRORS * noise * sqrt(2 / samples);
  const double varying = total.residual - total.steady - noise;
  const double excess = (varying + STEADY_WEIGHT * total.steady) / detail;
  return (cone_arc_match){.weight = detail * (double)stride /
                                    (2 * sinogram->energy * (double)sinogram->columns),
                          .excess = excess,
                          .mismatch = fmax(excess, 0) + chance / detail + floor,
                          .residual = varying / total.pairs,
                          .chance = chance / total.pairs};
}
