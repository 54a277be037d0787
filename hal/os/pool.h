/* Threads that are started once and then run one list of tasks at a time, with no allocation. */
#ifndef HAL_OS_POOL_H
#define HAL_OS_POOL_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct hal_pool hal_pool;

/* `worker` is below the number of workers, and no two running tasks have the same. */
typedef cone_status (*hal_task)(void *user, int64_t index, int32_t worker, cone_error *error);

/* With no threads, tasks run inside cone_hal_pool_start, as worker 0. The threads block all
 * signals, which are the host's business. `allocator` may be NULL. */
cone_status cone_hal_pool_create(int32_t threads, const cone_allocator *allocator, hal_pool **pool,
                                 cone_error *error);

/* Accepts NULL. */
void cone_hal_pool_destroy(hal_pool *pool);

/* Hands out the indices below `count` in rising order to at most `workers` threads, until one task
 * fails. The last list must have been finished. */
void cone_hal_pool_start(hal_pool *pool, int64_t count, int32_t workers, hal_task task, void *user);

/* Waits until `count` tasks have ended, or for `seconds`. Returns how many have; once the list is
 * over, that includes those which a failure cut off. */
int64_t cone_hal_pool_await(hal_pool *pool, int64_t count, double seconds);

/* Waits for the list, if there is one, and returns the failure of its lowest index. */
cone_status cone_hal_pool_finish(hal_pool *pool, cone_error *error);

/* Starts a list on all threads and finishes it. */
cone_status cone_hal_pool_run(hal_pool *pool, int64_t count, hal_task task, void *user,
                              cone_error *error);

CONE_END_DECLARATIONS

#endif
