/* How a job's devices, threads and memory are shared out among its filters. */
#ifndef RECON_JOB_RESOURCES_H
#define RECON_JOB_RESOURCES_H

#include "tools/cli/run_flags.h"

/* Where a process stands among those that run one job. */
typedef struct cli_place {
  int rank, count;
  int node_rank, node_count; /* among those on its own machine */
} cli_place;

typedef struct cli_resources {
  int filter_count;
  cone_fdk_settings settings[CLI_MAX_DEVICES];
  int readers, writers; /* how many calls of the source and of the sink fit in memory at once */
} cli_resources;

/* --memory, or this process's share of the default. */
int64_t cli_memory_budget(const cli_job *job, const cli_place *place);

/* Shares out `budget` bytes. `write_memory` is what one call of the sink needs. */
cone_status cli_share_resources(const cli_job *job, const cli_place *place, cone_hardware hardware,
                                int64_t budget, int64_t write_memory, cli_resources *resources,
                                cone_error *error);

#endif
