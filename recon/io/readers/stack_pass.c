#include "recon/io/readers/stack_pass.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/parallel.h"

typedef struct running_pass {
  const cone_io_stack *stack;
  const cone_io_stack_pass *pass;
  int64_t view_pixels;
  float *buffers; /* one view for each thread */
} running_pass;

static cone_status measure_view(void *user, int64_t index, int32_t worker, cone_error *error) {
  const running_pass *run = user;
  const cone_io_stack_pass *pass = run->pass;
  const int64_t view = pass->views            ? pass->views[index]
                       : pass->is_consecutive ? pass->first + index
                                              : index * run->stack->view_count / pass->count;
  float *pixels = run->buffers + worker * run->view_pixels;
  CONE_TRY(cone_io_stack_read_view(run->stack, view, pixels, error));
  return pass->measure(pass->user, index, view, pixels, error);
}

cone_status cone_io_run_pass(const cone_io_stack *stack, const cone_io_stack_pass *pass,
                             cone_error *error) {
  const int64_t pixels = stack->detector.size[0] * stack->detector.size[1];
  const int64_t each = pixels * (int64_t)(sizeof(float) + sizeof(uint16_t)) + stack->read_memory;
  const int64_t fitting = pass->memory > 0 ? pass->memory / each : pass->threads;
  const int64_t threads = cone_max(cone_min(cone_min(pass->threads, fitting), pass->count), 1);
  running_pass run = {stack, pass, pixels, NULL};
  if (!(run.buffers =
            cone_hal_allocate(&stack->allocator, threads * pixels * sizeof(float), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status =
      cone_io_for_each(pass->count, (int32_t)threads, measure_view, &run, error);
  cone_hal_release(&stack->allocator, run.buffers);
  return status;
}
