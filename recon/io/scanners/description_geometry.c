/* From a draft and the user's options to a geometry. */
#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/air_level.h"
#include "recon/io/scanners/description.h"

#define FULL_TURN 360.0

/* The first option that only a rig can follow, or NULL. */
static const char *rig_option(const cone_io_folder_options *options) {
  const struct {
    int given;
    const char *name;
  } flags[] = {{options->source_to_axis > 0, "--sid"},
               {options->source_to_detector > 0, "--sdd"},
               {options->horizontal_axis, "--axis"},
               {options->clockwise, "--clockwise"},
               {options->counterclockwise, "--counterclockwise"},
               {options->arc.given, "--arc"},
               {options->first_angle.given, "--first-angle"},
               {options->axis_offset.given, "--axis-offset"},
               {options->axis_tilt.given, "--axis-tilt"},
               {options->angles_path != NULL, "--angles"}};

  for (size_t k = 0; k < sizeof flags / sizeof *flags; ++k) {
    if (flags[k].given) {
      return flags[k].name;
    }
  }
  return NULL;
}

static cone_status check_count(const cone_io_draft *draft, int64_t listed, const char *list,
                               cone_error *error) {
  const cone_io_stack *stack = &draft->scan->stack;
  if (listed == stack->view_count || (draft->options->growing && listed > stack->view_count)) {
    return CONE_OK;
  }
  const int several = stack->file_count > 1;
  return cone_error_set(
      error, CONE_INVALID_ARGUMENT, "%s: lists %lld views, but there are %lld in %s%s%s", list,
      (long long)listed, (long long)stack->view_count, cone_io_base_name(stack->files[0]),
      several ? " to " : "", several ? cone_io_base_name(stack->files[stack->file_count - 1]) : "");
}

static cone_status adopt_vectors(cone_io_draft *draft, int parallel, cone_error *error) {
  cone_io_scan *scan = draft->scan;
  const int64_t size[2] = {scan->stack.detector.size[0], scan->stack.detector.size[1]};
  for (int64_t index = 0; index < draft->listed; ++index) {
    cone_view_vectors *view = &draft->vectors[index];
    for (int k = 0; k < 3; ++k) {
      view->column_step[k] /= draft->vectors_span_image ? (double)size[0] : 1;
      view->row_step[k] /= draft->vectors_span_image ? (double)size[1] : 1;
      view->centre[k] +=
          draft->pixel_shift[0] * view->column_step[k] + draft->pixel_shift[1] * view->row_step[k];
    }
  }
  cone_geometry_destroy(scan->geometry);
  return cone_geometry_from_vectors(parallel ? CONE_BEAM_PARALLEL : CONE_BEAM_CONE, draft->vectors,
                                    draft->listed, size[0], size[1], &scan->geometry,
                                    &scan->stack.detector, error);
}

/* For vectors, and for a geometry that the reader has made. */
static cone_status follow_list(cone_io_draft *draft, cone_error *error) {
  const cone_io_folder_options *options = draft->options;
  cone_io_scan *scan = draft->scan;
  const char *list = options->vectors_path                       ? options->vectors_path
                     : options->geometry_path && !draft->vectors ? options->geometry_path
                                                                 : draft->path;
  const char *unused = rig_option(options);
  if (!unused && draft->vectors && options->pitch[0] > 0) {
    unused = "--pixel";
  }
  if (!unused && options->parallel && !options->vectors_path) {
    unused = "--parallel";
  }
  if (unused) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: places every view, so %s does not apply", list, unused);
  }
  if (draft->vectors) {
    CONE_TRY(check_count(draft, draft->listed, list, error));
    return cone_io_blame(list, adopt_vectors(draft, options->parallel, error), error);
  }
  if (options->pitch[0] > 0) {
    const int64_t *size = scan->stack.detector.size;
    scan->stack.detector =
        cone_detector_centred(size[0], size[1], options->pitch[0], options->pitch[1]);
  }
  return check_count(draft, cone_geometry_view_count(scan->geometry), list, error);
}

static cone_status check_rig(const cone_io_draft *draft, cone_error *error) {
  const cone_io_rig *rig = &draft->rig;
  const int missing[3] = {!rig->parallel && !(rig->source_to_axis > 0),
                          !rig->parallel && !(rig->source_to_detector > 0),
                          !(rig->pitch[0] > 0 && rig->pitch[1] > 0)};
  if (missing[0] || missing[1] || missing[2]) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: no metadata here give the whole geometry, so it needs%s%s%s",
                          draft->path, missing[0] ? " --sid" : "", missing[1] ? " --sdd" : "",
                          missing[2] ? " --pixel" : "");
  }
  if (!rig->parallel && rig->source_to_detector < rig->source_to_axis) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the source is %g mm from the axis but only %g mm from the detector",
                          draft->path, rig->source_to_axis, rig->source_to_detector);
  }
  return CONE_OK;
}

