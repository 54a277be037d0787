/* The filters of one process: one for each device, each taking a slab whenever it is free. */
#ifndef RECON_JOB_WORKERS_H
#define RECON_JOB_WORKERS_H

#include "conebeam/fdk.h"
#include "recon/job/resources.h"
#include "recon/job/shared_preview.h"

/* Where slabs come from. Each function may be called from several threads. */
typedef struct cli_dealer {
  void *user;
  int64_t (*deal)(void *user); /* the next slab, or -1 */
  cone_status (*finish)(void *user, int64_t slab, cone_error *error);
} cli_dealer;

typedef struct cli_shift cli_shift;

typedef struct cli_filter {
  cone_fdk_report report;
  int64_t slabs_made;
  cone_status status; /* of its run */
  cone_error error;

  /* Private to filters.c */
  cone_fdk *fdk;
  int is_streaming;
  cone_logger logger;
  cli_shift *shift; /* NULL until it runs */
  double fraction;
} cli_filter;

/* Zero it, then set the job and the resources. */
typedef struct cli_filters {
  const cli_job *job;
  cli_resources resources;
  cli_filter list[CLI_MAX_DEVICES];
} cli_filters;

/* Where the pieces go. */
typedef struct cli_destination {
  cone_sink sink;
  cli_shared_preview *preview; /* or NULL */
  double finished_share;       /* of the volume, by earlier runs */
} cli_destination;

/* The thickest slabs that suit each of these filters, and that keep busy all `total` filters of a
 * job. */
cone_status cli_filters_plan(const cli_filters *filters, int total, int64_t *slab_slices,
                             cone_error *error);

/* Lets the only filter take views one by one, if the whole volume fits where it would run anyway.
 */
void cli_filters_stream_if_possible(cli_filters *filters);

/* With slabs of this thickness, or of the library's choice if it is 0. Fills in the reports. */
cone_status cli_filters_create(cli_filters *filters, int64_t slab_slices, cone_error *error);

/* Makes slabs until the dealer has none. A failure stops the other filters, unless the CPU may take
 * over from it. */
cone_status cli_filters_run(cli_filters *filters, const cli_dealer *dealer,
                            const cli_destination *destination, cone_error *error);

/* Whether a run that failed in this way should be finished on the CPU. */
int cli_cpu_may_take_over(const cli_filters *filters, cone_status status);

void cli_filters_destroy(cli_filters *filters);

#endif
