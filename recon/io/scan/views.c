/* The first step: the views and the geometry, from a folder or from the files that settings name.
 */
#include "conebeam/io/files.h"
#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/flats/polarity.h"
#include "recon/io/readers/file_stack.h"
#include "recon/io/scan/methods/projections.h"
#include "recon/io/scanners/folder.h"
#include "recon/io/wrappers/view_cache.h"

static cone_io_optional optional(const cone_setting *setting) {
  return (cone_io_optional){setting->value, setting->given};
}

static cone_io_folder_options get_folder_options(const cone_scan *scan) {
  const cone_options *given = scan->options;
  return (cone_io_folder_options){
      .source_to_axis = given->sid.value,
      .source_to_detector = given->sdd.value,
      .pitch = {given->pixel.value, cone_item_or(&given->pixel, 1, given->pixel.value)},
      .parallel = given->parallel.given,
      .horizontal_axis = given->axis.value == CONE_AXIS_HORIZONTAL,
      .clockwise = given->clockwise.given,
      .counterclockwise = given->counterclockwise.given,
      .mirror = given->mirror.given,
      .is_helical = given->helix.is_auto || given->helix.value != 0,
      .arc = optional(&given->arc),
      .first_angle = optional(&given->first_angle),
      .axis_offset = optional(&given->axis_offset),
      .axis_tilt = optional(&given->axis_tilt),
      .axis_lean = optional(&given->axis_lean),
      .angles_path = given->angles.text,
      .vectors_path = given->vectors.text,
      .geometry_path = given->geometry.text,
      .pattern = cone_options_pattern(given),
      .reading = cone_options_reading(given),
      .dataset = given->dataset.text,
      .sinograms = given->sinograms.given,
      .ignored = given->ignore.text,
      .levels_given = {given->i0.value > 0, given->idark.given},
      .measures_levels = given->i0.given && given->i0.value == 0,
      .normalises = given->normalise.given || given->source_levels.given,
      .open_beam_given = given->i0.value > 0 || given->flat.given || given->nolineint.given,
      .dark_given = given->idark.given || given->dark.given || given->nolineint.given,
      .are_line_integrals = given->nolineint.given,
      .is_part = scan->whole != NULL,
      .growing = given->watch.given,
      .view_count = (int64_t)given->watch_views.value,
      .allocator = scan->host.lent.allocator,
      .logger = scan->host.logger};
}

/* `logger` may be NULL. */
static cone_status list_named_views(const cone_scan *scan, const cone_logger *logger,
                                    cone_io_file_list *list, cone_error *error) {
  const cone_io_file_pattern pattern = cone_options_pattern(scan->options);
  return cone_io_find_images(scan->options->path.text, &pattern, logger, list, error);
}

static cone_status list_views_so_far(void *user, cone_io_file_list *list, cone_error *error) {
  const cone_scan *scan = user;
  cone_io_folder_options options = get_folder_options(scan);
  options.logger = (cone_logger){0};
  return scan->folder ? cone_io_folder_views(scan->folder, &options, list, error)
                      : list_named_views(scan, NULL, list, error);
}

static cone_status open_listed(cone_scan *scan, const cone_io_file_list *list, cone_error *error) {
  const cone_options *given = scan->options;
  const char *const *paths = (const char *const *)list->paths;
  if (list->count == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: no image's name matches '%s'",
                          given->path.text, given->regexp.text);
  }
  /* Checked this early because an old volume would otherwise be reported as an odd projection. */
  if (given->output.given) {
    CONE_TRY(cone_io_check_not_input(given->output.text, paths, list->count, error));
  }
  cone_io_stack *stack = &scan->data.stack;
  CONE_TRY(cone_io_stack_open_as(paths, list->count, &scan->data.reading, &scan->data.allocator,
                                 stack, error));
  cone_log(&scan->host.logger, CONE_LOG_INFO,
           "projections: %lld views of %lld x %lld %s, from %s%s%s", (long long)stack->view_count,
           (long long)stack->detector.size[0], (long long)stack->detector.size[1],
           cone_io_type_name(stack->stored_type), paths[0], list->count > 1 ? " to " : "",
           list->count > 1 ? cone_io_base_name(paths[list->count - 1]) : "");
  return given->nolineint.given ? CONE_OK : cone_io_scan_settle_polarity(&scan->data, 0, error);
}

