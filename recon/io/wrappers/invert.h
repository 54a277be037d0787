/* A wrapper (see wrapper.h) for files that store the brightest reading as 0. */
#ifndef RECON_IO_WRAPPERS_INVERT_H
#define RECON_IO_WRAPPERS_INVERT_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* Turns each reading x into stack->white_level - x. */
cone_status cone_io_stack_invert(cone_io_stack *stack, cone_error *error);

CONE_END_DECLARATIONS

#endif
