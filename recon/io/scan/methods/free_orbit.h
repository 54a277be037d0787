/* Views on an orbit that FDK does not take. The projector and the solvers take any, but the field
 * of view, the search for the axis and the checks all suppose a rotation axis. */
#ifndef RECON_IO_SCAN_METHODS_FREE_ORBIT_H
#define RECON_IO_SCAN_METHODS_FREE_ORBIT_H

#include "recon/io/scan/scan.h"

/* Whether the scan has such an orbit, and a method that takes it. */
int cone_scan_has_free_orbit(const cone_scan *scan);

/* Takes the place of the checks, and says so. Fails if a setting asks for what needs an axis. */
cone_scan_step cone_scan_leave_unchecked;

/* The default grid: the box, along the world's axes, about what each detector sees where the
 * central rays come nearest to each other. A voxel is as large as a pixel is there. A failure
 * leaves *grid alone. */
cone_status cone_scan_cover_rays(const cone_scan *scan, cone_grid *grid, cone_error *error);

#endif
