/* The library's side of a cone_host: its log, which also keeps what the report needs, its progress,
 * its wish to cancel, and the other ranks. Every call but the first three is thread-safe. */
#ifndef RECON_IO_HOST_HOST_H
#define RECON_IO_HOST_HOST_H

#include <jansson.h>
#include <pthread.h>

#include "conebeam/io/host.h"
#include "conebeam/status.h"

/* It points to itself, so it must not move. */
typedef struct cone_io_host {
  cone_host lent;
  cone_ranks ranks;   /* a count of 1 for a process on its own */
  cone_logger logger; /* for the library's own use; it passes lines on to the host's */

  pthread_mutex_t mutex; /* for the host's logger and progress, and for the next two */
  json_t *warnings;      /* each different one, as text */
  json_t *findings;      /* each different message with a code, as an object */

  int failure_is_agreed; /* the ranks all know of the failure that is on its way up */
} cone_io_host;

/* `lent` may be NULL. Close the host even after a failure. */
cone_status cone_io_host_open(cone_io_host *host, const cone_host *lent, cone_error *error);
void cone_io_host_close(cone_io_host *host);

/* Drops the warnings and findings so far. No other thread may be using the host. */
void cone_io_host_forget(cone_io_host *host);

/* The number of warnings in a list of findings. Sets *first to the message of the first, if any. */
size_t cone_count_doubts(const json_t *findings, const char **first);

/* Fails with CONE_CANCELLED if the host wants that. */
cone_status cone_io_check_cancel(const cone_io_host *host, cone_error *error);

/* A stretch of work that the host is shown. */
typedef struct cone_io_stage {
  cone_io_host *host;
  const char *name;
} cone_io_stage;

/* Shows progress, and then does as cone_io_check_cancel. */
cone_status cone_io_stage_update(const cone_io_stage *stage, double fraction, cone_error *error);

/* The same for the core. The stage must outlive the result. */
cone_progress cone_io_stage_progress(cone_io_stage *stage);

/* Tells the host that the stage is over, and returns `status`. */
cone_status cone_io_stage_end(const cone_io_stage *stage, cone_status status);

/* All ranks call each of the rest together. */

/* Gives every rank the status and the error of the first one that failed. */
cone_status cone_io_agree(cone_io_host *host, cone_status status, cone_error *error);

int64_t cone_io_least(const cone_io_host *host, int64_t value);

/* Only rank 0 reads the views for an estimate, so that all have the very same result. This gives
 * the others its status and its bytes. */
cone_status cone_io_share(cone_io_host *host, cone_status status, void *bytes, int64_t size,
                          cone_error *error);

static inline int cone_io_is_first(const cone_io_host *host) {
  return host->ranks.rank == 0;
}

#endif
