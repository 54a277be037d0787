/* What a host application can lend to a filter: its allocator, its log and its progress display.
 *
 * A filter copies these structs; each `user` belongs to the host and must outlive the filter. A
 * NULL function selects the default. A callback may call cone_fdk_cancel, and nothing else on its
 * filter.
 */
#ifndef CONEBEAM_HOST_H
#define CONEBEAM_HOST_H

#include <stddef.h>

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

/* Give both functions or neither. They are called only while a filter is planned, created or
 * destroyed, on the calling thread. Sizes are in bytes. `allocate` fails by returning NULL. */
typedef struct cone_allocator {
  void *user;
  void *(*allocate)(void *user, size_t size, size_t alignment);
  void (*release)(void *user, void *memory);
} cone_allocator;

typedef enum cone_log_level { CONE_LOG_WARNING = 0, CONE_LOG_INFO = 1 } cone_log_level;

/* Called on the thread that called the filter, with one line that is valid only during the call. */
typedef struct cone_logger {
  void *user;
  void (*write)(void *user, cone_log_level level, const char *message);
} cone_logger;

/* Called on the thread that runs the filter, with the share of the whole volume that this run has
 * made, from 0 to 1. Return 0 to go on, anything else to cancel. */
typedef struct cone_progress {
  void *user;
  int (*update)(void *user, double fraction);
} cone_progress;

CONE_END_DECLARATIONS

#endif
