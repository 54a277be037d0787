/* The weights that come before the ramp, in double. Columns and rows are the acquisition's. */
#ifndef RECON_GEOMETRY_WEIGHTS_H
#define RECON_GEOMETRY_WEIGHTS_H

#include "recon/geometry/acquisition.h"

CONE_BEGIN_DECLARATIONS

/* The angle at the source between the rotation axis and a column, positive towards +x. */
double cone_fan_angle(const cone_acquisition *acquisition, const cone_aligned_view *view,
                      int32_t column);

/* Nonzero unless cone_redundancy_weight is 1 everywhere. */
int cone_has_redundancy(const cone_acquisition *acquisition);

/* Parker's weight or the half-fan weight: those of a ray and its opposite add up to 2. */
double cone_redundancy_weight(const cone_acquisition *acquisition, const cone_aligned_view *view,
                              int32_t column);

/* The gap and cosine weights and the ramp's 1 / pitch. The fields are those of hal_view. */
typedef struct cone_cosine_weight {
  double scale, slope;
  double across[3], along[3];
} cone_cosine_weight;

cone_cosine_weight cone_cosine_weight_of(const cone_acquisition *acquisition,
                                         const cone_aligned_view *view);

CONE_END_DECLARATIONS

#endif
