#include "recon/io/wrappers/wrapper.h"

#include <stdlib.h>
#include <string.h>

#include "hal/os/memory.h"
#include "recon/io/files/files.h"

static void close_wrapper(void *user) {
  cone_io_wrapper *wrapper = user;
  cone_io_stack_close(&wrapper->inner);
  free(wrapper->state);
  free(wrapper);
}

cone_status cone_io_stack_wrap(cone_io_stack *stack, const void *state, size_t size,
                               cone_io_wrapper_read *read, cone_error *error) {
  cone_io_wrapper *wrapper = malloc(sizeof *wrapper);
  void *copy = malloc(size);
  if (!wrapper || !copy) {
    free(wrapper);
    free(copy);
    return cone_io_out_of_memory(error);
  }
  *wrapper = (cone_io_wrapper){*stack, memcpy(copy, state, size)};
  stack->source.user = wrapper;
  stack->source.read = read;
  stack->close = close_wrapper;
  return CONE_OK;
}

cone_status cone_io_wrapper_read_box(const cone_io_wrapper *wrapper, const cone_region *box,
                                     float **floats, cone_error *error) {
  const cone_io_stack *stack = &wrapper->inner;
  *floats = cone_hal_allocate(&stack->allocator,
                              box->size[0] * box->size[1] * box->size[2] * sizeof **floats, error);
  return *floats ? cone_io_stack_read_floats(stack, box, *floats, error) : CONE_OUT_OF_MEMORY;
}

int64_t cone_io_box_memory(const cone_io_stack *stack, int64_t views) {
  const int64_t *size = stack->detector.size;
  return size[0] * size[1] * (int64_t)(views * sizeof(float) + sizeof(uint16_t));
}
