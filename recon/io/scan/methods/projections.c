#include "recon/io/scan/methods/projections.h"

#include <stdlib.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/options/methods.h"

static cone_status read_nothing(void *user, const cone_region *region, void *pixels,
                                cone_error *error) {
  (void)user, (void)region, (void)pixels;
  return cone_error_set(error, CONE_INVALID_STATE, "the scan has a geometry, but no views");
}

void cone_scan_open_no_views(cone_scan *scan) {
  scan->data.stack = (cone_io_stack){
      .source = {.struct_size = sizeof(cone_source), .type = CONE_FLOAT32, .read = read_nothing},
      .detector = cone_detector_centred(1, 1, 1, 1),
      .view_count = cone_geometry_view_count(scan->data.geometry),
      .stored_type = CONE_FLOAT32,
      .allocator = scan->data.allocator};
}

int cone_scan_has_no_views(const cone_scan *scan) {
  return !scan->folder && !scan->options->path.given;
}

cone_status cone_scan_projection_grid(cone_scan *scan, cone_grid *grid, cone_error *error) {
  cone_io_stack *stack = &scan->data.stack;
  if (cone_scan_has_no_views(scan)) {
    *grid = (cone_grid){0};
    CONE_TRY(cone_options_amend_grid(scan->options, grid, error));
    stack->detector = cone_io_detector_of(grid);
  } else {
    const cone_detector *pixels = &stack->detector;
    const double *turn = pixels->direction;
    *grid = (cone_grid){.size = {pixels->size[0], pixels->size[1]},
                        .spacing = {pixels->spacing[0], pixels->spacing[1], 1},
                        .origin = {pixels->origin[0], pixels->origin[1], 0},
                        .direction = {turn[0], turn[1], 0, turn[2], turn[3], 0, 0, 0, 1}};
  }
  grid->size[2] = stack->view_count;
  return CONE_OK;
}

cone_status cone_scan_projected_geometry(const cone_scan *scan, cone_geometry **geometry,
                                         cone_error *error) {
  const int64_t count = scan->grid.size[2];
  int64_t *views = calloc(count, sizeof *views);
  if (!views) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t index = 0; index < count; index++) {
    views[index] = (int64_t)scan->options->slices.value + index;
  }
  const cone_status status =
      cone_geometry_select(scan->data.geometry, views, count, geometry, error);
  free(views);
  return status;
}

int cone_scan_needs_geometry_file(const cone_scan *scan) {
  const cone_options *given = scan->options;
  return cone_options_task(given) == CONE_TASK_PROJECT &&
         (!cone_scan_has_no_views(scan) || given->slices.given || given->skip_views.given);
}

cone_status cone_scan_write_projected_geometry(const cone_scan *scan, const char *path,
                                               cone_error *error) {
  const cone_logger *logger = &scan->host.logger;
  cone_geometry *geometry = NULL;
  CONE_TRY(cone_scan_projected_geometry(scan, &geometry, error));
  const cone_status status = cone_geometry_write_rtk_xml(path, geometry, error);
  cone_geometry_destroy(geometry);
  if (status == CONE_UNSUPPORTED) {
    cone_log(logger, CONE_LOG_WARNING, "the geometry is not written: %s", error->message);
    return CONE_OK;
  }
  if (status == CONE_OK) {
    const cone_grid *grid = &scan->grid;
    cone_log(logger, CONE_LOG_NOTICE,
             "%s: is the projections' `geometry`, for pixels with `newspacing` %.9g,%.9g "
             "`neworigin` %.9g,%.9g",
             path, grid->spacing[0], grid->spacing[1], grid->origin[0], grid->origin[1]);
  }
  return status;
}
