/* The workers of one process: a method on each device, which takes a slab whenever it is free. */
#ifndef RECON_JOB_WORKERS_WORKERS_H
#define RECON_JOB_WORKERS_WORKERS_H

#include "conebeam/fdk.h"
#include "recon/io/host/open_devices.h"
#include "recon/job/methods/method.h"
#include "recon/job/workers/resources.h"
#include "recon/job/workers/shared_preview.h"

/* Where slabs come from. Each function may be called from several threads. */
typedef struct cone_slab_queue {
  void *user;
  int64_t (*next)(void *user); /* a slab, or -1 */
  cone_status (*finish)(void *user, int64_t slab, cone_error *error);
} cone_slab_queue;

typedef struct cone_shared_state cone_shared_state;

typedef struct cone_worker {
  cone_fdk_report report;
  int64_t slabs_made;
  cone_status status; /* of its run */
  cone_error error;

  /* Private to workers.c */
  cone_runner runner;
  cone_logger logger;
  cone_shared_state *shared; /* NULL until it runs */
  double fraction;
} cone_worker;

/* Zero it, then set the first four. */
typedef struct cone_workers {
  cone_scan *scan;
  cone_open_devices *devices; /* planning leaves them open here */
  const char *state_path;     /* as in cone_runner */
  cone_resources resources;
  cone_worker list[CONE_MAX_WORKERS];
} cone_workers;

/* Where the pieces go. */
typedef struct cone_destination {
  cone_sink sink;
  cone_shared_preview *preview; /* or NULL */
  double finished_share;        /* of the volume, by earlier runs */
  const char *stage;            /* its name in the progress */
} cone_destination;

/* The thickest slabs that suit each of these workers, and that keep busy all `total` workers of a
 * job. */
cone_status cone_workers_plan(const cone_workers *workers, int total, int64_t *slab_slices,
                              cone_error *error);

/* Lets the only worker take views one by one, if the whole volume fits where it would run anyway.
 */
void cone_workers_stream_if_possible(cone_workers *workers);

/* With slabs of this thickness, or of the core's choice if it is 0. Fills in the reports. */
cone_status cone_workers_create(cone_workers *workers, int64_t slab_slices, cone_error *error);

/* Makes slabs until the queue has none. A failure stops the other workers, unless the CPU may take
 * over from it. */
cone_status cone_workers_run(cone_workers *workers, const cone_slab_queue *queue,
                             const cone_destination *destination, cone_error *error);

/* Whether a run that failed in this way should be finished on the CPU. */
int cone_cpu_may_take_over(const cone_workers *workers, cone_status status);

/* What the method adds to the job's report, or NULL. */
json_t *cone_workers_describe(const cone_workers *workers);

void cone_workers_destroy(cone_workers *workers);

#endif
