#include "recon/checks/digest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"

/* Readings are sampled in runs, so that a large view costs no more than a small one. */
enum { RUN_LENGTH = 256, MOST_RUNS = 64 };

/* Rounding to whole counts bends a smooth signal by up to this much. */
#define ROUNDING_BEND 2

/* 64-bit FNV-1a, a reading at a time */
#define HASH_START UINT64_C(0xcbf29ce484222325)
#define HASH_PRIME UINT64_C(0x100000001b3)

/* A box is never empty. Of a tall one, this many rows are enough. */
static float box_mean(const float *pixels, int64_t columns, int64_t left, int64_t right,
                      int64_t top, int64_t bottom) {
  enum { MOST_ROWS = 16 };

  right = cone_max(right, left + 1);
  bottom = cone_max(bottom, top + 1);
  double sum = 0;
  int64_t rows = 0;
  for (int64_t row = top; row < bottom; row += cone_divide_up(bottom - top, MOST_ROWS), ++rows) {
    for (int64_t column = left; column < right; ++column) {
      sum += pixels[row * columns + column];
    }
  }
  return (float)(sum / (double)(rows * (right - left)));
}

void cone_digest_line_integrals(const float *pixels, int64_t columns, int64_t rows,
                                cone_digest *digest) {
  digest->mean = 0;
  digest->least = INFINITY;
  digest->peak = -INFINITY;
  for (int piece = 0; piece < CONE_DIGEST_PIECES; ++piece) {
    float sum = 0;
    for (int strip = 0; strip < CONE_DIGEST_STRIPS; ++strip) {
      const float mean =
          box_mean(pixels, columns, piece * columns / CONE_DIGEST_PIECES,
                   (piece + 1) * columns / CONE_DIGEST_PIECES, strip * rows / CONE_DIGEST_STRIPS,
                   (strip + 1) * rows / CONE_DIGEST_STRIPS);
      digest->least = fminf(digest->least, mean);
      digest->peak = fmaxf(digest->peak, mean);
      sum += mean;
    }
    digest->profile[piece] = sum / CONE_DIGEST_STRIPS;
    digest->mean += digest->profile[piece] / CONE_DIGEST_PIECES;
  }
}

void cone_measure_margins(const float *pixels, int64_t columns, int64_t rows,
                          cone_margins *margins) {
  static const int starts[CONE_MARGIN_BANDS + 1] = {0, 1, 2, 6, 11, 16}; /* in 64ths of a row */
  for (int band = 0; band < CONE_MARGIN_BANDS; ++band) {
    const int64_t outer = cone_min(cone_max(starts[band] * columns / 64, band), columns - 1);
    const int64_t inner = cone_max(starts[band + 1] * columns / 64, outer + 1);
    for (int strip = 0; strip < CONE_DIGEST_STRIPS; ++strip) {
      const int64_t top = strip * rows / CONE_DIGEST_STRIPS;
      const int64_t bottom = (strip + 1) * rows / CONE_DIGEST_STRIPS;
      margins->at[0][strip][band] = box_mean(pixels, columns, outer, inner, top, bottom);
      margins->at[1][strip][band] =
          box_mean(pixels, columns, columns - inner, columns - outer, top, bottom);
    }
  }
}

/* Copies run `run` of `runs`, and returns its length. */
static int64_t load_run(const void *readings, cone_pixel_type type, int64_t count, int64_t run,
                        int64_t runs, float values[RUN_LENGTH]) {
  const int64_t first = run * count / runs;
  const int64_t length = cone_min((run + 1) * count / runs - first, RUN_LENGTH);
  for (int64_t k = 0; k < length; ++k) {
    values[k] = type == CONE_UINT16 ? (float)((const uint16_t *)readings)[first + k]
                                    : ((const float *)readings)[first + k];
  }
  return length;
}

/* Noise turns the sign of the second difference at most pixels, and a smooth signal at few. */
static void measure_texture(const void *readings, cone_pixel_type type, int64_t count, int64_t runs,
                            cone_digest *digest) {
  const float top = digest->highest;
  const float least_bend = type == CONE_UINT16 || top > UINT8_MAX ? ROUNDING_BEND : 1e-5F * top;
  int64_t sampled = 0, clipped = 0, below = 0, turns = 0;
  for (int64_t run = 0; run < runs; ++run) {
    float x[RUN_LENGTH];
    const int64_t length = load_run(readings, type, count, run, runs, x);
    for (int64_t k = 3; k < length; ++k, ++sampled) {
      const int at_top = (x[k] == top) + (x[k - 1] == top) + (x[k - 2] == top) + (x[k - 3] == top);
      const float bend = x[k] - 2 * x[k - 1] + x[k - 2], last = x[k - 1] - 2 * x[k - 2] + x[k - 3];
      clipped += at_top == 4;
      below += at_top == 0;
      /* Without branches, which noise would make unpredictable. */
      turns += (at_top == 0) & (bend * last < 0) & (fabsf(bend) > least_bend) &
               (fabsf(last) > least_bend);
    }
  }
  digest->clipped_share = (float)clipped / (float)cone_max(sampled, 1);
  digest->noisiness = (float)turns / (float)cone_max(below, 1);
}

void cone_digest_readings(const void *readings, cone_pixel_type type, int64_t count,
                          cone_digest *digest) {
  const int64_t runs = cone_min(cone_divide_up(count, RUN_LENGTH), MOST_RUNS);
  int64_t sampled = 0, voids = 0;
  digest->hash = HASH_START;
  digest->lowest = INFINITY;
  digest->highest = -INFINITY;
  for (int64_t run = 0; run < runs; ++run) {
    float values[RUN_LENGTH];
    const int64_t length = load_run(readings, type, count, run, runs, values);
    for (int64_t k = 0; k < length; ++k, ++sampled) {
      uint32_t bits;
      memcpy(&bits, &values[k], sizeof bits);
      digest->hash = (digest->hash ^ bits) * HASH_PRIME;
      voids += values[k] == 0 || !isfinite(values[k]);
      if (isfinite(values[k])) {
        digest->lowest = values[k] < digest->lowest ? values[k] : digest->lowest;
        digest->highest = values[k] > digest->highest ? values[k] : digest->highest;
      }
    }
  }
  digest->void_share = (float)voids / (float)sampled;
  measure_texture(readings, type, count, runs, digest);
}

static int compare_floats(const void *left, const void *right) {
  const float a = *(const float *)left, b = *(const float *)right;
  return (a > b) - (a < b);
}

double cone_quantile(float *values, int64_t count, double share) {
  qsort(values, (size_t)count, sizeof *values, compare_floats);
  return values[(int64_t)(share * (double)(count - 1) + 0.5)];
}
