#include "recon/io/readers/stack.h"

#include "hal/os/memory.h"

cone_detector cone_io_detector_of(const cone_grid *grid) {
  const double *direction = grid->direction;
  return (cone_detector){{grid->size[0], grid->size[1]},
                         {grid->spacing[0], grid->spacing[1]},
                         {grid->origin[0], grid->origin[1]},
                         {direction[0], direction[1], direction[3], direction[4]}};
}

const char *cone_io_type_name(cone_pixel_type type) {
  static const char *const names[] = {[CONE_FLOAT32] = "float32", [CONE_UINT16] = "uint16",
                                      [CONE_UINT8] = "uint8",     [CONE_INT16] = "int16",
                                      [CONE_UINT32] = "uint32",   [CONE_INT32] = "int32",
                                      [CONE_FLOAT64] = "float64"};
  return (size_t)type < sizeof names / sizeof names[0] ? names[type] : "unknown";
}

#define CONVERT(type)                                                                              \
  for (int64_t index = 0; index < count; ++index) {                                                \
    floats[index] = (float)((const type *)pixels)[index];                                          \
  }                                                                                                \
  break

void cone_io_to_floats(const void *pixels, cone_pixel_type type, int64_t count, float *floats) {
  switch (type) {
  case CONE_FLOAT32:
    CONVERT(float);
  case CONE_UINT16:
    CONVERT(uint16_t);
  case CONE_UINT8:
    CONVERT(uint8_t);
  case CONE_INT16:
    CONVERT(int16_t);
  case CONE_UINT32:
    CONVERT(uint32_t);
  case CONE_INT32:
    CONVERT(int32_t);
  case CONE_FLOAT64:
    CONVERT(double);
  }
}

cone_status cone_io_stack_read_floats(const cone_io_stack *stack, const cone_region *region,
                                      float *pixels, cone_error *error) {
  const cone_source *source = &stack->source;
  const int64_t count = region->size[0] * region->size[1];
  void *stored = NULL;
  if (source->type != CONE_FLOAT32 &&
      !(stored =
            cone_hal_allocate(&stack->allocator, count * cone_pixel_size(source->type), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = CONE_OK;
  for (int64_t view = 0; status == CONE_OK && view < region->size[2]; ++view) {
    cone_region rectangle = *region;
    rectangle.first[2] += view;
    rectangle.size[2] = 1;
    float *floats = pixels + view * count;
    status = source->read(source->user, &rectangle, stored ? stored : floats, error);
    if (status == CONE_OK && stored) {
      cone_io_to_floats(stored, source->type, count, floats);
    }
  }
  cone_hal_release(&stack->allocator, stored);
  return status;
}

cone_status cone_io_stack_read_view(const cone_io_stack *stack, int64_t view, float *pixels,
                                    cone_error *error) {
  const cone_region whole = {{0, 0, view}, {stack->detector.size[0], stack->detector.size[1], 1}};
  return cone_io_stack_read_floats(stack, &whole, pixels, error);
}
