/* SCAN_FOLDER, and the flags that say what its metadata do not. */
#include "tools/cli/folder_flags.h"

#include "hal/base.h"
#include "recon/io/files/files.h"

enum { AXIS_VERTICAL, AXIS_HORIZONTAL };

typedef struct options {
  cli_real source_to_axis, source_to_detector, arc, first_angle, axis_offset, axis_tilt;
  cli_list pitch;
  cli_integer axis;
  int parallel, clockwise, counterclockwise;
  const char *angles, *vectors, *ignored;
} options;

static const cli_flag flags[] = {
    {"sid", 0, "MM", cli_positive, offsetof(options, source_to_axis),
     "the distance from the source to the rotation axis"},
    {"sdd", 0, "MM", cli_positive, offsetof(options, source_to_detector),
     "the distance from the source to the detector"},
    {"parallel", 0, NULL, cli_switch, offsetof(options, parallel),
     "the beam is parallel, and needs neither"},
    {"pixel", 0, "MM[,MM]", cli_positives, offsetof(options, pitch),
     "the pitch of the columns, and of the rows if it differs"},
    {"axis", 0, "vertical|horizontal", cli_choice, offsetof(options, axis),
     "how the rotation axis lies in the images (default vertical)"},
    {"axis-offset", 0, "PIXELS", cli_number, offsetof(options, axis_offset),
     "how far past the middle column (or row) it lies, before any binning"},
    {"axis-tilt", 0, "DEGREES", cli_number, offsetof(options, axis_tilt),
     "how far it leans clockwise in the images"},
    {"arc", 0, "DEGREES", cli_number, offsetof(options, arc),
     "the number of views times the step between them (default 360)"},
    {"first-angle", 0, "DEGREES", cli_number, offsetof(options, first_angle),
     "the angle of the first view (default 0)"},
    {"angles", 0, "FILE", cli_text, offsetof(options, angles), "a list of each view's angle"},
    {"clockwise", 0, NULL, cli_switch, offsetof(options, clockwise),
     "the object turns clockwise, seen from above"},
    {"counterclockwise", 0, NULL, cli_switch, offsetof(options, counterclockwise),
     "it turns the other way (the default without metadata)"},
    {"vectors", 0, "FILE", cli_text, offsetof(options, vectors),
     "ASTRA's 12 numbers for each view, in place of all of these"},
    {"ignore", 0, "NAME,...", cli_text, offsetof(options, ignored),
     "reconstruct without metadata that would be refused"},
    {0},
};

static cone_io_optional optional(cli_real field) {
  return (cone_io_optional){field.value, field.given};
}

cone_io_folder_options cli_folder_options(const cli_job *job) {
  const options *given = cli_job_options(job, &cli_folder_group);
  return (cone_io_folder_options){
      .source_to_axis = given->source_to_axis.value,
      .source_to_detector = given->source_to_detector.value,
      .pitch = {given->pitch.values[0], cli_item_or(&given->pitch, 1, given->pitch.values[0])},
      .parallel = given->parallel,
      .horizontal_axis = given->axis.value == AXIS_HORIZONTAL,
      .clockwise = given->clockwise,
      .counterclockwise = given->counterclockwise,
      .arc = optional(given->arc),
      .first_angle = optional(given->first_angle),
      .axis_offset = optional(given->axis_offset),
      .axis_tilt = optional(given->axis_tilt),
      .angles_path = given->angles,
      .vectors_path = given->vectors,
      .geometry_path = job->geometry_path,
      .pattern = job->pattern,
      .ignored = given->ignored,
      .open_beam_given = job->open_beam_given,
      .dark_given = job->dark_given,
      .logger = job->settings.logger};
}

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  const int distances = given->source_to_axis.given || given->source_to_detector.given;
  const int any = distances || given->parallel || given->pitch.count || given->axis.given ||
                  given->axis_offset.given || given->axis_tilt.given || given->arc.given ||
                  given->first_angle.given || given->angles || given->clockwise ||
                  given->counterclockwise || given->vectors || given->ignored;

  const struct {
    int applies;
    const char *message;
  } faults[] = {
      {any && job->projections_path,
       "--sid, --pixel, --angles and the like describe a SCAN_FOLDER; give the folder in place of "
       "--path"},
      {given->parallel && distances, "--parallel cannot be given with --sid or --sdd"},
      {given->clockwise && given->counterclockwise,
       "--clockwise cannot be given with --counterclockwise"},
      {given->angles && given->arc.given, "--angles cannot be given with --arc"},
      {given->vectors && job->geometry_path, "--vectors cannot be given with --geometry"},
      {given->arc.given && given->arc.value == 0, "--arc is 0"}};

  for (size_t index = 0; index < sizeof faults / sizeof faults[0]; ++index) {
    if (faults[index].applies) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s", faults[index].message);
    }
  }
  return cli_check_list("pixel", &given->pitch, 1, 2, error);
}

static cone_status open_folder(void *user, cli_job *job, cone_error *error) {
  (void)user;
  cone_io_scan *scan = &job->scan;
  if (!job->folder || scan->stack.source.read) {
    return CONE_OK;
  }
  const cone_io_folder_options request = cli_folder_options(job);
  cone_io_scan_close(scan);
  CONE_TRY(cone_io_folder_open(job->folder, &request, scan, error));
  cli_note(&job->log, "projections: %lld views of %lld x %lld %s, as %s",
           (long long)scan->stack.view_count, (long long)scan->stack.detector.size[0],
           (long long)scan->stack.detector.size[1], cone_io_type_name(scan->stack.stored_type),
           scan->format);
  return CONE_OK;
}

const cli_group cli_folder_group = {
    .title = "A scan folder: what its metadata lack, or have wrong",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check, [CLI_STAGE_OPEN] = open_folder},
};
