#include "recon/io/wrappers/scatter.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "hal/os/memory.h"
#include "recon/io/files/files.h"
#include "recon/io/wrappers/wrapper.h"

typedef struct removal {
  cone_io_scatter scatter;
  _Atomic double levels[]; /* of scatter in each view; NaN until the view has been read whole */
} removal;

/* level = ratio * (sum of the pixels that are not air) / count, but at most min(pixel) - least */
static double scatter_level(const cone_io_scatter *scatter, const float *view, int64_t count) {
  double sum = 0, lowest = INFINITY;
  for (int64_t index = 0; index < count; ++index) {
    if (isfinite(view[index])) {
      sum += view[index] <= scatter->air_threshold ? view[index] : 0;
      lowest = view[index] < lowest ? view[index] : lowest;
    }
  }
  return fmin(sum / (double)count * scatter->ratio, lowest - scatter->least);
}

static cone_status read_descattered(void *user, const cone_region *region, void *pixels,
                                    cone_error *error) {
  const cone_io_wrapper *self = user;
  const cone_io_stack *inner = &self->inner;
  const int64_t *size = inner->detector.size;
  removal *state = self->state;
  double level = atomic_load(&state->levels[region->first[2]]);
  const cone_region whole = {{0, 0, region->first[2]}, {size[0], size[1], 1}};
  const cone_region *box = isnan(level) ? &whole : region;
  float *floats = NULL;
  const cone_status status = cone_io_wrapper_read_box(self, box, &floats, error);
  if (status == CONE_OK && box == &whole) {
    level = scatter_level(&state->scatter, floats, size[0] * size[1]);
    atomic_store(&state->levels[region->first[2]], level);
  }
  for (int64_t row = 0; status == CONE_OK && row < region->size[1]; ++row) {
    const float *from = floats + (region->first[1] - box->first[1] + row) * box->size[0] +
                        (region->first[0] - box->first[0]);
    for (int64_t column = 0; column < region->size[0]; ++column) {
      cone_io_wrapper_store(self, pixels, row * region->size[0] + column, from[column] - level);
    }
  }
  cone_hal_release(&self->inner.allocator, floats);
  return status;
}

cone_status cone_io_stack_remove_scatter(cone_io_stack *stack, const cone_io_scatter *scatter,
                                         cone_error *error) {
  const size_t size = sizeof(removal) + stack->view_count * sizeof(_Atomic double);
  removal *state = malloc(size);
  if (!state) {
    return cone_io_out_of_memory(error);
  }
  state->scatter = *scatter;
  for (int64_t view = 0; view < stack->view_count; ++view) {
    atomic_init(&state->levels[view], NAN);
  }
  const cone_status status = cone_io_stack_wrap(stack, state, size, read_descattered, error);
  free(state);
  stack->read_memory += status == CONE_OK ? cone_io_box_memory(stack, 1) : 0;
  return status;
}
