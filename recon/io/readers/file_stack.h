/* A stack whose views are in image files. */
#ifndef RECON_IO_READERS_FILE_STACK_H
#define RECON_IO_READERS_FILE_STACK_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/readers/reading.h"
#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* Takes the views of each file in turn; the paths are copied. Every header is read now, and a file
 * whose size or type differs from the others' is named. The first file gives the spacing, origin
 * and direction. `allocator` may be NULL. On failure the stack is left zeroed. */
cone_status cone_io_stack_open(const char *const *paths, int64_t count,
                               const cone_allocator *allocator, cone_io_stack *stack,
                               cone_error *error);

/* The same with what the user says about the files. `reading` may be NULL. */
cone_status cone_io_stack_open_as(const char *const *paths, int64_t count,
                                  const cone_io_reading *reading, const cone_allocator *allocator,
                                  cone_io_stack *stack, cone_error *error);

CONE_END_DECLARATIONS

#endif
