/* What the command line says on stderr. Each message is one line, with control characters escaped,
 * and may come from any thread. */
#ifndef TOOLS_CLI_TERMINAL_MESSAGES_H
#define TOOLS_CLI_TERMINAL_MESSAGES_H

#include "conebeam/host.h"
#include "conebeam/status.h"

enum { CLI_EXIT_SUCCESS = 0, CLI_EXIT_FAILURE = 1, CLI_EXIT_USAGE = 2 };

/* The messages of one job. A zeroed log is ready for use. */
typedef struct cli_log {
  int verbose;
  int silent;      /* nonzero: collect warnings but print nothing, as on all MPI ranks but one */
  char **warnings; /* each different warning so far */
  int warning_count;
} cli_log;

/* Prints and collects a warning, unless the log has it already. */
void cli_warn(cli_log *log, const char *format, ...) CONE_PRINTF(2, 3);

/* Prints a finding that the user should always see. */
void cli_say(const cli_log *log, const char *format, ...) CONE_PRINTF(2, 3);

/* Prints only under --verbose. */
void cli_note(const cli_log *log, const char *format, ...) CONE_PRINTF(2, 3);

/* Sends the library's warnings to cli_warn, and its other lines to cli_note. */
cone_logger cli_logger(cli_log *log);

void cli_log_free(cli_log *log);

/* Prints the error, and returns `exit_code`. */
int cli_fail(int exit_code, const cone_error *error);

/* Copies text that came from outside, with control characters and bytes that are not UTF-8 written
 * as \xNN, so that it is safe on a terminal and in JSON. The result is from malloc, or NULL. */
char *cli_printable(const char *text);

/* Prints such a copy on stdout, between two texts of our own. */
void cli_print_text(const char *before, const char *text, const char *after);

#endif
