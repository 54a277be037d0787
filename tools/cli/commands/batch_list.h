/* The jobs of a batch, each as the arguments that `conebeam fdk` would take. */
#ifndef TOOLS_CLI_COMMANDS_BATCH_LIST_H
#define TOOLS_CLI_COMMANDS_BATCH_LIST_H

#include "recon/io/files/file_list.h"
#include "tools/cli/job.h"

typedef struct cli_batch_entry {
  char *name;                  /* for the summary */
  cone_io_file_list arguments; /* starting with the command's name */
} cli_batch_entry;

typedef struct cli_batch_list {
  cli_batch_entry *entries;
  int count;
} cli_batch_list;

/* `command` is the batch's own parsed command line. Each of its words is a scan folder or a job
 * file, its flags go to every job, and its output is the folder for volumes that are named after
 * their scans, with `extension`. Free the list even after a failure. */
cone_status cli_batch_list_make(const cli_job *command, const char *extension, cli_batch_list *list,
                                cone_error *error);

void cli_batch_list_free(cli_batch_list *list);

#endif
