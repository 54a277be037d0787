/* Views from sinograms: images that each hold one line of the detector in all views. */
#ifndef RECON_IO_WRAPPERS_SINOGRAMS_H
#define RECON_IO_WRAPPERS_SINOGRAMS_H

#include "recon/io/readers/stack.h"

/* Replaces a stack of sinograms by that of their views. Row k of each is from view k, and each is a
 * row of the detector. With `on_their_side`, both are columns. After a failure it is unchanged. */
cone_status cone_io_stack_from_sinograms(cone_io_stack *stack, int on_their_side,
                                         cone_error *error);

#endif
