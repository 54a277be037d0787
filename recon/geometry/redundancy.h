/* The weights that make a ray and its opposite add up to 2, in double.
 *
 * They are given along the middle row of a levelled view. Any other pixel has the weight of the
 * point on that row whose ray is the same when seen along the axis.
 */
#ifndef RECON_GEOMETRY_REDUNDANCY_H
#define RECON_GEOMETRY_REDUNDANCY_H

#include "recon/geometry/acquisition.h"

CONE_BEGIN_DECLARATIONS

/* The angle at the source between the rotation axis and a column, positive towards +x. The opposite
 * ray has the negative of it, and starts from the source angle + pi - 2 * this. 0 if parallel. */
double cone_fan_angle(const cone_acquisition *acquisition, const cone_aligned_view *view,
                      double column);

/* Half the fan on the detector's narrow side, in the view where that is widest. */
double cone_half_fan_angle(const cone_acquisition *acquisition);

/* Nonzero unless cone_redundancy_weight is 1 everywhere. */
int cone_has_redundancy(const cone_acquisition *acquisition);

/* The weight of one ray. `place` is where it passes the overlap of a half-fan scan: -1 at the rim
 * on the narrow side, +1 at the other, and more beyond. */
double cone_ray_weight(const cone_acquisition *acquisition, double source_angle, double fan_angle,
                       double place);

/* The weight of a column of a view, which may stand for a wide range of angles. */
double cone_redundancy_weight(const cone_acquisition *acquisition, const cone_aligned_view *view,
                              int32_t column);

/* Pixel (i, j) has the weight of column (i - shear * d) / (1 - convergence * d), where d is j less
 * the middle row. Both are 0 if the columns are parallel to the axis. */
typedef struct cone_column_map {
  double shear, convergence;
} cone_column_map;

cone_column_map cone_column_map_of(const cone_acquisition *acquisition,
                                   const cone_aligned_view *view);

CONE_END_DECLARATIONS

#endif
