/* The level of the open beam in each view, for a source that flickers. */
#ifndef RECON_IO_FLATS_OPEN_BEAMS_H
#define RECON_IO_FLATS_OPEN_BEAMS_H

#include "conebeam/corrections.h"
#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* Reads every view, and sets levels[view] as cone_corrections.open_beams wants it. `corrections`
 * may be NULL. `threads` and `memory` may be 0, for all processors and no bound. */
cone_status cone_io_estimate_open_beams(const cone_io_stack *stack,
                                        const cone_corrections *corrections, int32_t threads,
                                        int64_t memory, double *levels, cone_error *error);

CONE_END_DECLARATIONS

#endif
