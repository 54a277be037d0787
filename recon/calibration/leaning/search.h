/* The axis and the direction of a laminographic scan, which has no opposite rays.
 *
 * The mean of a full turn's views shows the object smeared round the axis, so it is its own mirror
 * image about the plane of the source and the axis. That gives the offset and the tilt. The
 * features of a flat object circle about the axis in the views, and their sense is the direction.
 */
#ifndef RECON_CALIBRATION_LEANING_SEARCH_H
#define RECON_CALIBRATION_LEANING_SEARCH_H

#include "recon/calibration/axis_search.h"
#include "recon/calibration/views/view_sequence.h"

/* Takes the place of cone_axis_search_run. It finds nothing unless the scan is a full turn whose
 * views differ only by their angle. */
cone_status cone_leaning_search_run(const cone_axis_search *search,
                                    const cone_view_sequence *sequence, cone_axis_fit *fit,
                                    cone_error *error);

#endif
