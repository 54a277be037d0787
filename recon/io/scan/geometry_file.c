/* A scan's geometry as RTK's XML. */
#include <stdlib.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/base/vector.h"
#include "recon/geometry/orbits/cylinder.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/scan.h"

static void move_vector(double values[3], const cone_basis *axes, cone_vector origin) {
  cone_vector_store(cone_into(axes, cone_minus(cone_vector_load(values), origin)), values);
}

/* RTK's orbit is about y through the origin. The detector keeps its coordinates (u, v). */
static cone_status move_to_rtk_frame(const cone_geometry *geometry, const cone_orbit *orbit,
                                     cone_geometry **moved, cone_error *error) {
  const cone_vector axis = cone_vector_load(orbit->axis), ray = cone_vector_load(orbit->first_ray);
  const cone_vector centre = cone_vector_load(orbit->isocentre), zero = {0, 0, 0};
  const cone_basis axes = {cone_cross(axis, ray), axis, ray};
  const cone_beam beam = cone_geometry_beam(geometry);
  const int64_t count = cone_geometry_view_count(geometry);
  cone_detector unit = cone_detector_centred(1, 1, 1, 1);
  cone_view_vectors *views = calloc(count, sizeof *views);
  cone_status status = views ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t k = 0; status == CONE_OK && k < count; ++k) {
    status = cone_geometry_get_vectors(geometry, k, &unit, &views[k], error);
    move_vector(views[k].source, &axes, beam == CONE_BEAM_CONE ? centre : zero);
    move_vector(views[k].centre, &axes, centre);
    move_vector(views[k].column_step, &axes, zero);
    move_vector(views[k].row_step, &axes, zero);
  }
  if (status == CONE_OK) {
    status = cone_geometry_from_vectors(beam, views, count, 1, 1, moved, &unit, error);
  }
  if (status == CONE_OK) {
    status = cone_geometry_set_radius(*moved, cone_geometry_detector_radius(geometry), error);
  }
  free(views);
  return status;
}

cone_status cone_scan_write_geometry(cone_scan *scan, const char *path, cone_error *error) {
  CONE_TRY(cone_scan_check_output(scan, path, error));
  const cone_detector *detector = &scan->data.stack.detector;
  cone_orbit orbit;
  CONE_TRY(cone_geometry_get_orbit(scan->data.geometry, detector, &orbit, error));
  if (orbit.axis[1] == 1 && cone_length(cone_vector_load(orbit.isocentre)) == 0) {
    return cone_geometry_write_rtk_xml(path, scan->data.geometry, error);
  }
  cone_geometry *moved = NULL;
  CONE_TRY(move_to_rtk_frame(scan->data.geometry, &orbit, &moved, error));
  const cone_status status = cone_geometry_write_rtk_xml(path, moved, error);
  cone_geometry_destroy(moved);
  if (status == CONE_OK) {
    cone_log(&scan->host.logger, CONE_LOG_NOTICE,
             "%s: is for pixels with `newspacing` %.9g,%.9g `neworigin` %.9g,%.9g", path,
             detector->spacing[0], detector->spacing[1], detector->origin[0], detector->origin[1]);
  }
  return status;
}
