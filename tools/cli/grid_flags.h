/* RTK's flags for the grid of an image, which several commands take. */
#ifndef TOOLS_CLI_GRID_FLAGS_H
#define TOOLS_CLI_GRID_FLAGS_H

#include "conebeam/image.h"
#include "tools/cli/flags/parser.h"

typedef struct cli_grid_options {
  cli_list size, dimension, spacing, origin, direction;
  const char *like;
} cli_grid_options;

extern const cli_flag cli_grid_flags[];

/* Any failure is bad usage. */
cone_status cli_check_grid_options(const cli_grid_options *options, cone_error *error);

/* Amends *grid about its centre. If its size is 0, starts from 256 voxels of 1 mm about the origin.
 */
cone_status cli_apply_grid_options(const cli_grid_options *options, cone_grid *grid,
                                   cone_error *error);

#endif
