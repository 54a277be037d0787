#include "tools/cli/grid_flags.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/readers/image_file.h"
#include "tools/cli/job.h"

#define DEFAULT_SIZE 256

const cli_flag cli_grid_flags[] = {
    {"size", 0, "A,B,C", cli_counts, offsetof(cli_grid_options, size),
     "the number of voxels; missing components copy the first (default 256)"},
    {"dimension", 0, "A,B,C", cli_counts, offsetof(cli_grid_options, dimension), NULL},
    {"spacing", 0, "A,B,C", cli_positives, offsetof(cli_grid_options, spacing),
     "their size in mm; missing components copy the first (default 1)"},
    {"origin", 0, "X,Y,Z", cli_numbers, offsetof(cli_grid_options, origin),
     "the centre of the first voxel (default: the volume is centred)"},
    {"direction", 0, "M1,...,M9", cli_numbers, offsetof(cli_grid_options, direction),
     "a matrix, row by row, whose columns are the volume's axes"},
    {"like", 0, "FILE", cli_text, offsetof(cli_grid_options, like),
     "take all of these from an image"},
    {0},
};

static const cli_list *size_list(const cli_grid_options *options) {
  return options->size.count > 0 ? &options->size : &options->dimension;
}

cone_status cli_check_grid_options(const cli_grid_options *options, cone_error *error) {
  CONE_TRY(cli_check_list("size", size_list(options), 1, 3, error));
  CONE_TRY(cli_check_list("spacing", &options->spacing, 1, 3, error));
  CONE_TRY(cli_check_list("origin", &options->origin, 1, 3, error));
  return cli_check_list("direction", &options->direction, 9, 9, error);
}

/* The way from the first voxel to the centre of the grid, along a world axis. */
static double half_diagonal(const cone_grid *grid, int axis) {
  double sum = 0;
  for (int index = 0; index < 3; ++index) {
    sum +=
        grid->direction[3 * axis + index] * grid->spacing[index] * (double)(grid->size[index] - 1);
  }
  return sum / 2;
}

static cone_status copy_grid(const char *path, cone_grid *grid, cone_error *error) {
  cone_io_image_file file;
  CONE_TRY(cone_io_image_file_open(path, NULL, &file, error));
  *grid = file.grid;
  cone_io_image_file_close(&file);
  return CONE_OK;
}

cone_status cli_apply_grid_options(const cli_grid_options *options, cone_grid *grid,
                                   cone_error *error) {
  if (options->like) {
    return copy_grid(options->like, grid, error);
  }
  const int is_new = grid->size[0] == 0;
  const cone_grid old =
      is_new ? cone_grid_centred(DEFAULT_SIZE, DEFAULT_SIZE, DEFAULT_SIZE, 1) : *grid;
  const cli_list *sizes = size_list(options), *spacings = &options->spacing;
  *grid = old;
  for (int axis = 0; axis < 3; ++axis) {
    const double spacing = cli_item_or(spacings, axis, cli_item_or(spacings, 0, old.spacing[axis]));
    /* Other voxels alone still cover what a scanner's folder covered. */
    const double scale = is_new ? 1 : old.spacing[axis] / spacing;
    const double fitting = fmax(round((double)old.size[axis] * scale), 1);
    const double size = cli_item_or(sizes, axis, cli_item_or(sizes, 0, fitting));
    if (size > CONE_MAX_GRID_SIZE) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "a size of %.0f is over the limit of %d a side", size,
                            CONE_MAX_GRID_SIZE);
    }
    grid->spacing[axis] = spacing;
    grid->size[axis] = (int64_t)size;
  }
  const int is_turned = options->direction.count > 0;
  if (is_turned && !is_new) {
    memcpy(grid->direction, options->direction.values, sizeof grid->direction);
  }
  for (int axis = 0; axis < 3; ++axis) {
    const double centre = old.origin[axis] + half_diagonal(&old, axis);
    grid->origin[axis] = cli_item_or(&options->origin, axis, centre - half_diagonal(grid, axis));
  }
  if (is_turned && is_new) { /* RTK's default origin ignores the direction */
    memcpy(grid->direction, options->direction.values, sizeof grid->direction);
  }
  return CONE_OK;
}

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const cli_grid_options *given = user;
  job->grid_given = given->like || size_list(given)->count > 0 || given->spacing.count > 0 ||
                    given->origin.count > 0 || given->direction.count > 0;
  return cli_check_grid_options(given, error);
}

static cone_status place(void *user, cli_job *job, cone_error *error) {
  const cli_grid_options *given = user;
  if (given->dimension.count > 0) {
    cli_warn(&job->log, "--dimension is the old name of --size");
  }
  if (given->like) {
    CONE_TRY(cone_io_scan_add_file(&job->scan, given->like, error));
  }
  return job->grid_given || job->grid.size[0] == 0
             ? cli_apply_grid_options(given, &job->grid, error)
             : CONE_OK;
}

const cli_group cli_volume_group = {
    .title = "The volume",
    .flags = cli_grid_flags,
    .options_size = sizeof(cli_grid_options),
    .steps = {[CLI_STAGE_CHECK] = check, [CLI_STAGE_GRID] = place},
};
