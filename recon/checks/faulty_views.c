/* Which views are faulty. The tests go from the surest to the least sure, and each compares a view
 * with those that passed the tests before it: no reading at all, no beam, no contrast, a jump in
 * the total attenuation, and a repeat. The thresholds were set on tests/sweep and the measured
 * scans.
 */
#include <math.h>

#include "hal/base.h"
#include "recon/base/vector.h"
#include "recon/checks/content.h"

#define OPAQUE 2.0         /* a line integral above the usual peak that leaves no signal */
#define LEAST_CHANGE 0.01  /* smaller differences of line integrals are ignored */
#define SURE_CHANGE 0.1    /* no rotation changes a view's mean by this in one step */
#define LOST_CONTRAST 0.25 /* of the usual */
#define MASS_SHARE 0.2     /* by which the total attenuation may depart from the usual */
#define MASS_DEVIATIONS 9  /* and in median deviations */
#define VOID_SHARE 0.02    /* more than usual of a view that is 0 shows an unwritten part */
#define LARGE_VOID 0.2     /* and this much does so by itself */
#define LEAST_TURN 1e-6    /* radians; less is a second exposure at one angle */
#define WIDEST_TURN 0.2    /* beyond this, views are too unlike for their steps to be compared */
#define STALLED_STEP 0.4   /* of the steps at both ends of a stall */
#define DITHERED_BEND 0.5  /* of a step of the detector, by which the next differs from it */
#define LEAST_DITHER 1e-6  /* mm; above rounding */

static double contrast(const cone_digest *view) {
  return view->peak - view->least;
}

int cone_view_is_useless(const cone_digest *view, const cone_digest *typical) {
  return contrast(view) < LOST_CONTRAST * contrast(typical) ||
         view->mean > typical->peak + SURE_CHANGE ||
         (view->peak > 2 * typical->peak + SURE_CHANGE && view->mean > 1.5 * typical->mean);
}

static void mark(const cone_content *content, int64_t place, int fault) {
  if (cone_is_sound_at(content, place)) {
    content->faults[content->views[place]] = (uint8_t)fault;
  }
}

/* Zeros are no readings, but they are fair line integrals. */
static void find_empty_views(const cone_content *content) {
  CONE_QUANTILE_OF_VIEWS(voids, content, 0.1, cone_digest_at(content, place)->void_share);
  for (int64_t place = 0; place < content->count; ++place) {
    const cone_digest *view = cone_digest_at(content, place);
    if (view->lowest > view->highest ||
        (content->corrections->logarithm && view->void_share == 1)) {
      mark(content, place, CONE_VIEW_UNWRITTEN | CONE_VIEW_IS_VOID);
    } else if (content->corrections->logarithm && view->void_share > voids + LARGE_VOID &&
               view->least < OPAQUE) {
      mark(content, place, CONE_VIEW_UNWRITTEN);
    }
  }
}

/* A long thin object can fill the view end on, but does not do so from one view to the next. */
static int is_cut_off(const cone_content *content, int64_t first, int64_t end, double least_step) {
  const int64_t before = first - 1, last = end - 1;
  const double rise =
      before >= 0 ? cone_digest_at(content, first)->mean - cone_digest_at(content, before)->mean
                  : 0;
  const double fall = end < content->count
                          ? cone_digest_at(content, end)->mean - cone_digest_at(content, last)->mean
                          : 0;
  return fmax(fabs(rise), fabs(fall)) > least_step;
}

static void find_dark_views(const cone_content *content) {
  /* Most views may be dark, as when the source failed early. */
  CONE_QUANTILE_OF_VIEWS(peak, content, 0.1, cone_digest_at(content, place)->peak);
  for (int64_t first = 0, end; first < content->count; first = end + 1) {
    for (end = first;
         end < content->count && cone_digest_at(content, end)->least > peak + OPAQUE;) {
      ++end;
    }
    for (int64_t place = first; place < end; ++place) {
      mark(content, place,
           CONE_VIEW_BLOCKED | (is_cut_off(content, first, end, OPAQUE) ? CONE_VIEW_IS_VOID : 0));
    }
  }
}

typedef struct usual {
  double mean, least, contrast, highest, void_share;
} usual;

