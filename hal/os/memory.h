/* Host memory, through the host's allocator if it gave one. */
#ifndef HAL_OS_MEMORY_H
#define HAL_OS_MEMORY_H

#include <stddef.h>

#include "conebeam/host.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

#define HAL_HOST_ALIGNMENT 64

/* Returns NULL and sets `error` to CONE_OUT_OF_MEMORY on failure. `allocator` may be NULL. The
 * memory is not touched, so its pages cost nothing until they are used. */
void *cone_hal_allocate(const cone_allocator *allocator, size_t size, cone_error *error);

/* The same, filled with zeros. */
void *cone_hal_allocate_zeros(const cone_allocator *allocator, size_t size, cone_error *error);

/* Accepts NULL. */
void cone_hal_release(const cone_allocator *allocator, void *memory);

/* The size that a growable struct had in the release whose last field was `field`. It includes the
 * tail padding, as that release's sizeof did. A later field must start at or after this size,
 * because an older caller's padding holds garbage; tests/api checks that. */
#define CONE_SIZE_THROUGH(type, field)                                                             \
  ((offsetof(type, field) + sizeof(((type *)NULL)->field) + _Alignof(type) - 1) / _Alignof(type) * \
   _Alignof(type))

/* Reads a caller's growable struct, whose first field is its `size_t struct_size`. `to` holds the
 * defaults, and keeps them for the fields that the caller's header did not have. Fields of a newer
 * header are ignored. Afterwards the struct_size of `to` is `to_size`.
 *
 * Fails with CONE_INVALID_ARGUMENT if `from` is NULL or smaller than `least_size`, which is the
 * struct's size in its first release. `name` is its type's name, such as "cone_source". */
cone_status cone_hal_copy_in(void *to, size_t to_size, const void *from, size_t least_size,
                             const char *name, cone_error *error);

/* Fills a caller's struct, which an older or newer header may have made shorter or longer. */
void cone_hal_copy_out(void *to, size_t to_size, const void *from, size_t from_size);

CONE_END_DECLARATIONS

#endif
