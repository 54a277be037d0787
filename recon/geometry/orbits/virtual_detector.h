/* The flat detector onto which the views of a cylinder or a helix are resampled.
 *
 * A cylinder's lies in its tangent plane, and spans the same rays. A helix's stands upright on the
 * axis, square to the source, and its rows run along the helix, or level in a half-fan scan. Either
 * has the pitch that the stored detector has at its middle, or a slightly finer one.
 */
#ifndef RECON_GEOMETRY_ORBITS_VIRTUAL_DETECTOR_H
#define RECON_GEOMETRY_ORBITS_VIRTUAL_DETECTOR_H

#include "hal/resample.h"
#include "recon/geometry/acquisition.h"

CONE_BEGIN_DECLARATIONS

/* A step of cone_acquisition_open. It replaces the stored columns and rows by virtual ones, and
 * sets the window of a helix. */
cone_status cone_virtual_detector_choose(cone_acquisition *acquisition,
                                         const cone_geometry *geometry,
                                         const cone_fdk_settings *settings, cone_error *error);

/* In the world, in pixels. */
cone_pose cone_virtual_pose(const cone_acquisition *acquisition, const cone_geometry *geometry,
                            int64_t view);

/* From the pixels of `pose` to the stored ones, which are turned if the acquisition is. Of the
 * acquisition, it reads only that and the detector. */
hal_resampling_map cone_resampling_map(const cone_acquisition *acquisition,
                                       const cone_geometry *geometry, int64_t view,
                                       const cone_pose *pose);

CONE_END_DECLARATIONS

#endif
