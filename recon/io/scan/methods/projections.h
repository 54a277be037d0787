/* A scan under `method` project. Its grid is that of the projections that the job makes: columns,
 * rows and views. It may have a geometry and no views at all. */
#ifndef RECON_IO_SCAN_METHODS_PROJECTIONS_H
#define RECON_IO_SCAN_METHODS_PROJECTIONS_H

#include "recon/io/scan/scan.h"

/* Gives a scan whose geometry is open a stack of as many views, none of which can be read. */
void cone_scan_open_no_views(cone_scan *scan);

/* Whether it has such a stack. */
int cone_scan_has_no_views(const cone_scan *scan);

/* The scan's detector and views as a grid. With no views, the settings describe the detector. */
cone_status cone_scan_projection_grid(cone_scan *scan, cone_grid *grid, cone_error *error);

/* The geometry of the views that `slices` leaves. */
cone_status cone_scan_projected_geometry(const cone_scan *scan, cone_geometry **geometry,
                                         cone_error *error);

/* Whether the job makes projections that the file of `geometry` alone does not describe. */
int cone_scan_needs_geometry_file(const cone_scan *scan);

/* Writes RTK's XML for them, in the scan's own world, and tells how to read them back. */
cone_status cone_scan_write_projected_geometry(const cone_scan *scan, const char *path,
                                               cone_error *error);

#endif
