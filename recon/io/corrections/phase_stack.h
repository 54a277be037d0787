/* A stack whose views have been through Paganin's filter. */
#ifndef RECON_IO_CORRECTIONS_PHASE_STACK_H
#define RECON_IO_CORRECTIONS_PHASE_STACK_H

#include "recon/base/corrector.h"
#include "recon/io/readers/stack.h"
#include "recon/reference/paganin.h"

/* Reads these rows of a view as exp(-line integral). They are the corrector's rows. */
cone_status cone_read_transmission(const cone_io_stack *stack, const cone_corrector *corrector,
                                   int64_t view, hal_range rows, float *transmission,
                                   cone_error *error);

/* Replaces *stack by one that owns it and the corrector, and gives filtered line integrals. The
 * filter is in the corrector's columns and rows. After a failure both are as they were. */
cone_status cone_io_stack_filter_phase(cone_io_stack *stack, cone_corrector *corrector,
                                       const cone_paganin *filter, int by_reference,
                                       cone_error *error);

#endif
