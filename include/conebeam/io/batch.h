/* Many jobs in a row. One is reconstructed and written while the next is prepared and read ahead,
 * and the devices stay open from one to the next.
 *
 * A job is skipped if its report shows that its volume was made from the same files with the same
 * settings, and is unchanged since. An unfinished one is resumed under the same condition, and else
 * begun again. One thread at a time may use a batch.
 */
#ifndef CONEBEAM_IO_BATCH_H
#define CONEBEAM_IO_BATCH_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/io/host.h"
#include "conebeam/io/job.h"
#include "conebeam/io/options.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_batch cone_batch;

/* The library owns it, and may add fields at the end. */
typedef struct cone_batch_result {
  cone_error error; /* its status is CONE_OK unless the job failed */
  int32_t skipped;
  int32_t warnings;
  double seconds;
  const char *output; /* the volume's path; empty if the job failed before it had one */
} cone_batch_result;

/* Zero it and set struct_size to its sizeof. */
typedef struct cone_batch_job {
  size_t struct_size;
  const char *path; /* these three as cone_scan_open takes them */
  const cone_options *options;
  const cone_host *host;
  const cone_job_settings *settings; /* may be NULL */

  /* Both may be NULL, and are called on any thread. `starting` comes just before the job runs, and
   * `ended` once for every job. The result is valid during the call. */
  void *user;
  void (*starting)(void *user, const cone_job *job);
  void (*ended)(void *user, const cone_batch_result *result);
} cone_batch_job;

CONE_API cone_status cone_batch_create(cone_batch **batch, cone_error *error);

/* Prepares the job, waits for the one before, and starts this one. A job that fails does so through
 * `ended`, and stops no other; so does one that would write a file of an earlier one. The settings
 * and each `user` must last until then. */
CONE_API cone_status cone_batch_add(cone_batch *batch, const cone_batch_job *job,
                                    cone_error *error);

/* Waits for the last job. Accepts NULL. */
CONE_API void cone_batch_destroy(cone_batch *batch);

CONE_END_DECLARATIONS

#endif
