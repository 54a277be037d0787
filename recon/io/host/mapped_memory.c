#define _DEFAULT_SOURCE

#include "recon/io/host/mapped_memory.h"

#include <sys/mman.h>

#include "hal/os/memory.h"

enum { SMALLEST_MAPPED = 1 << 17, SMALLEST_IN_HUGE_PAGES = 8 << 20 };

/* It stands before each block, and keeps the block aligned. */
typedef struct block_header {
  _Alignas(HAL_HOST_ALIGNMENT) size_t mapped_size; /* 0 if the block is from malloc */
} block_header;

static void *allocate(void *user, size_t size, size_t alignment) {
  (void)user;
  const size_t whole = sizeof(block_header) + size;
  void *memory = NULL;
  if (whole < size || alignment > HAL_HOST_ALIGNMENT) {
    return NULL;
  }
  if (whole < SMALLEST_MAPPED) {
    memory = cone_hal_allocate(NULL, whole, NULL);
  } else {
    memory = mmap(NULL, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memory = memory == MAP_FAILED ? NULL : memory;
  }
  if (!memory) {
    return NULL;
  }
  if (whole >= SMALLEST_IN_HUGE_PAGES) {
    (void)madvise(memory, whole, MADV_HUGEPAGE); /* only a hint, which speeds up the first touch */
  }
  block_header *header = memory;
  header->mapped_size = whole < SMALLEST_MAPPED ? 0 : whole;
  return header + 1;
}

static void release(void *user, void *memory) {
  (void)user;
  block_header *header = (block_header *)memory - 1;
  if (header->mapped_size > 0) {
    (void)munmap(header, header->mapped_size);
  } else {
    cone_hal_release(NULL, header);
  }
}

cone_allocator cone_io_mapped_allocator(void) {
  return (cone_allocator){.allocate = allocate, .release = release};
}
