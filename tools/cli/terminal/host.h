/* The terminal as the library's host: it shows the log and the progress, and passes on Ctrl-C. */
#ifndef TOOLS_CLI_TERMINAL_HOST_H
#define TOOLS_CLI_TERMINAL_HOST_H

#include "conebeam/io/host.h"
#include "conebeam/io/job.h"
#include "tools/cli/terminal/progress.h"

/* It points to itself, so it must not move. */
typedef struct cli_host {
  cone_host lent;
  int verbose;
  cli_progress bar; /* its label is NULL between stages */
} cli_host;

/* `ranks` may be NULL. Ranks other than 0 show nothing. */
void cli_host_init(cli_host *host, const cone_ranks *ranks);

/* Sets up the process for a job that is about to run: its signals and its allocator. */
void cli_prepare_process(const cone_job *job);

#endif
