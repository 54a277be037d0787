#include "recon/io/wrappers/joined_stack.h"

#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"

typedef struct joined {
  cone_io_stack *parts;
  int64_t count;
} joined;

static void close_joined(void *user) {
  joined *all = user;
  for (int64_t k = 0; k < all->count; ++k) {
    cone_io_stack_close(&all->parts[k]);
  }
  free(all->parts);
  free(all);
}

static cone_status read_joined(void *user, const cone_region *region, void *pixels,
                               cone_error *error) {
  const cone_io_stack *part = ((const joined *)user)->parts;
  cone_region within = *region;
  for (; within.first[2] >= part->view_count; ++part) {
    within.first[2] -= part->view_count;
  }
  return part->source.read(part->source.user, &within, pixels, error);
}

static cone_status take(joined *all, cone_io_stack *part, cone_error *error) {
  if ((all->count & (all->count - 1)) == 0) {
    cone_io_stack *grown = realloc(all->parts, cone_max(2 * all->count, 1) * sizeof *grown);
    if (!grown) {
      return cone_io_out_of_memory(error);
    }
    all->parts = grown;
  }
  all->parts[all->count++] = *part;
  return CONE_OK;
}

static cone_status start_joining(cone_io_stack *stack, cone_error *error) {
  joined *all = calloc(1, sizeof *all);
  if (!all || take(all, stack, error) != CONE_OK) {
    free(all);
    return cone_io_out_of_memory(error);
  }
  stack->source.user = all;
  stack->source.read = read_joined;
  stack->close = close_joined;
  return CONE_OK;
}

cone_status cone_io_stack_append(cone_io_stack *stack, cone_io_stack *part, cone_error *error) {
  if (!stack->close) {
    *stack = *part;
    *part = (cone_io_stack){0};
    return CONE_OK;
  }
  const int64_t *size = part->detector.size, *wanted = stack->detector.size;
  if (size[0] != wanted[0] || size[1] != wanted[1] || part->source.type != stack->source.type) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "it has %lld x %lld pixels of %s, unlike the %lld x %lld of %s before it",
                          (long long)size[0], (long long)size[1],
                          cone_io_type_name(part->stored_type), (long long)wanted[0],
                          (long long)wanted[1], cone_io_type_name(stack->stored_type));
  }
  if (stack->view_count + part->view_count > CONE_MAX_VIEWS) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "there are over %d frames", CONE_MAX_VIEWS);
  }
  if (stack->close != close_joined) {
    CONE_TRY(start_joining(stack, error));
  }
  CONE_TRY(take(stack->source.user, part, error));
  stack->view_count += part->view_count;
  stack->whole_views |= part->whole_views;
  stack->read_memory = cone_max(stack->read_memory, part->read_memory);
  *part = (cone_io_stack){0};
  return CONE_OK;
}
