/* The volume that a scan gets when nobody asks for another. */
#ifndef RECON_IO_SCAN_FIELD_GRID_H
#define RECON_IO_SCAN_FIELD_GRID_H

#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* The box about the field of view, in cubic voxels that are as large as a pixel at the isocentre.
 * Its third index runs along the rotation axis, unless `along_world` asks for the world's axes. */
cone_status cone_io_field_grid(const cone_orbit *orbit, int along_world, cone_grid *grid,
                               cone_error *error);

CONE_END_DECLARATIONS

#endif
