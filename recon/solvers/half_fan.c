/* The weights that fade a shifted detector's rays out towards its narrow edge. A solver would reach
 * the same volume without them, but after few passes that edge would still show as a ring. */
#include "recon/geometry/orbits/cylinder.h"
#include "recon/geometry/redundancy.h"
#include "recon/solvers/solver.h"

int64_t cone_stored_columns(const cone_solver *solver) {
  return solver->detector.size[solver->acquisition.turned];
}

/* How far, and on which side, a stored column's ray passes the centre of the overlap. */
static double distance_of(const cone_acquisition *acquisition, const cone_geometry *geometry,
                          int64_t view, int64_t column) {
  const int turned = acquisition->turned;
  const double middle = (double)(acquisition->detector.size[!turned] - 1) / 2;
  const cone_cylinder surface = cone_cylinder_of(geometry, view);
  const cone_vector pixel =
      cone_cylinder_pixel(&surface, &acquisition->detector, turned ? middle : (double)column,
                          turned ? (double)column : middle);
  const cone_vector source = acquisition->views[view].source;
  const cone_vector ray = cone_minus(cone_orbit_point(&acquisition->frame, pixel), source);
  const cone_disc *overlap = &acquisition->overlap;
  return ((source.x - overlap->x) * ray.z - (source.z - overlap->z) * ray.x) / hypot(ray.x, ray.z);
}

/* FDK weights a cylinder or a helix on a virtual detector, whose columns are not the stored ones.
 */
static void weight_stored_rays(const cone_acquisition *acquisition, const cone_geometry *geometry,
                               int64_t view, int64_t columns, float *weights) {
  const double side = distance_of(acquisition, geometry, view, 0) +
                      distance_of(acquisition, geometry, view, columns - 1);
  const double per_mm = copysign(1 / acquisition->overlap.radius, side);
  for (int64_t k = 0; k < columns; ++k) {
    weights[k] = (float)cone_ray_weight(acquisition, 0, 0,
                                        per_mm * distance_of(acquisition, geometry, view, k));
  }
}

void cone_fill_half_fan(cone_solver *solver, const cone_geometry *geometry) {
  cone_acquisition *acquisition = &solver->acquisition;
  /* A solver needs no weights to make up for views that are missing. */
  acquisition->fills_holes = acquisition->short_scan = 0;
  const int64_t columns = cone_stored_columns(solver);
  for (int64_t view = 0; view < solver->view_count; ++view) {
    float *weights = solver->half_fan + view * columns;
    if (acquisition->is_resampled) {
      weight_stored_rays(acquisition, geometry, view, columns, weights);
      continue;
    }
    for (int32_t k = 0; k < columns; ++k) {
      weights[k] = (float)cone_redundancy_weight(acquisition, &acquisition->views[view], k);
    }
  }
}
