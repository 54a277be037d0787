/* The rigid motion between two small volumes of the same thing. */
#ifndef RECON_IO_SCAN_PARTS_BOX_MATCH_H
#define RECON_IO_SCAN_PARTS_BOX_MATCH_H

#include <stdint.h>

/* Two packed volumes of one size. NaN marks a voxel that was not measured. */
typedef struct cone_box_pair {
  int64_t size[3];
  double spacing[3]; /* the first two are equal */
  const float *fixed, *moving;
} cone_box_pair;

/* What lies at p from the centre of the fixed box lies at R(angle) p + shift from the centre of the
 * moving one. R turns about the third axis. Lengths are in the unit of the spacing. */
typedef struct cone_box_match {
  double shift[3], angle;
  double correlation; /* there; 0 if the boxes have too little in common */
} cone_box_match;

/* Searches up to 6 voxels and 5 degrees. A motion that does not clearly improve the match is 0, so
 * a cylinder is neither turned nor moved along itself. */
cone_box_match cone_match_boxes(const cone_box_pair *boxes);

#endif
