/* The dual simplex method. Three half-planes whose normals surround the origin have one largest
 * disc. The half-plane that cuts deepest into it takes the place of one of them, chosen so that the
 * normals still surround the origin, and the disc shrinks until nothing cuts it. */
#include "recon/geometry/inscribed_disc.h"

#include <stddef.h>

#include "recon/base/vector.h"

#define SINE_120 0.86602540378443865
#define RELATIVE_TOLERANCE 1e-15
#define LEAST_PIVOT 1e-11

enum { MOST_EXCHANGES = 500 };

/* A half-plane asks that this, times (x, z, radius), be at most its distance. */
static cone_vector row_of(const cone_half_plane *plane) {
  return cone_vector_of(plane->normal_x, plane->normal_z, 1);
}

static const cone_half_plane *deepest_cut(const cone_half_plane *planes, int64_t count,
                                          cone_vector disc, double tolerance) {
  const cone_half_plane *deepest = NULL;
  for (int64_t k = 0; k < count; ++k) {
    const double depth = cone_dot(row_of(&planes[k]), disc) - planes[k].distance;
    if (depth > tolerance) {
      tolerance = depth;
      deepest = &planes[k];
    }
  }
  return deepest;
}

static int place_for(const cone_basis *dual, const cone_half_plane *entering) {
  double weights[3];
  double shares[3];
  cone_vector_store(cone_into(dual, cone_vector_of(0, 0, 1)), weights);
  cone_vector_store(cone_into(dual, row_of(entering)), shares);
  /* The shares add up to 1, so one of them is positive. */
  int place = 0;
  double least = INFINITY;
  for (int k = 0; k < 3; ++k) {
    if (shares[k] > LEAST_PIVOT && weights[k] / shares[k] < least) {
      least = weights[k] / shares[k];
      place = k;
    }
  }
  return place;
}

cone_disc cone_largest_disc(const cone_half_plane *planes, int64_t count, double bound) {
  cone_half_plane active[3] = {{1, 0, bound}, {-0.5, SINE_120, bound}, {-0.5, -SINE_120, bound}};
  cone_vector disc = {0, 0, bound};
  for (int exchange = 0; exchange < MOST_EXCHANGES; ++exchange) {
    const cone_basis dual =
        cone_dual(&(cone_basis){row_of(&active[0]), row_of(&active[1]), row_of(&active[2])});
    disc = cone_out_of(&dual,
                       cone_vector_of(active[0].distance, active[1].distance, active[2].distance));
    const cone_half_plane *entering = deepest_cut(planes, count, disc, RELATIVE_TOLERANCE * bound);
    if (!entering) {
      break;
    }
    active[place_for(&dual, entering)] = *entering;
  }
  return (cone_disc){disc.x, disc.y, disc.z};
}
