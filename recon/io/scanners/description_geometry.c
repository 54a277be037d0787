/* From a description and the user's options to a geometry. */
#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/scanners/description.h"
#include "recon/io/scanners/repeated_view.h"
#include "recon/io/scanners/view_order.h"

#define FULL_TURN 360.0

/* The first option that only a turntable can follow, or NULL. */
static const char *turntable_option(const cone_io_folder_options *options) {
  const struct {
    int given;
    const char *name;
  } settings[] = {{options->source_to_axis > 0, "`sid`"},
                  {options->source_to_detector > 0, "`sdd`"},
                  {options->horizontal_axis, "`axis`"},
                  {options->clockwise, "`clockwise`"},
                  {options->counterclockwise, "`counterclockwise`"},
                  {options->arc.given, "`arc`"},
                  {options->first_angle.given, "`first_angle`"},
                  {options->axis_offset.given, "`axis_offset`"},
                  {options->axis_tilt.given, "`axis_tilt`"},
                  {options->axis_lean.given, "`axis_lean`"},
                  {options->angles_path != NULL, "`angles`"}};

  for (size_t k = 0; k < sizeof settings / sizeof *settings; ++k) {
    if (settings[k].given) {
      return settings[k].name;
    }
  }
  return NULL;
}

static cone_status check_count(const cone_io_description *description, int64_t listed,
                               const char *list, cone_error *error) {
  const cone_io_stack *stack = &description->scan->stack;
  if (listed == stack->view_count ||
      (description->options->growing && listed > stack->view_count)) {
    return CONE_OK;
  }
  const int several = stack->file_count > 1;
  return cone_error_set(
      error, CONE_INVALID_ARGUMENT, "%s: lists %lld views, but there are %lld in %s%s%s", list,
      (long long)listed, (long long)stack->view_count, cone_io_base_name(stack->files[0]),
      several ? " to " : "", several ? cone_io_base_name(stack->files[stack->file_count - 1]) : "");
}

static cone_status adopt_vectors(cone_io_description *description, int parallel,
                                 cone_error *error) {
  cone_io_scan *scan = description->scan;
  const int64_t size[2] = {scan->stack.detector.size[0], scan->stack.detector.size[1]};
  for (int64_t index = 0; index < description->listed; ++index) {
    cone_view_vectors *view = &description->vectors[index];
    for (int k = 0; k < 3; ++k) {
      view->column_step[k] /= description->vectors_span_image ? (double)size[0] : 1;
      view->row_step[k] /= description->vectors_span_image ? (double)size[1] : 1;
      view->centre[k] += description->pixel_shift[0] * view->column_step[k] +
                         description->pixel_shift[1] * view->row_step[k];
    }
    double *const parts[] = {view->source, view->centre, view->column_step, view->row_step};
    for (int part = 0; description->options->mirror && part < 4; ++part) {
      parts[part][0] = -parts[part][0];
    }
  }
  scan->is_mirrored = description->options->mirror;
  cone_geometry_destroy(scan->geometry);
  return cone_geometry_from_vectors(parallel ? CONE_BEAM_PARALLEL : CONE_BEAM_CONE,
                                    description->vectors, description->listed, size[0], size[1],
                                    &scan->geometry, &scan->stack.detector, error);
}

/* For vectors, and for a geometry that the reader has made. */
static cone_status follow_list(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  cone_io_scan *scan = description->scan;
  const char *list = options->vectors_path                             ? options->vectors_path
                     : options->geometry_path && !description->vectors ? options->geometry_path
                                                                       : description->path;
  const char *unused = turntable_option(options);
  if (!unused && description->vectors && options->pitch[0] > 0) {
    unused = "`pixel`";
  }
  if (!unused && options->parallel && !options->vectors_path) {
    unused = "`parallel`";
  }
  if (unused) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: places every view, so %s does not apply", list, unused);
  }
  if (description->vectors) {
    CONE_TRY(check_count(description, description->listed, list, error));
    return cone_io_blame(list, adopt_vectors(description, options->parallel, error), error);
  }
  if (options->pitch[0] > 0) {
    const int64_t *size = scan->stack.detector.size;
    scan->stack.detector =
        cone_detector_centred(size[0], size[1], options->pitch[0], options->pitch[1]);
  }
  return check_count(description, cone_geometry_view_count(scan->geometry), list, error);
}

