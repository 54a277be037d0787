/* What the wrappers of a stack share. Each reworks the readings as they are read: it replaces
 * *stack by one that owns the old stack and keeps its pixel type. After a failure the stack is as
 * it was. */
#ifndef RECON_IO_WRAPPERS_WRAPPER_H
#define RECON_IO_WRAPPERS_WRAPPER_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* The `user` of a wrapper's read function. */
typedef struct cone_io_wrapper {
  cone_io_stack inner;
  void *state; /* the wrapper's own, from malloc */
} cone_io_wrapper;

typedef cone_status cone_io_wrapper_read(void *wrapper, const cone_region *region, void *pixels,
                                         cone_error *error);

/* The wrapper's state is a copy of the `size` bytes at `state`. The new stack starts out described
 * as the one that it wraps. */
cone_status cone_io_stack_wrap(cone_io_stack *stack, const void *state, size_t size,
                               cone_io_wrapper_read *read, cone_error *error);

/* Reads a box of the inner stack. Sets *floats, which the caller releases with that stack's
 * allocator in any case. */
cone_status cone_io_wrapper_read_box(const cone_io_wrapper *wrapper, const cone_region *box,
                                     float **floats, cone_error *error);

/* What that needs for so many whole views. */
int64_t cone_io_box_memory(const cone_io_stack *stack, int64_t views);

/* uint16 drops the fraction. */
static inline void cone_io_wrapper_store(const cone_io_wrapper *wrapper, void *pixels,
                                         int64_t index, double value) {
  if (wrapper->inner.source.type == CONE_UINT16) {
    ((uint16_t *)pixels)[index] = value <= 0 ? 0 : value >= UINT16_MAX ? UINT16_MAX : (int)value;
  } else {
    ((float *)pixels)[index] = (float)value;
  }
}

CONE_END_DECLARATIONS

#endif
