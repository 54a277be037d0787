/* Stacks whose views follow one another. */
#ifndef RECON_IO_WRAPPERS_JOINED_STACK_H
#define RECON_IO_WRAPPERS_JOINED_STACK_H

#include "recon/io/readers/stack.h"

/* Moves the views of `part` to the end of `stack`, which may be zeroed. It lists only the first
 * part's files. Close both afterwards, after a failure too. */
cone_status cone_io_stack_append(cone_io_stack *stack, cone_io_stack *part, cone_error *error);

#endif