static void override_rig(const cone_io_folder_options *options, cone_io_rig *rig) {
  if (options->source_to_axis > 0) {
    rig->source_to_axis = options->source_to_axis;
    rig->parallel = 0;
  }
  if (options->source_to_detector > 0) {
    rig->source_to_detector = options->source_to_detector;
    rig->parallel = 0;
  }
  if (options->pitch[0] > 0) {
    rig->pitch[0] = options->pitch[0];
    rig->pitch[1] = options->pitch[1];
  }
  rig->parallel |= options->parallel;
  rig->horizontal |= options->horizontal_axis;
  rig->clockwise = options->clockwise || (rig->clockwise && !options->counterclockwise);
  if (options->axis_offset.given) {
    rig->axis_shift = 0;
    rig->detector_shift[rig->horizontal] =
        -options->axis_offset.value * rig->pitch[rig->horizontal];
  }
  if (options->axis_tilt.given) {
    rig->axis_roll = rig->bottom_up ? -options->axis_tilt.value : options->axis_tilt.value;
  }
}

/* Views that are spread over an arc, of which the last may repeat the first. */
static cone_status spread_views(cone_io_draft *draft, cone_error *error) {
  const cone_io_folder_options *options = draft->options;
  cone_io_stack *stack = &draft->scan->stack;
  const double arc = options->arc.given ? options->arc.value : FULL_TURN;
  int repeats = 0;
  if (options->growing && !draft->listed) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: nothing says how many views will come; give --watch-views",
                          draft->path);
  }
  if (fabs(arc) == FULL_TURN && !options->growing) {
    CONE_TRY(cone_io_last_view_repeats_first(stack, &repeats, error));
  }
  if (repeats) {
    cone_io_draft_warn(draft, "%s: the last view repeats the first, and is left out", draft->path);
    draft->listed = --stack->view_count;
  }
  draft->angle_step = arc / (double)draft->listed;
  return CONE_OK;
}

static cone_status step_angles(cone_io_draft *draft, cone_error *error) {
  const cone_io_folder_options *options = draft->options;
  const int64_t planned = draft->planned ? draft->planned : options->view_count;
  draft->listed = options->growing ? planned : draft->scan->stack.view_count;
  if (options->arc.given || draft->angle_step == 0) {
    CONE_TRY(spread_views(draft, error));
  }
  free(draft->angles);
  if (!(draft->angles = calloc((size_t)draft->listed, sizeof *draft->angles))) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t view = 0; view < draft->listed; ++view) {
    draft->angles[view] = draft->first_angle + (double)view * draft->angle_step;
  }
  return CONE_OK;
}

static cone_status settle_angles(cone_io_draft *draft, cone_error *error) {
  const cone_io_folder_options *options = draft->options;
  if (!draft->angles || (options->arc.given && !options->angles_path)) {
    CONE_TRY(step_angles(draft, error));
  }
  const double shift =
      options->first_angle.given ? options->first_angle.value - draft->angles[0] : 0;
  for (int64_t view = 0; view < draft->listed; ++view) {
    draft->angles[view] += shift;
  }
  return check_count(draft, draft->listed,
                     options->angles_path ? options->angles_path : draft->path, error);
}

static cone_status follow_rig(cone_io_draft *draft, cone_error *error) {
  override_rig(draft->options, &draft->rig);
  CONE_TRY(check_rig(draft, error));
  if (draft->options->axis_offset.given) {
    draft->pixel_shift[draft->rig.horizontal] = 0;
  }
  CONE_TRY(settle_angles(draft, error));
  if (!(draft->vectors = calloc((size_t)draft->listed, sizeof *draft->vectors))) {
    return cone_io_out_of_memory(error);
  }
  for (int64_t view = 0; view < draft->listed; ++view) {
    cone_io_rig rig = draft->rig;
    for (int axis = 0; draft->view_shifts && axis < 2; ++axis) {
      rig.detector_shift[axis] += draft->view_shifts[view][axis];
    }
    draft->vectors[view] = cone_io_rig_view(&rig, draft->angles[view]);
  }
  draft->scan->centre_known |= draft->options->axis_offset.given;
  return cone_io_blame(draft->path, adopt_vectors(draft, draft->rig.parallel, error), error);
}

cone_status cone_io_draft_make_geometry(cone_io_draft *draft, cone_error *error) {
  CONE_TRY(cone_io_draft_load_lists(draft, error));
  const char *path = draft->scan->geometry ? NULL : draft->options->geometry_path;
  CONE_TRY(draft->vectors || draft->scan->geometry ? follow_list(draft, error)
                                                   : follow_rig(draft, error));
  if (!path) {
    return CONE_OK;
  }
  CONE_TRY(cone_io_draft_load_geometry(draft, path, error));
  return check_count(draft, cone_geometry_view_count(draft->scan->geometry), path, error);
}
