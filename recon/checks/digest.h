/* A few numbers that stand for a view, or for a band of its rows. Rows run across the axis. */
#ifndef RECON_CHECKS_DIGEST_H
#define RECON_CHECKS_DIGEST_H

#include <stdint.h>

#include "conebeam/image.h"

enum { CONE_DIGEST_PIECES = 16, CONE_DIGEST_STRIPS = 8, CONE_MARGIN_BANDS = 5 };

typedef struct cone_digest {
  int is_taken;

  /* Of the line integrals */
  float mean;
  float profile[CONE_DIGEST_PIECES]; /* means of equal pieces, side by side across the axis */
  float least, peak;                 /* among those pieces, each cut into strips along the axis */

  /* Of the readings */
  uint64_t hash;
  float lowest, highest; /* of the finite ones; lowest > highest if there are none */
  float void_share;      /* that is 0 or not finite */
  float clipped_share;   /* that lies inside runs of the highest */
  float noisiness;       /* of the rest: about 0.7 for noise, and near 0 for a smooth signal */
} cone_digest;

/* Mean line integrals in the outer quarter at both ends of the rows: [end][strip][band]. The bands
 * run inwards, and the first two are narrow. */
typedef struct cone_margins {
  float at[2][CONE_DIGEST_STRIPS][CONE_MARGIN_BANDS];
} cone_margins;

/* Pixels with fewer rows than there are strips, or fewer columns than pieces, use some twice. */
void cone_digest_line_integrals(const float *pixels, int64_t columns, int64_t rows,
                                cone_digest *digest);
void cone_measure_margins(const float *pixels, int64_t columns, int64_t rows,
                          cone_margins *margins);

/* `type` is float32 or uint16. */
void cone_digest_readings(const void *readings, cone_pixel_type type, int64_t count,
                          cone_digest *digest);

static inline int cone_is_uniform(const cone_digest *digest) {
  return !(digest->lowest < digest->highest);
}

/* Sorts the values, of which there must be one at least. */
double cone_quantile(float *values, int64_t count, double share);

#endif
