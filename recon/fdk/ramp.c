#include "recon/fdk/ramp.h"

#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/spectrum.h"

/* The axial window's taps are dropped once their magnitudes add up to less than this. */
#define SMOOTHING_TAIL 1e-5
#define TAPER_EXPONENT 0.75
/* An object's padding fades over this last share of its length, if it has not ended by then. */
#define FADING_SHARE 0.25

/* A window's gain, from frequency 0 to its cut-off at 1. */
typedef double (*window_shape)(double frequency);

static double ram_lak(double frequency) {
  (void)frequency;
  return 1;
}

static double shepp_logan(double frequency) {
  return frequency > 0 ? sin(CONE_PI / 2 * frequency) / (CONE_PI / 2 * frequency) : 1;
}

static double cosine(double frequency) {
  return cos(CONE_PI / 2 * frequency);
}

static double hamming(double frequency) {
  return 0.54 + 0.46 * cos(CONE_PI * frequency);
}

static double hann(double frequency) {
  return 0.5 + 0.5 * cos(CONE_PI * frequency);
}

static const struct {
  const char *name;
  window_shape shape;
} windows[] = {[CONE_WINDOW_RAM_LAK] = {"ram-lak", ram_lak},
               [CONE_WINDOW_SHEPP_LOGAN] = {"shepp-logan", shepp_logan},
               [CONE_WINDOW_COSINE] = {"cosine", cosine},
               [CONE_WINDOW_HAMMING] = {"hamming", hamming},
               [CONE_WINDOW_HANN] = {"hann", hann}};

const char *cone_window_name(cone_window window) {
  return (size_t)window < sizeof windows / sizeof *windows ? windows[window].name : NULL;
}

/* RTK's transform length, which shapes its windows: the least with no prime factor above 13. */
static int64_t smooth_length(int64_t least) {
  for (int64_t length = least;; ++length) {
    int64_t rest = length;
    for (int64_t factor = 2; factor <= 13; ++factor) {
      while (rest % factor == 0) {
        rest /= factor;
      }
    }
    if (rest == 1) {
      return length;
    }
  }
}

/* Applies a window to a circular kernel. */
static cone_status apply_window(double *kernel, int64_t length, window_shape shape, double cutoff,
                                const cone_allocator *allocator, cone_error *error) {
  const int64_t bins = length / 2 + 1;
  const double end = fmax(floor((double)bins * fmin(cutoff, 1) + 0.5), 1);
  CONE_TRY(cone_hal_even_transform(kernel, length, allocator, error));
  for (int64_t k = 0; k < length; ++k) {
    const double frequency = (double)cone_min(k, length - k) / end;
    kernel[k] *= frequency < 1 ? shape(frequency) / (double)length : 0;
  }
  return cone_hal_even_transform(kernel, length, allocator, error);
}

/* h[0] = 1/4, h[k] = -1 / (pi k)^2 for odd k, and 0 for even k. */
static cone_status make_taps(cone_ramp *ramp, int64_t length, const cone_fdk_settings *settings,
                             cone_error *error) {
  ramp->taps = cone_hal_allocate_zeros(&ramp->allocator, (size_t)length * sizeof(double), error);
  if (!ramp->taps) {
    return CONE_OUT_OF_MEMORY;
  }
  ramp->taps[0] = 0.25;
  for (int64_t k = 1; k < length / 2; k += 2) {
    ramp->taps[k] = ramp->taps[length - k] = -1 / (CONE_PI * CONE_PI * (double)(k * k));
  }
  return apply_window(ramp->taps, length, windows[settings->window].shape, settings->cutoff,
                      &ramp->allocator, error);
}

/* A quarter of a sine wave over `extension` pixels, cut where the transform has no more room. */
static cone_status make_taper(cone_ramp *ramp, double extension, int64_t room, cone_error *error) {
  ramp->padding = (int32_t)fmin(extension, (double)room);
  ramp->taper = cone_hal_allocate(&ramp->allocator, (size_t)ramp->padding * sizeof(double), error);
  if (!ramp->taper) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int32_t d = 1; d <= ramp->padding; ++d) {
    const double left = (extension - d) / fmax(extension - 1, 1);
    const double rise = ramp->continues ? fmin(left / FADING_SHARE, 1) : left;
    ramp->taper[d - 1] = pow(sin(CONE_PI / 2 * rise), TAPER_EXPONENT);
  }
  return CONE_OK;
}

static cone_status make_smoothing(cone_ramp *ramp, int32_t rows, double cutoff, cone_error *error) {
  const int64_t length = cutoff > 0 ? smooth_length(2 * (int64_t)rows) : 1;
  ramp->smoothing =
      cone_hal_allocate_zeros(&ramp->allocator, (size_t)length * sizeof(double), error);
  if (!ramp->smoothing) {
    return CONE_OUT_OF_MEMORY;
  }
  ramp->smoothing[0] = 1;
  if (cutoff == 0) {
    return CONE_OK;
  }
  CONE_TRY(apply_window(ramp->smoothing, length, hann, cutoff, &ramp->allocator, error));
  /* A single row keeps one neighbour, which it never meets, so that its own tap still applies. */
  int32_t radius = (int32_t)cone_max(rows - 1, 1);
  double tail = 2 * fabs(ramp->smoothing[radius]);
  while (radius > 1 && tail < SMOOTHING_TAIL) {
    tail += 2 * fabs(ramp->smoothing[--radius]);
  }
  ramp->smoothing_radius = radius;
  return CONE_OK;
}

cone_status cone_ramp_open(cone_ramp *ramp, int32_t columns, int32_t rows,
                           const cone_fdk_settings *settings, cone_error *error) {
  *ramp = (cone_ramp){.allocator = settings->allocator};
  const double extension = floor(settings->padding * columns);
  ramp->continues = settings->padding_object.attenuation > 0 && extension > 0;
  /* RTK's padding wraps round its transform. That of an object gets room enough not to. */
  const int64_t length = smooth_length(2 * (columns + (ramp->continues ? (int64_t)extension : 0)));
  ramp->length = length;
  CONE_TRY(make_taps(ramp, length, settings, error));
  CONE_TRY(make_taper(ramp, extension, (length - columns) / 2, error));
  return make_smoothing(ramp, rows, settings->axial_hann, error);
}

void cone_ramp_close(cone_ramp *ramp) {
  cone_hal_release(&ramp->allocator, ramp->taps);
  cone_hal_release(&ramp->allocator, ramp->taper);
  cone_hal_release(&ramp->allocator, ramp->smoothing);
  *ramp = (cone_ramp){0};
}
