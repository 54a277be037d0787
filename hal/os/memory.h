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

/* Fills a caller's struct, which an older or newer header may have made shorter or longer. */
void cone_hal_copy_out(void *to, size_t to_size, const void *from, size_t from_size);

CONE_END_DECLARATIONS

#endif
