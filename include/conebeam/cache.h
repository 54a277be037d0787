/* What a destroyed filter leaves on its GPU for the next one.
 *
 * Setting up a GPU takes longer than a small reconstruction. A filter whose settings name a cache
 * leaves its hold on the context, its streams, its kernels and its buffers there, and the next
 * filter for that device takes them, whatever its geometry. The results are the same as without.
 *
 * A cache holds what one filter left: the last to be destroyed. Filters on any number of threads
 * may share it. Buffers from a `device_allocator` are never kept. What was kept before a fork or a
 * reset of the device is forgotten.
 */
#ifndef CONEBEAM_CACHE_H
#define CONEBEAM_CACHE_H

#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_cache cone_cache;

/* Makes an empty cache, which keeps at most `limit` bytes of device and pinned buffers together. It
 * touches no device. Fails with CONE_INVALID_ARGUMENT or CONE_OUT_OF_MEMORY, and then sets *cache
 * to NULL. */
CONE_API cone_status cone_cache_create(int64_t limit, cone_cache **cache, cone_error *error);

/* Nonzero if it holds nothing at this moment. Accepts NULL. */
CONE_API int32_t cone_cache_is_empty(const cone_cache *cache);

/* Releases all that it holds. Accepts NULL, and may be called while filters use the cache. */
CONE_API void cone_cache_clear(cone_cache *cache);

/* Accepts NULL. Every filter that names the cache must have been destroyed. */
CONE_API void cone_cache_destroy(cone_cache *cache);

CONE_END_DECLARATIONS

#endif
