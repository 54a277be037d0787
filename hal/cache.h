/* A cone_cache holds at most one open device that no filter uses. It takes no lock, so a fork
 * cannot leave it locked. */
#ifndef HAL_CACHE_H
#define HAL_CACHE_H

#include "conebeam/cache.h"
#include "hal/hal.h"

struct cone_cache {
  int64_t limit;
  hal_device *idle; /* atomic */
};

/* Puts `device`, which may be NULL, in the cache. The caller owns the one that was there. */
static inline hal_device *cone_hal_cache_exchange(cone_cache *cache, hal_device *device) {
  return __atomic_exchange_n(&cache->idle, device, __ATOMIC_ACQ_REL);
}

/* Closes a device that came out of a cache, for good. Accepts NULL. */
static inline void cone_hal_cache_discard(hal_device *device) {
  if (device) {
    device->options.cache = NULL;
    device->backend->close(device);
  }
}

#endif