static cone_status open_named_views(cone_scan *scan, cone_error *error) {
  cone_io_file_list list;
  CONE_TRY(list_named_views(scan, &scan->host.logger, &list, error));
  const cone_status status = open_listed(scan, &list, error);
  cone_io_file_list_free(&list);
  return status;
}

static cone_status open_named_geometry(cone_scan *scan, cone_error *error) {
  const char *path = scan->options->geometry.text;
  cone_io_scan *data = &scan->data;
  *data = (cone_io_scan){.format = "RTK",
                         .centre_known = 1,
                         .reading = cone_options_reading(scan->options),
                         .logger = scan->host.logger,
                         .allocator = scan->host.lent.allocator};
  cone_default_corrections(&data->corrections);
  CONE_TRY(cone_geometry_read_rtk_xml(path, &data->geometry, error));
  return cone_io_scan_add_file(data, path, error);
}

static cone_status open_folder(cone_scan *scan, cone_error *error) {
  const cone_io_folder_options options = get_folder_options(scan);
  const cone_io_stack *stack = &scan->data.stack;
  CONE_TRY(cone_io_folder_open(scan->folder, &options, &scan->data, error));
  cone_log(&scan->host.logger, CONE_LOG_INFO, "projections: %lld views of %lld x %lld %s, as %s",
           (long long)cone_geometry_view_count(scan->data.geometry),
           (long long)stack->detector.size[0], (long long)stack->detector.size[1],
           cone_io_type_name(stack->stored_type), scan->data.format);
  return CONE_OK;
}

/* A folder's reader needs the first view, so that is waited for before the folder is opened. */
static cone_status open_live(cone_scan *scan, cone_error *error) {
  const cone_io_live_request request = {.user = scan,
                                        .list = list_views_so_far,
                                        .host = &scan->host,
                                        .reading = cone_options_reading(scan->options),
                                        .quiet_seconds = scan->options->watch_quiet.value,
                                        .timeout_seconds = scan->options->watch_timeout.value};
  cone_io_scan *data = &scan->data;
  CONE_TRY(cone_io_live_scan_open(&request, &scan->live, &data->stack, error));
  if (scan->folder) {
    cone_io_stack_close(&data->stack);
    CONE_TRY(open_folder(scan, error));
  }
  return cone_io_live_scan_extend(scan->live, cone_geometry_view_count(data->geometry),
                                  &data->stack, error);
}

cone_status cone_scan_open_views(cone_scan *scan, cone_error *error) {
  if (!scan->folder) {
    CONE_TRY(open_named_geometry(scan, error));
  }
  if (cone_scan_has_no_views(scan)) {
    cone_scan_open_no_views(scan);
    return CONE_OK;
  }
  return scan->options->watch.given ? open_live(scan, error)
         : scan->folder             ? open_folder(scan, error)
                                    : open_named_views(scan, error);
}

/* Views that are decoded or reworked as they are read are kept, if that leaves enough of the
 * budget. The system's own cache serves plain files as fast, and costs no first touch of memory. */
cone_status cone_scan_cache_views(cone_scan *scan, cone_error *error) {
  enum { LEAST_LEFT = 256 << 20 };

  const cone_options *given = scan->options;
  cone_io_stack *stack = &scan->data.stack;
  const int is_costly =
      stack->whole_views || given->bin.value > 1 || given->binning.given || given->radius.given;
  const int64_t bytes = cone_io_view_cache_bytes(stack);
  const int64_t budget = given->memory.given
                             ? (int64_t)given->memory.value
                             : cone_hal_free_memory() / 2 / scan->host.ranks.node_count;
  const int is_connected = scan->whole || scan->data.later_parts.count > 0;
  if (!is_costly || scan->live || is_connected ||
      bytes > cone_min(budget / 2, budget - LEAST_LEFT)) {
    return CONE_OK;
  }
  scan->data.cache_bytes = bytes;
  return cone_io_stack_cache(stack, error);
}

cone_status cone_scan_check_view_count(cone_scan *scan, cone_error *error) {
  const cone_options *given = scan->options;
  const long long views = scan->data.stack.view_count;
  const long long listed = cone_geometry_view_count(scan->data.geometry);
  if (views == listed) {
    return CONE_OK;
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "the projections in %s have %lld views, but %s has %lld",
                        scan->folder ? scan->folder : given->path.text, views,
                        given->geometry.given ? given->geometry.text : "the geometry", listed);
}