static usual find_usual(const cone_content *content) {
  CONE_QUANTILE_OF_VIEWS(spread, content, 0.75, contrast(cone_digest_at(content, place)));
  CONE_QUANTILE_OF_VIEWS(mean, content, 0.5, cone_digest_at(content, place)->mean);
  CONE_QUANTILE_OF_VIEWS(least, content, 0.5, cone_digest_at(content, place)->least);
  CONE_QUANTILE_OF_VIEWS(highest, content, 0.5, cone_digest_at(content, place)->highest);
  CONE_QUANTILE_OF_VIEWS(voids, content, 0.5, cone_digest_at(content, place)->void_share);
  return (usual){mean, least, spread, highest, voids};
}

/* Why a view absorbs more than usual, or less. */
static int name_fault(const cone_content *content, const usual *norm, int64_t place,
                      int is_darker) {
  const cone_digest *view = cone_digest_at(content, place);
  const int are_readings = content->corrections->logarithm != 0;
  if (view->void_share > norm->void_share + VOID_SHARE && is_darker == are_readings) {
    return CONE_VIEW_UNWRITTEN;
  }
  if (is_darker) {
    return CONE_VIEW_BLOCKED;
  }
  const int is_clipped = are_readings && view->clipped_share > VOID_SHARE &&
                         view->highest > norm->highest && view->least < norm->least - LEAST_CHANGE;
  return is_clipped ? CONE_VIEW_SATURATED : CONE_VIEW_BLANK;
}

/* In a half-fan scan a small object may leave the view, but gradually. */
static void find_flat_views(const cone_content *content, const usual *norm) {
  if (norm->contrast < LEAST_CHANGE) {
    return;
  }
  const double least_step = content->near_end < 0 ? 0 : 0.7 * fabs(norm->mean - norm->least);
  for (int64_t first = 0, end; first < content->count; first = end + 1) {
    for (end = first; end < content->count &&
                      contrast(cone_digest_at(content, end)) < LOST_CONTRAST * norm->contrast;) {
      ++end;
    }
    /* A thin plate loses its contrast face on, but keeps its mass. */
    const double step = fmax(least_step, MASS_SHARE * fabs(norm->mean - norm->least));
    const int is_abrupt = end > first && is_cut_off(content, first, end, step);
    for (int64_t place = first; is_abrupt && place < end; ++place) {
      const double level = cone_digest_at(content, place)->mean;
      mark(content, place, name_fault(content, norm, place, level > norm->mean));
    }
  }
}

static double excess_mass(const cone_content *content, const usual *norm, int64_t place) {
  return cone_digest_at(content, place)->mean - norm->mean - content->shifts[place];
}

/* The total attenuation of an object inside the detector is nearly the same from every side. Of any
 * other it changes, but smoothly. */
static void find_jumps(const cone_content *content, const usual *norm) {
  CONE_QUANTILE_OF_VIEWS(deviation, content, 0.5, fabs(excess_mass(content, norm, place)));
  const double limit = fmax(fmax(LEAST_CHANGE, MASS_DEVIATIONS * deviation),
                            MASS_SHARE * fabs(norm->mean - norm->least));
  for (int64_t first = 0, end; first < content->count; first = end + 1) {
    double most = 0;
    for (end = first; end < content->count && fabs(excess_mass(content, norm, end)) > limit;
         ++end) {
      most = fmax(most, fabs(excess_mass(content, norm, end)));
    }
    const int is_abrupt =
        end > first &&
        (most > OPAQUE / 2 || is_cut_off(content, first, end, fmin(most / 2, SURE_CHANGE)));
    for (int64_t place = first; is_abrupt && place < end; ++place) {
      mark(content, place, name_fault(content, norm, place, excess_mass(content, norm, place) > 0));
    }
  }
}

double cone_turn_at(const cone_content *content, int64_t place) {
  const cone_detector pixel = cone_detector_centred(1, 1, 1, 1);
  cone_view_vectors before = {0}, after = {0};
  cone_geometry_get_vectors(content->geometry, content->views[place - 1], &pixel, &before, NULL);
  cone_geometry_get_vectors(content->geometry, content->views[place], &pixel, &after, NULL);
  return cone_length(cone_minus(cone_unit(cone_vector_load(after.source)),
                                cone_unit(cone_vector_load(before.source))));
}

