/* The CUDA devices, and whether a filter could use them.
 *
 * These calls are thread-safe, create no context and change nothing. They fail with CONE_NO_DEVICE
 * when there is no driver, the driver is too old or the library was built without CUDA, each with
 * its own message. Sizes are in bytes.
 */
#ifndef CONEBEAM_DEVICE_H
#define CONEBEAM_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* In place of an index: the device that CUDA_DEVICE names, or else the best suitable one. */
#define CONE_DEVICE_AUTO (-1)

typedef struct cone_device_info {
  int32_t index;
  int32_t suitable; /* nonzero if it meets all that the kernels need */
  char name[256];
  char reason[256]; /* the unmet requirement, if it is not suitable */
  int32_t compute_major, compute_minor;
  int64_t total_memory;
  int64_t free_memory; /* -1 if the system cannot tell without a context */
  int32_t multiprocessors;
  int32_t clock_khz;
  int32_t warp_size;
  int32_t threads_per_block;
  int32_t registers_per_block;
  int32_t shared_memory_per_block; /* the most that a kernel may ask for */
  int32_t shared_memory_per_multiprocessor;
  int32_t blocks_per_grid[3];
  int32_t watchdog;  /* nonzero if a display limits the time of a launch */
  int32_t exclusive; /* nonzero if only one process may use it */
  uint8_t uuid[16];  /* the same in every process, as the index is not; zeros if unknown */
} cone_device_info;

/* Sets *count to the number of devices, which is 0 on failure. */
CONE_API cone_status cone_device_count(int32_t *count, cone_error *error);

/* Call cone_device_get_info, which passes the size that the caller was compiled with. */
CONE_API cone_status cone_device_get_info_sized(int32_t index, cone_device_info *info, size_t size,
                                                cone_error *error);

/* Describes a device, suitable or not. Fails with CONE_NO_DEVICE if there is none of that index. */
static inline cone_status cone_device_get_info(int32_t index, cone_device_info *info,
                                               cone_error *error) {
  return cone_device_get_info_sized(index, info, sizeof *info, error);
}

/* Would this device do? `index` may be CONE_DEVICE_AUTO. Sets *chosen, unless it is NULL, to the
 * device that a filter would try first, or fails with CONE_NO_DEVICE and the unmet requirement. */
CONE_API cone_status cone_device_check(int32_t index, int32_t *chosen, cone_error *error);

CONE_END_DECLARATIONS

#endif
