/* The inner loops of the comparison of opposite rays. They take a block of distances in a group of
 * sinograms, which fill the lanes of a vector: all sinograms pair their rays alike. */
#ifndef RECON_CALIBRATION_RAY_SUMS_H
#define RECON_CALIBRATION_RAY_SUMS_H

#include "recon/calibration/opposite_rays.h"

enum {
  CONE_RAY_LANES = 4,
  CONE_RAY_BLOCK = 16, /* distances; the details of 720 views of them take 1.5 MB */
  CONE_RAY_REACH = 3   /* of the filter that gives the detail */
};

/* The opposite ray lies `fraction` of the way from `view` to the next; view -1 means none. */
typedef struct cone_opposite {
  int32_t view;
  float fraction;
} cone_opposite;

/* For one view: (x w, y w, w) on the level, as a sum of terms, and the (x, y) that a tilt leaves in
 * place. The terms are for the lowest sinogram, for one more, and for the parts of a cone_ray_foot.
 */
typedef struct cone_sampler {
  float centre[3], upwards[3], sideways[3], inwards[3];
  float pivot[2];
} cone_sampler;

/* Where a ray passes nearest the axis, in pitches: across the central ray, and towards the source.
 */
typedef struct cone_ray_foot {
  float sideways, inwards;
} cone_ray_foot;

/* The memory that cone_ray_sums_add needs for a level of this many views. */
int64_t cone_ray_sums_bytes(int64_t view_count);

/* Adds to the cells of `count` distances from `first` on, in the CONE_RAY_LANES sinograms from
 * `sinogram` on. The sums do not depend on how the distances are cut into blocks. */
void cone_ray_sums_add(const cone_opposite_rays *rays, int64_t sinogram, int64_t first,
                       int64_t count, void *scratch);

#endif
