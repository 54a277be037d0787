#include "hal/cache.h"

#include <inttypes.h>

#include "hal/os/memory.h"

cone_status cone_cache_create(int64_t limit, cone_cache **cache, cone_error *error) {
  if (!cache) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the cache is NULL");
  }
  *cache = NULL;
  if (limit < 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "a cache's limit must be 0 or more bytes, not %" PRId64, limit);
  }
  *cache = cone_hal_allocate_zeros(NULL, sizeof **cache, error);
  if (!*cache) {
    return CONE_OUT_OF_MEMORY;
  }
  (*cache)->limit = limit;
  return CONE_OK;
}

int32_t cone_cache_is_empty(const cone_cache *cache) {
  return !cache || !__atomic_load_n(&cache->idle, __ATOMIC_RELAXED);
}

void cone_cache_clear(cone_cache *cache) {
  if (cache) {
    cone_hal_cache_discard(cone_hal_cache_exchange(cache, NULL));
  }
}

void cone_cache_destroy(cone_cache *cache) {
  cone_cache_clear(cache);
  cone_hal_release(NULL, cache);
}
