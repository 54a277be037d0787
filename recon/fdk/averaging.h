/* The low-pass that gives a large voxel the mean over its box.
 *
 * The target is a volume of voxels as small as the pixels, averaged down. Seen from one view, that
 * mean is a convolution on the detector. Its part along the rows joins the ramp's taps and its part
 * down the columns joins the axial smoothing, so neither costs a back end any new work.
 */
#ifndef RECON_FDK_AVERAGING_H
#define RECON_FDK_AVERAGING_H

#include "recon/fdk/ramp.h"
#include "recon/geometry/acquisition.h"

/* Widens the ramp's filters for the voxels of `grid`, and tells the logger by how much. */
cone_status cone_average_voxels(cone_ramp *ramp, const cone_acquisition *acquisition,
                                const cone_grid *grid, const cone_logger *logger,
                                cone_error *error);

#endif
