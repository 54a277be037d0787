/* Small things that all of the command line uses. */
#ifndef TOOLS_CLI_BASE_H
#define TOOLS_CLI_BASE_H

#include "conebeam/status.h"

enum { CLI_EXIT_SUCCESS = 0, CLI_EXIT_FAILURE = 1, CLI_EXIT_USAGE = 2 };

/* Returns from the calling function if `call` fails. */
#define CLI_TRY(call)                                                                              \
  do {                                                                                             \
    const cone_status tried = (call);                                                              \
    if (tried != CONE_OK) {                                                                        \
      return tried;                                                                                \
    }                                                                                              \
  } while (0)

static inline cone_status cli_out_of_memory(cone_error *error) {
  (void)cone_error_set(error, CONE_OUT_OF_MEMORY, "out of memory");
  return CONE_OUT_OF_MEMORY;
}

/* Unless `status` is CONE_OK, puts "name: " in front of the message. Returns `status`. */
static inline cone_status cli_blame(const char *name, cone_status status, cone_error *error) {
  if (status != CONE_OK) {
    (void)cone_error_set(error, status, "%s: %s", name, error->message);
  }
  return status;
}

#endif
