/* Finds the mix of three volumes in which each material is as flat as it can be. */
#ifndef RECON_IO_CORRECTIONS_TRIALS_FLATNESS_H
#define RECON_IO_CORRECTIONS_TRIALS_FLATNESS_H

#include <stdint.h>

enum { CONE_FLATNESS_TERMS = 3 };

/* The volumes of x, x^2 and x^3, for line integrals x up to 1. They have one size, and their slices
 * are measured each by itself. */
typedef struct cone_flatness_volumes {
  float *terms[CONE_FLATNESS_TERMS]; /* they are smoothed in place */
  float *work;                       /* one more volume */
  int64_t size[3];
} cone_flatness_volumes;

typedef struct cone_flatness {
  int is_measured; /* zero if the object has too little that is free of edges */
  /* The weights keep the mean of the first volume in the object. The last is 0 unless it helps. */
  double weights[CONE_FLATNESS_TERMS];
  /* How far the first volume and the mix stray from flat, as a root mean square share. */
  double before, after;
} cone_flatness;

cone_flatness cone_flatten(const cone_flatness_volumes *volumes);

#endif
