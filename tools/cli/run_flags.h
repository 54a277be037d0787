/* The flags that say how a job is run and how its volume is stored. */
#ifndef TOOLS_CLI_RUN_FLAGS_H
#define TOOLS_CLI_RUN_FLAGS_H

#include "recon/io/writers/writer.h"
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

typedef struct cli_format_options {
  const char *format;
  cli_integer type;
  cli_list range;
  const char *report;
} cli_format_options;

/* The request for a job's volume, without its inputs and its budget. */
cone_io_output cli_job_output(const cli_job *job);

#endif
