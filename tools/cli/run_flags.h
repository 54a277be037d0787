/* The flags that say how a job is run: devices, memory and resuming. */
#ifndef TOOLS_CLI_RUN_FLAGS_H
#define TOOLS_CLI_RUN_FLAGS_H

#include "tools/cli/job.h"

#define CLI_MAX_DEVICES CLI_MAX_LIST

typedef struct cli_device_choice {
  int all;
  cli_list indices;
} cli_device_choice;

typedef struct cli_run_options {
  cli_device_choice devices;
  cli_integer memory, device_memory; /* bytes */
  cli_integer slab_slices;
  int resume;
  int in_batch; /* no flag: resume if the job is unchanged, else start again; keep devices warm */
} cli_run_options;

#endif
