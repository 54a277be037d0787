/* A wrapper (see wrapper.h) that keeps each view in memory once it has been read whole. */
#ifndef RECON_IO_WRAPPERS_VIEW_CACHE_H
#define RECON_IO_WRAPPERS_VIEW_CACHE_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* The bytes that it holds once all views are in. */
int64_t cone_io_view_cache_bytes(const cone_io_stack *stack);

cone_status cone_io_stack_cache(cone_io_stack *stack, cone_error *error);

CONE_END_DECLARATIONS

#endif