static cone_status check_turntable(const cone_io_description *description, cone_error *error) {
  const cone_io_turntable *turntable = &description->turntable;
  const int missing[3] = {!turntable->parallel && !(turntable->source_to_axis > 0),
                          !turntable->parallel && !(turntable->source_to_detector > 0),
                          !(turntable->pitch[0] > 0 && turntable->pitch[1] > 0)};
  if (missing[0] || missing[1] || missing[2]) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: no metadata here give the whole geometry, so it needs%s%s%s",
                          description->path, missing[0] ? " `sid`" : "", missing[1] ? " `sdd`" : "",
                          missing[2] ? " `pixel`" : "");
  }
  if (!turntable->parallel && turntable->source_to_detector < turntable->source_to_axis) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the source is %g mm from the axis but only %g mm from the detector",
                          description->path, turntable->source_to_axis,
                          turntable->source_to_detector);
  }
  return CONE_OK;
}

static void override_turntable(const cone_io_folder_options *options,
                               cone_io_turntable *turntable) {
  if (options->source_to_axis > 0) {
    turntable->source_to_axis = options->source_to_axis;
    turntable->parallel = 0;
  }
  if (options->source_to_detector > 0) {
    turntable->source_to_detector = options->source_to_detector;
    turntable->parallel = 0;
  }
  if (options->pitch[0] > 0) {
    turntable->pitch[0] = options->pitch[0];
    turntable->pitch[1] = options->pitch[1];
  }
  turntable->parallel |= options->parallel;
  turntable->horizontal |= options->horizontal_axis;
  turntable->clockwise = options->clockwise || (turntable->clockwise && !options->counterclockwise);
  if (options->axis_offset.given) {
    turntable->axis_shift = 0;
    turntable->detector_shift[turntable->horizontal] =
        -options->axis_offset.value * turntable->pitch[turntable->horizontal];
  }
  if (options->axis_lean.given) {
    turntable->axis_pitch = 0;
    turntable->axis_lean = options->axis_lean.value;
  }
  if (options->axis_tilt.given) {
    turntable->axis_roll =
        turntable->bottom_up ? -options->axis_tilt.value : options->axis_tilt.value;
  }
}

/* Views that are spread over an arc, of which the last may repeat the first. */
static cone_status spread_views(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  cone_io_stack *stack = &description->scan->stack;
  const double arc = options->arc.given ? options->arc.value : FULL_TURN;
  int repeats = 0;
  if (options->growing && !description->listed) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: nothing says how many views will come; give `watch_views`",
                          description->path);
  }
  if (fabs(arc) == FULL_TURN && !options->growing) {
    CONE_TRY(cone_io_last_view_repeats_first(stack, &repeats, error));
  }
  if (repeats) {
    cone_warn(description->logger, "last-view-repeats",
              "%s: the last view repeats the first, and is left out", description->path);
    description->listed = --stack->view_count;
  }
  description->angle_step = arc / (double)description->listed;
  description->scan->turntable.arc_assumed = !options->arc.given;
  return CONE_OK;
}

static cone_status step_angles(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  const int64_t planned = description->planned ? description->planned : options->view_count;
  description->listed = options->growing ? planned : description->scan->stack.view_count;
  if (options->arc.given || description->angle_step == 0) {
    CONE_TRY(spread_views(description, error));
  }
  free(description->angles);
  if (!(description->angles = calloc((size_t)description->listed, sizeof *description->angles))) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t view = 0; view < description->listed; ++view) {
    description->angles[view] = description->first_angle + (double)view * description->angle_step;
  }
  return CONE_OK;
}

static cone_status settle_angles(cone_io_description *description, cone_error *error) {
  const cone_io_folder_options *options = description->options;
  if (!description->angles || (options->arc.given && !options->angles_path)) {
    CONE_TRY(step_angles(description, error));
  }
  const double shift =
      options->first_angle.given ? options->first_angle.value - description->angles[0] : 0;
  for (int64_t view = 0; view < description->listed; ++view) {
    description->angles[view] += shift;
  }
  return check_count(description, description->listed,
                     options->angles_path ? options->angles_path : description->path, error);
}

