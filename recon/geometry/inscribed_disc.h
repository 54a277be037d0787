/* The largest disc inside a set of half-planes: a linear programme in three unknowns. */
#ifndef RECON_GEOMETRY_INSCRIBED_DISC_H
#define RECON_GEOMETRY_INSCRIBED_DISC_H

#include <stdint.h>

/* The points with normal_x * x + normal_z * z <= distance. The normal has unit length. */
typedef struct cone_half_plane {
  double normal_x, normal_z, distance;
} cone_half_plane;

typedef struct cone_disc {
  double x, z, radius;
} cone_disc;

/* The radius is negative if the half-planes share no point. Where they leave room for any disc, it
 * is of the order of `bound`. */
cone_disc cone_largest_disc(const cone_half_plane *planes, int64_t count, double bound);

#endif
