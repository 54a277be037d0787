/* The length of Paganin's filter, from the fringes at the object's outline. */
#ifndef RECON_IO_CORRECTIONS_FRINGES_H
#define RECON_IO_CORRECTIONS_FRINGES_H

#include "recon/base/corrector.h"
#include "recon/io/readers/stack.h"

/* Sets *length in the corrector's columns, or to 0 if the outline has no fringes. `row_pitch` is
 * the height of a row, in columns. Fails if the views show no outline with air beside it. */
cone_status cone_measure_fringes(const cone_io_stack *stack, const cone_corrector *corrector,
                                 double row_pitch, double *length, cone_error *error);

#endif
