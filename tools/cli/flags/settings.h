/* The library's settings as flags. A new setting needs nothing here. */
#ifndef TOOLS_CLI_FLAGS_SETTINGS_H
#define TOOLS_CLI_FLAGS_SETTINGS_H

#include "conebeam/io/options.h"
#include "tools/cli/flags/parser.h"

/* What those flags fill. */
typedef struct cli_settings {
  cone_options *options;
  int verbose;
  const char *config; /* only while the flags are parsed */
  cli_number_field unused;
} cli_settings;

/* A parser for the setting that has the flag's name. Its field is a cone_options pointer. */
cli_parser cli_setting;

/* As cli_parse, with a flag for each setting of the group called `group`, or for every setting if
 * that is NULL, and with the command's `own` flags, which may be NULL. The options must exist. */
cone_status cli_parse_settings(const cli_usage *usage, const char *group, const cli_section *own,
                               int argc, char **argv, cli_settings *settings, cli_words *words,
                               cone_error *error);

#endif
