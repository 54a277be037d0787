/* cone_estimate_rings in steps, so that another pass over the views can feed it. */
#ifndef RECON_CALIBRATION_RINGS_RING_ESTIMATE_H
#define RECON_CALIBRATION_RINGS_RING_ESTIMATE_H

#include "conebeam/rings.h"
#include "recon/calibration/views/view_observer.h"

typedef struct cone_ring_estimate cone_ring_estimate;

/* Checks the arguments, which are those of cone_estimate_rings, and allocates the sums. On failure
 * *opened must still be closed. */
cone_status cone_ring_estimate_open(const cone_geometry *geometry, const cone_detector *detector,
                                    const cone_source *source, const cone_ring_settings *settings,
                                    cone_ring_estimate **opened, cone_error *error);

/* For a pass whose corrections have no ring map and no polynomial. */
cone_batch_observer cone_ring_estimate_observer(cone_ring_estimate *sums);

/* Whether the observer has been shown every view. */
int cone_ring_estimate_is_fed(const cone_ring_estimate *sums);

/* Makes the map from the sums of all views. `geometry` has the same views as at opening, but its
 * axis may have been corrected. Of the settings it takes `erratic` and `progress`. */
cone_status cone_ring_estimate_map(cone_ring_estimate *sums, const cone_geometry *geometry,
                                   const cone_ring_settings *settings, float *rings,
                                   cone_error *error);

/* The bytes that it holds. */
int64_t cone_ring_estimate_bytes(const cone_ring_estimate *sums);

/* Accepts NULL. */
void cone_ring_estimate_close(cone_ring_estimate *sums);

#endif
