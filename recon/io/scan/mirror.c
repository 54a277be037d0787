/* `mirror` for a geometry in RTK's parameters. A folder's vectors are reflected as they are made.
 */
#include <stdlib.h>

#include "hal/base.h"
#include "recon/geometry/orbits/cylinder.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/scan.h"

/* In the mirror x = 0, turns about y and z change sign, and so does all that lies along u. */
static void reflect_view(cone_view_parameters *view, cone_collimation *jaws) {
  view->gantry_angle = -view->gantry_angle;
  view->in_plane_angle = -view->in_plane_angle;
  view->source_offset[0] = -view->source_offset[0];
  view->projection_offset[0] = -view->projection_offset[0];
  *jaws = (cone_collimation){jaws->u_upper, jaws->u_lower, jaws->v_lower, jaws->v_upper};
}

cone_status cone_scan_mirror(cone_scan *scan, cone_error *error) {
  cone_io_scan *data = &scan->data;
  if (!scan->options->mirror.given || data->is_mirrored) {
    return CONE_OK;
  }
  const int64_t count = cone_geometry_view_count(data->geometry);
  const double radius = cone_geometry_detector_radius(data->geometry);
  cone_view_parameters *views = calloc(count, sizeof *views);
  cone_collimation *jaws = calloc(count, sizeof *jaws);
  cone_status status = views && jaws ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t view = 0; status == CONE_OK && view < count; ++view) {
    status = cone_geometry_get_parameters(data->geometry, view, &views[view], &jaws[view], error);
    reflect_view(&views[view], &jaws[view]);
  }
  if (status == CONE_OK) {
    cone_geometry_destroy(data->geometry);
    status = cone_geometry_from_parameters(views, jaws, count, &data->geometry, error);
  }
  if (status == CONE_OK) {
    status = cone_geometry_set_radius(data->geometry, radius, error);
  }
  free(views);
  free(jaws);
  cone_detector *detector = &data->stack.detector;
  detector->origin[0] = -detector->origin[0];
  detector->direction[0] = 0 - detector->direction[0];
  detector->direction[1] = 0 - detector->direction[1];
  data->is_mirrored = 1;
  return status;
}
