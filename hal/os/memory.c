#define _DEFAULT_SOURCE
#include "hal/os/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

static void *allocate_from_system(size_t size) {
  const int large = size >= 4 * HUGE_PAGE;
  void *memory = NULL;
  if (posix_memalign(&memory, large ? HUGE_PAGE : HAL_HOST_ALIGNMENT, size)) {
    return NULL;
  }
  if (large) {
    /* Only a hint: huge pages make the first touch many times faster. */
    (void)madvise(memory, size - size % HUGE_PAGE, MADV_HUGEPAGE);
  }
  return memory;
}

void *cone_hal_allocate(const cone_allocator *allocator, size_t size, cone_error *error) {
  size = size ? size : 1;
  void *memory = allocator && allocator->allocate
                     ? allocator->allocate(allocator->user, size, HAL_HOST_ALIGNMENT)
                     : allocate_from_system(size);
  if (!memory) {
    cone_error_set(error, CONE_OUT_OF_MEMORY, "cannot allocate %zu bytes of host memory", size);
  }
  return memory;
}

void *cone_hal_allocate_zeros(const cone_allocator *allocator, size_t size, cone_error *error) {
  void *memory = cone_hal_allocate(allocator, size, error);
  if (memory) {
    memset(memory, 0, size);
  }
  return memory;
}

void cone_hal_release(const cone_allocator *allocator, void *memory) {
  if (!allocator || !allocator->release) {
    free(memory);
  } else if (memory) {
    allocator->release(allocator->user, memory);
  }
}

cone_status cone_hal_copy_in(void *to, size_t to_size, const void *from, size_t least_size,
                             const char *name, cone_error *error) {
  if (!from) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the %s is NULL", name);
  }
  size_t from_size = 0;
  memcpy(&from_size, from, sizeof from_size);
  if (from_size < least_size) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the struct_size of the %s is %zu, but must be at least %zu; fill the "
                          "struct with its defaults function, or set struct_size to its sizeof",
                          name, from_size, least_size);
  }
  memcpy(to, from, to_size < from_size ? to_size : from_size);
  memcpy(to, &to_size, sizeof to_size);
  return CONE_OK;
}

void cone_hal_copy_out(void *to, size_t to_size, const void *from, size_t from_size) {
  memset(to, 0, to_size);
  memcpy(to, from, to_size < from_size ? to_size : from_size);
}
