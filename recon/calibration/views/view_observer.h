/* Lets other checks see the views that the check of a geometry reads. */
#ifndef RECON_CALIBRATION_VIEWS_VIEW_OBSERVER_H
#define RECON_CALIBRATION_VIEWS_VIEW_OBSERVER_H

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

struct cone_view_batch;

/* `take` is given every view of the scan, in the order of their indices and on one thread. */
typedef struct cone_batch_observer {
  void *user;
  void (*take)(void *user, const struct cone_view_batch *batch);
} cone_batch_observer;

/* `see` is called once for each view that is read, on several threads at once and in no order. It
 * returns nonzero for a view that is damaged, which the tests of the geometry then leave out. */
typedef struct cone_view_observer {
  void *user;
  int (*see)(void *user, const cone_seen_view *view);
  cone_batch_observer of_all; /* if it has a function, every view is read */
} cone_view_observer;

#endif