static int are_copies(const cone_content *content, int64_t one, int64_t other) {
  if (one < 0 || other >= content->count) {
    return 0;
  }
  const cone_digest *a = cone_digest_at(content, one), *b = cone_digest_at(content, other);
  return a->hash == b->hash && !cone_is_uniform(a);
}

/* Without noise, a round object gives one view throughout, and a symmetric one gives equal views on
 * both sides of its plane. */
static void find_copies(const cone_content *content) {
  int64_t copies = 0;
  for (int64_t place = 1; place < content->count; ++place) {
    copies += are_copies(content, place - 1, place);
  }
  for (int64_t place = 1; place < content->count && 4 * copies < 3 * content->count; ++place) {
    const int is_mirror =
        are_copies(content, place - 2, place + 1) && !are_copies(content, place, place + 1);
    if (are_copies(content, place - 1, place) && !is_mirror &&
        cone_turn_at(content, place) > LEAST_TURN) {
      mark(content, place, CONE_VIEW_REPEATED);
    }
  }
}

/* From the view before, but for a change of the whole view's level. */
static double step_size(const cone_content *content, int64_t place) {
  const cone_digest *before = cone_digest_at(content, place - 1),
                    *view = cone_digest_at(content, place);
  double sum = 0;
  for (int piece = 0; piece < CONE_DIGEST_PIECES; ++piece) {
    const double change = view->profile[piece] - before->profile[piece] - view->mean + before->mean;
    sum += change * change;
  }
  return sqrt(sum);
}

/* Whether the image of the origin jumps at this view, as on a stage that is dithered against rings.
 * Smooth motion changes its step by a small part of itself. */
static int is_dithered(const cone_content *content, int64_t place) {
  double m[3][12], step = 0, bend = 0;
  for (int k = 0; k < 3; ++k) {
    cone_geometry_get_matrix(content->geometry, content->views[place - k], NULL, m[k], NULL);
  }
  for (int entry = 3; entry < 8; entry += 4) {
    const double now = m[0][entry] / m[0][11], before = m[1][entry] / m[1][11];
    step += fabs(now - before);
    bend += fabs(now - 2 * before + m[2][entry] / m[2][11]);
  }
  return bend > DITHERED_BEND * step + LEAST_DITHER;
}

/* A stage that stands still gives views that differ by noise alone. The steps then drop at once,
 * whereas they shrink gradually about a plane of symmetry. */
static void find_stalls(const cone_content *content) {
  enum { LEAST_STEPS = 3 };

  for (int64_t first = 3; first < content->count; ++first) {
    if (!cone_is_sound_at(content, first - 1) || !cone_is_sound_at(content, first - 2) ||
        !cone_is_sound_at(content, first - 3) || is_dithered(content, first - 1) ||
        is_dithered(content, first)) {
      continue;
    }
    const double before = fmin(step_size(content, first - 1), step_size(content, first - 2));
    double most = 0;
    int64_t end = first;
    for (; end < content->count && step_size(content, end) < STALLED_STEP * before &&
           cone_turn_at(content, end) > 0.8 * cone_turn_at(content, first - 1) + LEAST_TURN &&
           cone_turn_at(content, end) < WIDEST_TURN;
         ++end) {
      most = fmax(most, step_size(content, end));
    }
    const int restarts = end == content->count || most < STALLED_STEP * step_size(content, end);
    for (int64_t place = first; restarts && end - first >= LEAST_STEPS && place < end; ++place) {
      mark(content, place, CONE_VIEW_REPEATED);
    }
  }
}

void cone_find_faulty_views(const cone_content *content) {
  find_empty_views(content);
  find_dark_views(content);
  usual norm = find_usual(content);
  find_flat_views(content, &norm);
  norm = find_usual(content);
  cone_find_shifts(content);
  find_jumps(content, &norm);
  find_copies(content);
  if (!(content->mended & CONE_MENDS_DRIFT)) { /* whose steps may be small by chance */
    find_stalls(content);
  }
  cone_find_shifts(content);
}
