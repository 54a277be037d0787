#include "recon/io/wrappers/invert.h"

#include "hal/base.h"
#include "recon/io/wrappers/wrapper.h"

static cone_status read_inverted(void *user, const cone_region *region, void *pixels,
                                 cone_error *error) {
  const cone_io_wrapper *self = user;
  const cone_source *source = &self->inner.source;
  CONE_TRY(source->read(source->user, region, pixels, error));
  for (int64_t index = 0; index < region->size[0] * region->size[1]; ++index) {
    const double stored = source->type == CONE_UINT16 ? (double)((uint16_t *)pixels)[index]
                                                      : ((float *)pixels)[index];
    cone_io_wrapper_store(self, pixels, index, *(const double *)self->state - stored);
  }
  return CONE_OK;
}

cone_status cone_io_stack_invert(cone_io_stack *stack, cone_error *error) {
  CONE_TRY(cone_io_stack_wrap(stack, &stack->white_level, sizeof stack->white_level, read_inverted,
                              error));
  stack->white_level = 0;
  return CONE_OK;
}
