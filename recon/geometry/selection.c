/* A geometry of some of another's views. */
#include <stddef.h>

#include "hal/base.h"
#include "recon/geometry/geometry.h"

cone_status cone_geometry_select(const cone_geometry *geometry, const int64_t *views, int64_t count,
                                 cone_geometry **selection, cone_error *error) {
  CONE_TRY(cone_geometry_begin(geometry ? views : NULL, count, selection, error));
  cone_status status = CONE_OK;
  for (int64_t k = 0; geometry && status == CONE_OK && k < count; ++k) {
    if ((status = cone_geometry_check_view(geometry, views[k], error)) == CONE_OK) {
      (*selection)->views[k] = geometry->views[views[k]];
      (*selection)->beam = geometry->beam;
      (*selection)->has_parameters = geometry->has_parameters;
      (*selection)->radius = geometry->radius;
    }
  }
  return cone_geometry_end(status, selection, error);
}
