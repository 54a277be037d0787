/* rtkfdk's configuration files, in gengetopt's format. A line is a comment after #, a switch's
 * name, a flag's name and its value with or without = between them, or `include FILE`. A value with
 * spaces or # stands in quotes. Paths are relative to the working folder, as in rtkfdk. */
#ifndef TOOLS_CLI_FLAGS_CONFIG_FILE_H
#define TOOLS_CLI_FLAGS_CONFIG_FILE_H

#include "tools/cli/base.h"

/* Takes one flag. `value` is NULL if the line has none, and lasts only for the call. */
typedef cone_status cli_config_visitor(void *user, const char *name, const char *value,
                                       cone_error *error);

/* Errors name the file and the line. */
cone_status cli_read_config(const char *path, cli_config_visitor *visit, void *user,
                            cone_error *error);

#endif
