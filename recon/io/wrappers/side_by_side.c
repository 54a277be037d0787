#include "recon/io/wrappers/side_by_side.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/wrappers/wrapper.h"

typedef struct layout {
  int64_t width, overlap, positions;
} layout;

static double joined_pixel(const layout *sides, const float *row, int64_t column) {
  const int64_t step = sides->width - sides->overlap;
  const int64_t position = cone_min(column / step, sides->positions - 1);
  const int64_t within = column - position * step;
  const float *pixel = row + position * sides->width + within;
  if (position == 0 || within >= sides->overlap) {
    return *pixel;
  }
  const double share = ((double)within + 0.5) / (double)sides->overlap;
  return share * *pixel + (1 - share) * pixel[-sides->overlap];
}

static cone_status read_joined(void *user, const cone_region *region, void *pixels,
                               cone_error *error) {
  const cone_io_wrapper *self = user;
  cone_region band = *region;
  band.first[0] = 0;
  band.size[0] = self->inner.detector.size[0];
  float *rows = NULL;
  const cone_status status = cone_io_wrapper_read_box(self, &band, &rows, error);
  const double rounding = self->inner.source.type == CONE_UINT16 ? 0.5 : 0;
  for (int64_t row = 0; status == CONE_OK && row < region->size[1]; ++row) {
    for (int64_t k = 0; k < region->size[0]; ++k) {
      const double value =
          joined_pixel(self->state, rows + row * band.size[0], region->first[0] + k);
      cone_io_wrapper_store(self, pixels, row * region->size[0] + k, value + rounding);
    }
  }
  cone_hal_release(&self->inner.allocator, rows);
  return status;
}

cone_status cone_io_stack_join_sides(cone_io_stack *stack, int64_t width, int64_t overlap,
                                     cone_error *error) {
  const layout sides = {width, overlap, stack->detector.size[0] / width};
  const int64_t memory = cone_io_box_memory(stack, 1);
  CONE_TRY(cone_io_stack_wrap(stack, &sides, sizeof sides, read_joined, error));
  stack->detector.size[0] -= (sides.positions - 1) * overlap;
  stack->read_memory = memory;
  return CONE_OK;
}
