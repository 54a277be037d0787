/* A scan's grid: a folder's field of view or RTK's default, amended and then narrowed. */
#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/options/methods.h"
#include "recon/io/readers/image_file.h"
#include "recon/io/scan/methods/free_orbit.h"
#include "recon/io/scan/methods/named_images.h"
#include "recon/io/scan/methods/projections.h"
#include "recon/io/scan/parts/parts.h"

#define DEFAULT_SIZE 256

/* Calibration may widen the field of view by this share before the volume follows. So the volume is
 * the one that `info` announced, unless the scan turns out to be a half-fan one. */
#define TOLERATED_GROWTH 0.05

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

cone_status cone_options_amend_grid(const cone_options *options, cone_grid *grid,
                                    cone_error *error) {
  if (options->like.given) {
    return copy_grid(options->like.text, grid, error);
  }
  const int is_new = grid->size[0] == 0;
  const cone_grid old =
      is_new ? cone_grid_centred(DEFAULT_SIZE, DEFAULT_SIZE, DEFAULT_SIZE, 1) : *grid;
  const cone_setting *sizes = &options->size, *spacings = &options->spacing;
  *grid = old;
  for (int axis = 0; axis < 3; ++axis) {
    const double spacing =
        cone_item_or(spacings, axis, cone_item_or(spacings, 0, old.spacing[axis]));
    /* Other voxels alone still cover what a scanner's folder covered. */
    const double scale = is_new ? 1 : old.spacing[axis] / spacing;
    const double fitting = fmax(round((double)old.size[axis] * scale), 1);
    const double size = cone_item_or(sizes, axis, cone_item_or(sizes, 0, fitting));
    if (size > CONE_MAX_GRID_SIZE) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "a size of %.0f is over the limit of %d a side", size,
                            CONE_MAX_GRID_SIZE);
    }
    grid->spacing[axis] = spacing;
    grid->size[axis] = (int64_t)size;
  }
  const int is_turned = options->direction.given;
  if (is_turned && !is_new) {
    memcpy(grid->direction, options->direction.values, sizeof grid->direction);
  }
  for (int axis = 0; axis < 3; ++axis) {
    const double centre = old.origin[axis] + half_diagonal(&old, axis);
    grid->origin[axis] = cone_item_or(&options->origin, axis, centre - half_diagonal(grid, axis));
  }
  if (is_turned && is_new) { /* RTK's default origin ignores the direction */
    memcpy(grid->direction, options->direction.values, sizeof grid->direction);
  }
  return CONE_OK;
}

static cone_status keep(cone_grid *grid, int index, const char *setting, double first, double last,
                        cone_error *error) {
  if (first > last || last >= (double)grid->size[index]) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "`%s`: %.0f to %.0f is no range within the volume's 0 to %lld", setting,
                          first, last, (long long)grid->size[index] - 1);
  }
  for (int axis = 0; axis < 3; ++axis) {
    grid->origin[axis] += grid->direction[3 * axis + index] * grid->spacing[index] * first;
  }
  grid->size[index] = (int64_t)(last - first) + 1;
  return CONE_OK;
}

static cone_status narrow(const cone_options *given, cone_grid *grid, cone_error *error) {
  const double *region = given->region.values, *slices = given->slices.values;
  if (given->region.given) {
    CONE_TRY(keep(grid, 0, "region", region[0], region[1], error));
    CONE_TRY(keep(grid, 1, "region", region[2], region[3], error));
  }
  return given->slices.given
             ? keep(grid, 2, "slices", slices[0], slices[given->slices.count - 1], error)
             : CONE_OK;
}

/* `size` and `origin` speak of the world's axes, as they do without a folder. */
static cone_status place_volume(cone_scan *scan, const cone_orbit *field, cone_error *error) {
  const int is_amended = cone_options_amend_a_grid(scan->options);
  cone_grid *grid = &scan->volume_grid;
  *grid = (cone_grid){0};
  if (scan->folder && cone_scan_has_free_orbit(scan)) {
    const cone_status status = cone_scan_cover_rays(scan, grid, error);
    CONE_TRY(is_amended ? CONE_OK : cone_io_blame(scan->folder, status, error));
  } else if (scan->folder) {
    const cone_grid_rule rule = is_amended ? CONE_GRID_ALONG_WORLD : CONE_GRID_ALONG_AXIS;
    cone_orbit whole = *field;
    whole.field_bottom -= cone_scan_part_span(scan) / 2;
    whole.field_top += cone_scan_part_span(scan) / 2;
    CONE_TRY(cone_io_blame(scan->folder, cone_default_grid(&whole, rule, grid, error), error));
  }
  if (is_amended || !scan->folder) {
    CONE_TRY(cone_options_amend_grid(scan->options, grid, error));
  }
  return cone_scan_take_input_grid(scan, grid, error);
}

static cone_status place(cone_scan *scan, const cone_orbit *field, cone_error *error) {
  if (scan->options->dimension.text) {
    cone_log(&scan->host.logger, CONE_LOG_WARNING, "`dimension` is the old name of `size`");
  }
  CONE_TRY(place_volume(scan, field, error));
  scan->grid = scan->volume_grid;
  if (cone_options_task(scan->options) == CONE_TASK_PROJECT) {
    CONE_TRY(cone_scan_projection_grid(scan, &scan->grid, error));
  }
  return narrow(scan->options, &scan->grid, error);
}

static cone_status get_orbit(const cone_scan *scan, cone_orbit *orbit, cone_error *error) {
  *orbit = (cone_orbit){0};
  const cone_status status =
      scan->folder && !cone_scan_has_free_orbit(scan)
          ? cone_geometry_get_orbit(scan->data.geometry, &scan->data.stack.detector, orbit, error)
          : CONE_OK;
  return cone_io_blame(scan->folder, status, error);
}

/* The field of view without the offset and the tilt that the user typed. It is what a search for
 * the axis starts from, so that typing the result of that search gives the same grid. */
static cone_status get_untyped_field(const cone_scan *scan, cone_orbit *field, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  const cone_calibration undo = {.struct_size = sizeof undo,
                                 .offset =
                                     -data->turntable.offset_typed / cone_scan_binning_across(scan),
                                 .tilt = data->turntable.tilt_typed * CONE_PI / 180};
  CONE_TRY(get_orbit(scan, field, error));
  if ((undo.offset == 0 && undo.tilt == 0) || cone_scan_has_free_orbit(scan)) {
    return CONE_OK;
  }
  cone_geometry *untyped;
  CONE_TRY(cone_calibration_apply(&undo, data->geometry, &data->stack.detector, &untyped, error));
  const cone_status status = cone_geometry_get_orbit(untyped, &data->stack.detector, field, error);
  cone_geometry_destroy(untyped);
  return cone_io_blame(scan->folder, status, error);
}

cone_status cone_scan_cover_field(cone_scan *scan, cone_error *error) {
  CONE_TRY(get_untyped_field(scan, &scan->field, error));
  return cone_scan_follow_field(scan, error);
}

cone_status cone_scan_follow_field(cone_scan *scan, cone_error *error) {
  cone_orbit orbit;
  CONE_TRY(get_orbit(scan, &orbit, error));
  const int has_grown = !scan->options->nodisplaced.given && !scan->half_fan_is_needless &&
                        orbit.field_radius > scan->field.field_radius * (1 + TOLERATED_GROWTH);
  return place(scan, has_grown ? &orbit : &scan->field, error);
}
