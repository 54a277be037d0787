/* Single views that are missing from a series with no numbers to show it. The object then moves
 * twice as far in one step as in the steps on both sides, and the same way. A stage that jitters
 * makes as many steps too short. One such step may be noise, and does little harm. */
#include <inttypes.h>
#include <math.h>

#include "recon/base/log.h"
#include "recon/checks/content.h"

#define LEAST_COHERENCE 0.6 /* the cosine between the steps on both sides */
#define LEAST_DEPARTURE 0.7 /* of a step's length from theirs, as a share of it */
#define LEAST_SHARE 0.025   /* of the steps that must be long */
#define EVEN_TURN 0.1       /* by which the geometry's own steps may differ */

enum { LEAST_LONG_STEPS = 4 };

static double change(const cone_content *content, int64_t place, int piece) {
  const cone_digest *before = cone_digest_at(content, place - 1),
                    *view = cone_digest_at(content, place);
  return view->profile[piece] - before->profile[piece] - view->mean + before->mean;
}

/* The step to `place` over the mean of its neighbours, along them; 1 if that cannot be told. */
static double relative_step(const cone_content *content, int64_t place) {
  const double turn = cone_turn_at(content, place);
  for (int64_t k = place - 2; k <= place + 1; ++k) {
    if (!cone_is_sound_at(content, k) ||
        (k >= place - 1 && fabs(cone_turn_at(content, k) - turn) > EVEN_TURN * turn)) {
      return 1;
    }
  }
  double before = 0, after = 0, both = 0, along = 0;
  for (int piece = 0; piece < CONE_DIGEST_PIECES; ++piece) {
    const double a = change(content, place - 1, piece), b = change(content, place + 1, piece);
    before += a * a;
    after += b * b;
    both += a * b;
    along += change(content, place, piece) * (a + b);
  }
  return both > LEAST_COHERENCE * sqrt(before * after) ? 2 * along / (before + 2 * both + after)
                                                       : 1;
}

void cone_check_steps(const cone_content *content, const cone_logger *logger) {
  int64_t long_steps = 0, short_steps = 0;
  for (int64_t place = 2; place + 1 < content->count; ++place) {
    const double step = relative_step(content, place);
    long_steps += step > 1 + LEAST_DEPARTURE;
    short_steps += step < 1 - LEAST_DEPARTURE;
  }
  if (long_steps >= LEAST_LONG_STEPS && long_steps > 4 * short_steps &&
      (double)long_steps > LEAST_SHARE * (double)content->count) {
    cone_warn(logger, "view-order",
              "in %" PRId64
              " places the object turns twice as far from one view to the next as the "
              "geometry does, so views seem to be missing; list each view's angle in `angles`",
              long_steps);
  }
}
