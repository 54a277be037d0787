/* Paganin's filter in double, by direct sums. It defines the result of `paganin`. */
#ifndef RECON_REFERENCE_PAGANIN_H
#define RECON_REFERENCE_PAGANIN_H

#include <math.h>
#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/status.h"

/* The spectrum of a view's transmission is divided by 1 + (2 pi l f)^2, with the edge pixels
 * repeated beyond the view. */
typedef struct cone_paganin {
  int64_t size[2];   /* columns, rows */
  double lengths[2]; /* l in columns, and in rows */
} cone_paganin;

/* The pixels to each side beyond which the filter's kernel is down to rounding. It falls as exp(-d
 * / l), and has a weak tail in 1 / d^2 from the kink of its spectrum at the Nyquist frequency. */
static inline int64_t cone_paganin_reach(const cone_paganin *filter, int axis) {
  return filter->size[axis] > 1 ? (int64_t)fmax(ceil(14 * filter->lengths[axis]), 96) : 0;
}

/* Filters a whole packed view in place. */
cone_status cone_reference_paganin(const cone_paganin *filter, float *transmission,
                                   const cone_allocator *allocator, cone_error *error);

#endif
