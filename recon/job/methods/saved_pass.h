/* A solver's state after a pass, in a file among the unfinished work. The file has the number of
 * passes as eight bytes, and then what cone_solver_save wrote. */
#ifndef RECON_JOB_METHODS_SAVED_PASS_H
#define RECON_JOB_METHODS_SAVED_PASS_H

#include <stdint.h>

#include "conebeam/solver.h"

/* The passes that the file holds, or 0 if there is none. */
int64_t cone_saved_pass_number(const char *path);

/* Replaces the file in one step, once the new one is on the disk. */
cone_status cone_saved_pass_write(const char *path, cone_solver *solver, int64_t number,
                                  cone_error *error);

typedef struct cone_saved_pass {
  const char *path;
  int64_t offset;
} cone_saved_pass;

/* The reader points to *file. It fails with CONE_INVALID_STATE, as a damaged state does. */
cone_state_reader cone_saved_pass_reader(const char *path, cone_saved_pass *file);

#endif
