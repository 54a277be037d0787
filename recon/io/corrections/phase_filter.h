/* Paganin's filter by FFTs in float32, for a band of a view's rows. */
#ifndef RECON_IO_CORRECTIONS_PHASE_FILTER_H
#define RECON_IO_CORRECTIONS_PHASE_FILTER_H

#include "hal/work.h"
#include "recon/reference/paganin.h"

/* `transmission` has the rows `held`, which are all that the view has within the filter's reach of
 * `rows`. Those become filtered, and the rest stay as they are. */
cone_status cone_filter_phase(const cone_paganin *filter, float *transmission, hal_range held,
                              hal_range rows, const cone_allocator *allocator, cone_error *error);

/* What that allocates for a whole view. */
int64_t cone_phase_filter_bytes(const cone_paganin *filter);

#endif
