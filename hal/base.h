/* Small things that all of the library uses. */
#ifndef HAL_BASE_H
#define HAL_BASE_H

#include <stdint.h>

#include "conebeam/status.h"

#define CONE_PI 3.14159265358979323846

/* Returns from the calling function if `call` fails. */
#define CONE_TRY(call)                                                                             \
  do {                                                                                             \
    const cone_status tried = (call);                                                              \
    if (tried != CONE_OK) {                                                                        \
      return tried;                                                                                \
    }                                                                                              \
  } while (0)

static inline int64_t cone_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t cone_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t cone_divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

static inline int64_t cone_round_up(int64_t value, int64_t multiple) {
  return cone_divide_up(value, multiple) * multiple;
}

#endif
