/* What lets one call at a time use an object, in the process that made it, and lets any thread
 * cancel that call. */
#ifndef RECON_BASE_GUARD_H
#define RECON_BASE_GUARD_H

#include <stdint.h>

#include "conebeam/status.h"
#include "hal/os/system.h"

typedef struct cone_guard {
  int64_t process;
  int busy;      /* atomic */
  int cancelled; /* atomic */
} cone_guard;

static inline cone_guard cone_guard_make(void) {
  return (cone_guard){.process = cone_hal_process()};
}

/* The child of a fork has no threads to join, and its locks and the driver are in any state. */
static inline int cone_guard_is_inherited(const cone_guard *guard) {
  return guard->process != cone_hal_process();
}

/* `name` is what messages call the object. On success, cone_guard_leave must follow. */
static inline cone_status cone_guard_enter(cone_guard *guard, const char *name, cone_error *error) {
  if (cone_guard_is_inherited(guard)) {
    return cone_error_set(error, CONE_INVALID_STATE,
                          "this %s was inherited through fork, without its threads and its "
                          "device; create another in this process",
                          name);
  }
  if (__atomic_exchange_n(&guard->busy, 1, __ATOMIC_ACQUIRE)) {
    return cone_error_set(error, CONE_INVALID_STATE, "another call on this %s is in progress",
                          name);
  }
  __atomic_store_n(&guard->cancelled, 0, __ATOMIC_RELAXED);
  return CONE_OK;
}

/* Returns `status`. */
static inline cone_status cone_guard_leave(cone_guard *guard, cone_status status) {
  __atomic_store_n(&guard->busy, 0, __ATOMIC_RELEASE);
  return status;
}

static inline void cone_guard_cancel(cone_guard *guard) {
  __atomic_store_n(&guard->cancelled, 1, __ATOMIC_RELAXED);
}

#endif