/* Where the axis is, as the setting `axis_offset` would say it. */
static double offset_as_setting(const cone_io_description *description,
                                const cone_io_turntable *turntable) {
  const int across = turntable->horizontal;
  const double shift = turntable->axis_shift * cone_io_turntable_magnification(turntable);
  return (shift - turntable->detector_shift[across]) / turntable->pitch[across] -
         description->pixel_shift[across];
}

static double tilt_as_setting(const cone_io_turntable *turntable) {
  return turntable->bottom_up ? -turntable->axis_roll : turntable->axis_roll;
}

/* `stated` is the turntable of the metadata. The angles are settled, and `pixel_shift` is still the
 * metadata's. */
static void record_settings(cone_io_description *description, cone_io_turntable stated) {
  const cone_io_folder_options *options = description->options;
  const cone_io_turntable *turntable = &description->turntable;
  cone_io_turntable_settings *settings = &description->scan->turntable;
  cone_io_folder_options untyped = *options;
  untyped.axis_offset.given = untyped.axis_tilt.given = 0;
  override_turntable(&untyped, &stated);
  const double offset = offset_as_setting(description, &stated);
  const double *angles = description->angles;
  settings->known = 1;
  settings->first_angle = angles[0];
  settings->clockwise = turntable->clockwise;
  settings->horizontal = turntable->horizontal;
  settings->axis_offset = options->axis_offset.given ? options->axis_offset.value : offset;
  settings->axis_tilt = tilt_as_setting(turntable);
  settings->offset_typed = settings->axis_offset - offset;
  settings->tilt_typed = settings->axis_tilt - tilt_as_setting(&stated);
  settings->arc_views =
      options->angles_path
          ? 0
          : copysign((double)description->listed, angles[description->listed > 1] - angles[0]);
  settings->direction_assumed = description->scan->format == cone_io_plain_folder.name &&
                                !options->clockwise && !options->counterclockwise;
}

static cone_status follow_turntable(cone_io_description *description, cone_error *error) {
  const cone_io_turntable stated = description->turntable;
  override_turntable(description->options, &description->turntable);
  CONE_TRY(check_turntable(description, error));
  CONE_TRY(settle_angles(description, error));
  record_settings(description, stated);
  if (description->options->axis_offset.given) {
    description->pixel_shift[description->turntable.horizontal] = 0;
  }
  if (!(description->vectors = calloc((size_t)description->listed, sizeof *description->vectors))) {
    return cone_io_out_of_memory(error);
  }
  const int64_t own_views = description->scan->stack.view_count;
  for (int64_t view = 0; view < description->listed; ++view) {
    cone_io_turntable turntable = description->turntable;
    const int64_t shifts = description->shift_count ? description->shift_count : own_views;
    for (int axis = 0; description->view_shifts && view < shifts && axis < 2; ++axis) {
      turntable.detector_shift[axis] += description->view_shifts[view][axis];
    }
    description->vectors[view] = cone_io_turntable_view(&turntable, description->angles[view]);
  }
  description->scan->centre_known |= description->options->axis_offset.given;
  return cone_io_blame(description->path,
                       adopt_vectors(description, description->turntable.parallel, error), error);
}

cone_status cone_io_description_make_geometry(cone_io_description *description, cone_error *error) {
  CONE_TRY(cone_io_description_load_lists(description, error));
  if ((!description->scan->geometry || description->options->vectors_path) &&
      !description->list_is_paired) {
    CONE_TRY(cone_io_description_pair_list(description, error));
  }
  const char *path = description->scan->geometry ? NULL : description->options->geometry_path;
  CONE_TRY(description->vectors || description->scan->geometry
               ? follow_list(description, error)
               : follow_turntable(description, error));
  if (!path) {
    return CONE_OK;
  }
  description->scan->turntable = (cone_io_turntable_settings){0};
  description->scan->is_mirrored = 0;
  CONE_TRY(cone_io_description_load_geometry(description, path, error));
  return check_count(description, cone_geometry_view_count(description->scan->geometry), path,
                     error);
}
