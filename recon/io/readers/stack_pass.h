/* The one way to read some views of a stack and measure their readings. It needs no geometry.
 * recon/calibration/views/view_pass.h is its counterpart for line integrals. */
#ifndef RECON_IO_READERS_STACK_PASS_H
#define RECON_IO_READERS_STACK_PASS_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* `index` counts the views of the pass, and `pixels` is the whole of that view, to be changed at
 * will. A failure ends the pass. */
typedef cone_status cone_io_view_measure(void *user, int64_t index, int64_t view, float *pixels,
                                         cone_error *error);

typedef struct cone_io_stack_pass {
  cone_io_view_measure *measure;
  void *user;
  int64_t count;
  const int64_t *views; /* or NULL for `count` views that are spread evenly from the first on */
  int is_consecutive;   /* nonzero: `count` views in a row from `first` instead */
  int64_t first;
  int32_t threads; /* up to 1: in order, on the calling thread */
  int64_t memory;  /* bytes that bound the number of threads; 0 for no bound */
} cone_io_stack_pass;

cone_status cone_io_run_pass(const cone_io_stack *stack, const cone_io_stack_pass *pass,
                             cone_error *error);

CONE_END_DECLARATIONS

#endif
