/* A loop over files or views on several threads. */
#ifndef RECON_IO_PARALLEL_H
#define RECON_IO_PARALLEL_H

#include <stddef.h>
#include <stdint.h>

#include "hal/base.h"
#include "hal/os/pool.h"
#include "hal/os/system.h"

/* Runs `task` for each index below `count`, and returns the failure of the lowest. `threads` may be
 * 0, for all processors. */
static inline cone_status cone_io_for_each(int64_t count, int32_t threads, hal_task task,
                                           void *user, cone_error *error) {
  const int64_t workers = cone_min(count, threads > 0 ? threads : cone_hal_processors());
  hal_pool *pool = NULL;
  CONE_TRY(cone_hal_pool_create(workers > 1 ? (int32_t)workers : 0, NULL, &pool, error));
  const cone_status status = cone_hal_pool_run(pool, count, task, user, error);
  cone_hal_pool_destroy(pool);
  return status;
}

#endif
