/* Whether a full turn ends with a view that repeats its first. */
#ifndef RECON_IO_SCANNERS_REPEATED_VIEW_H
#define RECON_IO_SCANNERS_REPEATED_VIEW_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* Whether the object stands in the last view where it stood in the first, and not a step before.
 * If a step changes the views too little to show in their noise, only an exact copy counts. */
cone_status cone_io_last_view_repeats_first(const cone_io_stack *stack, int *repeats,
                                            cone_error *error);

CONE_END_DECLARATIONS

#endif
