/* Lets other checks see the views that the check of a geometry reads. */
#ifndef RECON_CALIBRATION_VIEW_OBSERVER_H
#define RECON_CALIBRATION_VIEW_OBSERVER_H

#include <stdint.h>

/* A whole view, while the pass holds it. */
typedef struct cone_seen_view {
  int64_t index;               /* in the geometry */
  const void *readings;        /* packed, as the source gave them and of its type */
  const float *line_integrals; /* `rows` of `columns`; a row runs across the rotation axis */
  int64_t columns, rows;
  int turned;     /* nonzero if the line integrals are transposed against the readings */
  int32_t worker; /* below CONE_VIEW_PASS_THREADS; no two calls at one time have the same */
} cone_seen_view;

/* `see` is called once for each view that is read, on several threads at once and in no order. It
 * returns nonzero for a view that is damaged, which the tests of the geometry then leave out. */
typedef struct cone_view_observer {
  void *user;
  int (*see)(void *user, const cone_seen_view *view);
} cone_view_observer;

#endif
