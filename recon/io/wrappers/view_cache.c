#include "recon/io/wrappers/view_cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/files.h"

typedef struct view_cache {
  cone_io_stack inner;
  _Atomic(char *) views[];
} view_cache;

static int64_t view_bytes(const cone_io_stack *stack) {
  return stack->detector.size[0] * stack->detector.size[1] * cone_pixel_size(stack->source.type);
}

int64_t cone_io_view_cache_bytes(const cone_io_stack *stack) {
  return stack->view_count * view_bytes(stack);
}

/* Sets *view to the cached view, or to NULL if it is cheaper to read the region alone. */
static cone_status fetch(view_cache *cache, const cone_region *region, char **view,
                         cone_error *error) {
  const cone_io_stack *stack = &cache->inner;
  const int64_t *size = stack->detector.size, index = region->first[2];
  const int is_whole = region->size[0] == size[0] && region->size[1] == size[1];
  if ((*view = cache->views[index]) || !(is_whole || stack->whole_views)) {
    return CONE_OK;
  }
  char *fresh = cone_hal_allocate(&stack->allocator, view_bytes(stack), NULL);
  const cone_region whole = {{0, 0, index}, {size[0], size[1], 1}};
  const cone_status status =
      fresh ? stack->source.read(stack->source.user, &whole, fresh, error) : CONE_OK;
  /* Another thread may have read the same view meanwhile. */
  if (status == CONE_OK && atomic_compare_exchange_strong(&cache->views[index], view, fresh)) {
    *view = fresh;
  } else {
    cone_hal_release(&stack->allocator, fresh);
  }
  return status;
}

static cone_status read_cached(void *user, const cone_region *region, void *pixels,
                               cone_error *error) {
  view_cache *cache = user;
  const cone_io_stack *stack = &cache->inner;
  char *view;
  CONE_TRY(fetch(cache, region, &view, error));
  if (!view) {
    return stack->source.read(stack->source.user, region, pixels, error);
  }
  const int64_t pixel = cone_pixel_size(stack->source.type), length = region->size[0] * pixel;
  for (int64_t row = 0; row < region->size[1]; ++row) {
    memcpy((char *)pixels + row * length,
           view + ((region->first[1] + row) * stack->detector.size[0] + region->first[0]) * pixel,
           length);
  }
  return CONE_OK;
}

static void close_cache(void *user) {
  view_cache *cache = user;
  for (int64_t index = 0; index < cache->inner.view_count; ++index) {
    cone_hal_release(&cache->inner.allocator, cache->views[index]);
  }
  cone_io_stack_close(&cache->inner);
  free(cache);
}

cone_status cone_io_stack_cache(cone_io_stack *stack, cone_error *error) {
  view_cache *cache = calloc(1, sizeof *cache + stack->view_count * sizeof *cache->views);
  if (!cache) {
    return cone_io_out_of_memory(error);
  }
  cache->inner = *stack;
  stack->source.user = cache;
  stack->source.read = read_cached;
  stack->close = close_cache;
  return CONE_OK;
}
