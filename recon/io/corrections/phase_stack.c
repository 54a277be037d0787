#include "recon/io/corrections/phase_stack.h"

#include <stdlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/corrections/phase_filter.h"
#include "recon/io/files/files.h"

/* A wild pixel would spread over the whole view, so none is taken as brighter than e^5 beams. */
#define LEAST_LINE_INTEGRAL (-5.0F)
/* Below this, a filtered transmission is rounding. */
#define LEAST_TRANSMISSION 1e-6F

typedef struct phase_stack {
  cone_io_stack inner;
  cone_corrector corrector;
  cone_paganin filter;
  int by_reference;
} phase_stack;

cone_status cone_read_transmission(const cone_io_stack *stack, const cone_corrector *corrector,
                                   int64_t view, hal_range rows, float *transmission,
                                   cone_error *error) {
  const int64_t columns = corrector->hal.columns;
  const int64_t read = cone_corrector_widen(corrector, rows, corrector->halo).count;
  void *readings = cone_hal_allocate(&stack->allocator, read * columns * sizeof(float), error);
  if (!readings) {
    return CONE_OUT_OF_MEMORY;
  }
  const cone_status status =
      cone_corrector_read(corrector, &stack->source, view, rows, readings, transmission, error);
  cone_hal_release(&stack->allocator, readings);
  for (int64_t k = 0; status == CONE_OK && k < rows.count * columns; ++k) {
    transmission[k] =
        expf(transmission[k] > LEAST_LINE_INTEGRAL ? -transmission[k] : -LEAST_LINE_INTEGRAL);
  }
  return status;
}

static void store(const phase_stack *self, const float *transmission, hal_range held,
                  const cone_region *region, float *pixels) {
  const int64_t columns = self->filter.size[0];
  const int turned = self->corrector.turned;
  const int64_t steps[2] = {turned ? columns : 1, turned ? 1 : columns};
  for (int64_t j = region->first[1]; j < region->first[1] + region->size[1]; ++j) {
    for (int64_t i = region->first[0]; i < region->first[0] + region->size[0]; ++i) {
      const float value = transmission[i * steps[0] + j * steps[1] - held.first * columns];
      *pixels++ = -logf(value > LEAST_TRANSMISSION ? value : LEAST_TRANSMISSION);
    }
  }
}

static cone_status read_filtered(void *user, const cone_region *region, void *pixels,
                                 cone_error *error) {
  const phase_stack *self = user;
  const cone_paganin *filter = &self->filter;
  const cone_allocator *allocator = &self->inner.allocator;
  const int along = !self->corrector.turned;
  const hal_range rows = {(int32_t)region->first[along], (int32_t)region->size[along]};
  const int64_t reach = self->by_reference ? filter->size[1] : cone_paganin_reach(filter, 1);
  const hal_range held = cone_corrector_widen(&self->corrector, rows, (int32_t)reach);
  float *band = cone_hal_allocate(allocator, held.count * filter->size[0] * sizeof *band, error);
  if (!band) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status =
      cone_read_transmission(&self->inner, &self->corrector, region->first[2], held, band, error);
  if (status == CONE_OK) {
    status = self->by_reference ? cone_reference_paganin(filter, band, allocator, error)
                                : cone_filter_phase(filter, band, held, rows, allocator, error);
  }
  if (status == CONE_OK) {
    store(self, band, held, region, pixels);
  }
  cone_hal_release(allocator, band);
  return status;
}

static void close_filtered(void *user) {
  phase_stack *self = user;
  cone_corrector_close(&self->corrector);
  cone_io_stack_close(&self->inner);
  free(self);
}

cone_status cone_io_stack_filter_phase(cone_io_stack *stack, cone_corrector *corrector,
                                       const cone_paganin *filter, int by_reference,
                                       cone_error *error) {
  phase_stack *self = malloc(sizeof *self);
  if (!self) {
    return cone_io_out_of_memory(error);
  }
  *self = (phase_stack){*stack, *corrector, *filter, by_reference};
  *corrector = (cone_corrector){0};
  stack->source.user = self;
  stack->source.read = read_filtered;
  stack->source.type = CONE_FLOAT32;
  stack->close = close_filtered;
  /* The readings are freed before the filter allocates. */
  const int64_t view_bytes = filter->size[0] * filter->size[1] * (int64_t)sizeof(float);
  stack->read_memory =
      view_bytes + cone_max(stack->read_memory + view_bytes, cone_phase_filter_bytes(filter));
  /* A thin band costs as much as its reach, so slabs should be few. */
  stack->whole_views = 1;
  return CONE_OK;
}
