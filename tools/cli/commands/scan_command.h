/* What the commands that take a scan have in common. */
#ifndef TOOLS_CLI_COMMANDS_SCAN_COMMAND_H
#define TOOLS_CLI_COMMANDS_SCAN_COMMAND_H

#include "conebeam/io/io.h"
#include "tools/cli/flags/released.h"
#include "tools/cli/flags/settings.h"
#include "tools/cli/terminal/host.h"

/* A parsed command line. It points into the arguments and to itself. */
typedef struct cli_request {
  cli_settings settings;
  cli_words words; /* if words.answered, the help was printed and nothing is left to do */
  cli_host host;
  cone_job_settings job; /* with the arguments */
} cli_request;

/* Parses argv[1] onwards, on top of the settings of `base`. That, `own` and `ranks` may be NULL.
 * Any failure is bad usage. Free the request in either case. */
cone_status cli_request_parse(cli_request *request, const cli_usage *usage, const cli_section *own,
                              const cli_request *base, const cone_ranks *ranks, int argc,
                              char **argv, cone_error *error);

void cli_request_free(cli_request *request);

/* Fails if the request cannot name a scan. `folder` may be NULL. */
cone_status cli_check_scan(const cli_request *request, const char *folder, cone_error *error);

/* A command's own parts. A failure of `check`, which may be NULL, is bad usage. */
typedef struct cli_scan_command {
  const cli_usage *usage;
  const cli_section *own; /* or NULL; its options are passed to the next two */
  cone_status (*check)(cli_request *request, void *own, cone_error *error);
  cone_status (*act)(const cli_request *request, cone_scan *scan, void *own, cone_error *error);
} cli_scan_command;

/* Parses, checks, opens the scan and acts. Returns the exit code. `ranks` may be NULL. */
int cli_run_scan_command(const cli_scan_command *command, const cone_ranks *ranks, int argc,
                         char **argv);

/* Runs the job of a command such as `conebeam fdk`. conebeam-mpi passes its ranks. */
int cli_run_job(const cli_usage *usage, const cone_ranks *ranks, int argc, char **argv);

/* The usages of the commands that conebeam-mpi has too. */
extern const cli_usage cli_fdk_usage, cli_project_usage, cli_backproject_usage;

/* Whether a name ends so, in any letter case. */
int cli_has_extension(const char *path, const char *extension);

#endif
