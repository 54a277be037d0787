/* The weight of each pixel for its ray's direction, in double. Pixels are those of the levelled
 * view. */
#ifndef RECON_GEOMETRY_WEIGHTS_H
#define RECON_GEOMETRY_WEIGHTS_H

#include "recon/geometry/acquisition.h"

CONE_BEGIN_DECLARATIONS

/* The gap and cosine weights and the ramp's 1 / pitch. The fields are those of hal_view. */
typedef struct cone_cosine_weight {
  double scale, slope;
  double across[3], along[3];
} cone_cosine_weight;

cone_cosine_weight cone_cosine_weight_of(const cone_acquisition *acquisition,
                                         const cone_aligned_view *view);

CONE_END_DECLARATIONS

#endif
