/* The flags that say how a volume is stored. */
#ifndef TOOLS_CLI_FORMAT_FLAGS_H
#define TOOLS_CLI_FORMAT_FLAGS_H

#include "recon/io/writers/writer.h"
#include "tools/cli/job.h"

typedef struct cli_format_options {
  const char *format;
  cli_integer type;
  cli_list range;
  const char *report;
} cli_format_options;

/* The request for a job's volume, without its inputs and its budget. */
cone_io_output cli_job_output(const cli_job *job);

#endif
