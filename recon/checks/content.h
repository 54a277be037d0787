/* What the checks of the views' content work on, and those checks. */
#ifndef RECON_CHECKS_CONTENT_H
#define RECON_CHECKS_CONTENT_H

#include "conebeam/check.h"
#include "recon/calibration/detector_pose.h"
#include "recon/checks/digest.h"

/* Added to a cone_view_fault: the view holds nothing of the object, beyond any doubt. */
#define CONE_VIEW_IS_VOID 0x80

/* The faults that will be corrected, and so need no notice. */
enum { CONE_MENDS_HARDENING = 1, CONE_MENDS_DRIFT = 2 };

/* The digests of some of a scan's views, in their order. */
typedef struct cone_content {
  int64_t count;
  const int64_t *views;        /* the index of each in the geometry */
  const cone_digest *digests;  /* by that index */
  const cone_margins *margins; /* in the order of `views`; NULL if the digests are of bands */
  uint8_t *faults;             /* by that index; a check only changes those that are sound */
  float *shifts, *work;        /* `count` numbers each */
  float *angles;               /* as many, for consistency.c */

  const cone_geometry *geometry;
  cone_detector_pose setup; /* of that geometry */
  const cone_fdk_settings *settings;
  const cone_corrections *corrections;
  int near_end; /* in a half-fan scan, the end of the rows that the object may pass; otherwise -1 */
  int leans;    /* nonzero in laminography, whose objects are plates that may fill the views */
  int mended;   /* a sum of CONE_MENDS_ */
} cone_content;

/* faulty_views.c: sets the faults of single views. */
void cone_find_faulty_views(const cone_content *content);

/* missing_views.c: warns if single views seem to be missing here and there. */
void cone_check_steps(const cone_content *content, const cone_logger *logger);

/* faulty_views.c: how far the geometry turns from the view before, in radians if that is little. */
double cone_turn_at(const cone_content *content, int64_t place);

/* Whether a view is so unlike a typical one that it would mislead the check of the geometry. */
int cone_view_is_useless(const cone_digest *view, const cone_digest *typical);

/* margins.c: sets the shifts, by which each view's line integrals all lie above the usual ones. */
void cone_find_shifts(const cone_content *content);

/* jitter.c: names a source that flickers from view to view, which needs no air. It is a warning if
 * the line integrals vary by more than `harmful`. */
void cone_check_jitter(const cone_content *content, double harmful, const cone_logger *logger);

/* margins.c: warns of a wrong or unsteady open beam, of saturation and of truncation. */
void cone_check_margins(const cone_content *content, const cone_logger *logger);

/* consistency.c: gives notice of cupping and of drift. It needs the margins and the shifts. */
void cone_check_consistency(const cone_content *content, const cone_logger *logger);

static inline const cone_digest *cone_digest_at(const cone_content *content, int64_t place) {
  return &content->digests[content->views[place]];
}

static inline int cone_is_sound_at(const cone_content *content, int64_t place) {
  return content->faults[content->views[place]] == CONE_VIEW_SOUND;
}

/* Declares `name` as a quantile, over the sound views, of an expression in `place`; 0 for none. */
#define CONE_QUANTILE_OF_VIEWS(name, content, share, value)                                        \
  int64_t name##_count = 0;                                                                        \
  for (int64_t place = 0; place < (content)->count; ++place) {                                     \
    if (cone_is_sound_at(content, place)) {                                                        \
      (content)->work[name##_count++] = (float)(value);                                            \
    }                                                                                              \
  }                                                                                                \
  const double(name) = name##_count ? cone_quantile((content)->work, name##_count, share) : 0

#endif
