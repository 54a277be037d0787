/* Images that hold several overlapping positions of a detector, one beside the other. */
#ifndef RECON_IO_WRAPPERS_SIDE_BY_SIDE_H
#define RECON_IO_WRAPPERS_SIDE_BY_SIDE_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* Each position is `width` columns wide, and its last `overlap` columns show what the first of the
 * next do. They are cross-faded. The overlap is at most half the width. See wrapper.h. */
cone_status cone_io_stack_join_sides(cone_io_stack *stack, int64_t width, int64_t overlap,
                                     cone_error *error);

CONE_END_DECLARATIONS

#endif
