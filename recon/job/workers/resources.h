/* How a job's devices, threads and memory are shared out among its workers. */
#ifndef RECON_JOB_WORKERS_RESOURCES_H
#define RECON_JOB_WORKERS_RESOURCES_H

#include "recon/io/scan/scan.h"

typedef struct cone_resources {
  int worker_count;
  cone_fdk_settings settings[CONE_MAX_WORKERS];
  int readers, writers; /* how many calls of the source and of the sink fit in memory at once */
  int is_short;         /* nonzero if that is fewer than there are threads */
} cone_resources;

/* The setting `memory`, or this process's share of the default. */
int64_t cone_memory_budget(const cone_scan *scan);

/* Whether the job chooses among all suitable GPUs: `device` is all, or ranks name none. */
int cone_wants_all_devices(const cone_scan *scan);

/* Shares out `budget` bytes. `write_memory` is what one call of the sink needs. */
cone_status cone_share_resources(const cone_scan *scan, cone_hardware hardware, int64_t budget,
                                 int64_t write_memory, cone_resources *resources,
                                 cone_error *error);

#endif
