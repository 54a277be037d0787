/* What the command line prints. Each message is one line, with control characters escaped, and may
 * come from any thread. */
#ifndef TOOLS_CLI_TERMINAL_MESSAGES_H
#define TOOLS_CLI_TERMINAL_MESSAGES_H

#include "conebeam/status.h"

/* Replaces each name of a setting, such as `axis_offset`, by its flag, which is as long. */
void cli_name_flags(char *message);

/* Prints a line on stderr, after a prefix of our own. */
void cli_print_line(const char *prefix, const char *text);

/* Prints the error, and returns `exit_code`. */
int cli_fail(int exit_code, const cone_error *error);

/* Prints text that came from outside on stdout, between two texts of our own. */
void cli_print_text(const char *before, const char *text, const char *after);

#endif
