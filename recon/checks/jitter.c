/* A source that flickers moves all pieces of a view's profile alike from one view to the next. An
 * object that turns moves each in its own way, and smoothly. */
#include <math.h>

#include "recon/base/log.h"
#include "recon/checks/content.h"

#define LEAST_JITTER 0.015 /* the sources of the measured scans stay below this */
#define LEAST_AGREEMENT 5  /* the common change over the pieces' own */
/* The median of the second differences of white noise, in its deviations. */
#define MEDIAN_BEND 1.652

enum { LEAST_VIEWS = 24 };

/* The median over the pieces of the second difference from view to view, and their spread about it.
 */
static void measure_bend(const cone_content *content, int64_t place, double *common,
                         double *spread) {
  const int64_t middle = place < 1 ? 1 : place < content->count - 1 ? place : content->count - 2;
  float bends[CONE_DIGEST_PIECES];
  for (int piece = 0; piece < CONE_DIGEST_PIECES; ++piece) {
    bends[piece] = cone_digest_at(content, middle - 1)->profile[piece] -
                   2 * cone_digest_at(content, middle)->profile[piece] +
                   cone_digest_at(content, middle + 1)->profile[piece];
  }
  *common = fabs(cone_quantile(bends, CONE_DIGEST_PIECES, 0.5));
  *spread = (bends[3 * CONE_DIGEST_PIECES / 4] - bends[CONE_DIGEST_PIECES / 4]) / 2;
}

static double bend_part(const cone_content *content, int64_t place, int is_common) {
  double common, spread;
  measure_bend(content, place, &common, &spread);
  return is_common ? common : spread;
}

void cone_check_jitter(const cone_content *content, double harmful, const cone_logger *logger) {
  if (content->count < LEAST_VIEWS) {
    return;
  }
  CONE_QUANTILE_OF_VIEWS(common, content, 0.5, bend_part(content, place, 1));
  CONE_QUANTILE_OF_VIEWS(spread, content, 0.5, bend_part(content, place, 0));
  const double jitter = common / MEDIAN_BEND;
  if (jitter > LEAST_JITTER && common > LEAST_AGREEMENT * spread) {
    (jitter > harmful ? cone_warn : cone_notice)(
        logger, "unsteady-beam",
        "the source flickers by %.1f %% from view to view; `normalise` evens it out", 100 * jitter);
  }
}
