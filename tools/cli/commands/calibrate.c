/* conebeam calibrate: --auto-centre without the reconstruction. */
#include <stdio.h>
#include <stdlib.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "recon/base/vector.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"
#include "recon/job/contact_sheet.h"
#include "tools/cli/calibration_flags.h"
#include "tools/cli/commands/commands.h"

enum { DEFAULT_TILES = 9 };

typedef struct options {
  const char *sheet;
  cli_integer count;
  cli_real step, height;
  int json;
} options;

static const cli_flag flags[] = {
    {"json", 0, NULL, cli_switch, offsetof(options, json), "print what was found as JSON"},
    {"sheet", 0, "FILE.png", cli_text, offsetof(options, sheet),
     "a contact sheet: one slice at offsets about the one that was found"},
    {"sheet-count", 0, "N", cli_count, offsetof(options, count), "how many offsets (default 9)"},
    {"sheet-step", 0, "PIXELS", cli_positive, offsetof(options, step),
     "from one to the next (default 1)"},
    {"sheet-height", 0, "MM", cli_number, offsetof(options, height),
     "of the slice along the axis, from the middle of the field of view (default 0)"},
    {0},
};

static const cli_usage usage = {
    .name = "conebeam calibrate",
    .arguments = "[SCAN_FOLDER]",
    .summary = "Finds the rotation axis, the detector's tilt and the direction of rotation. It "
               "takes the flags of 'conebeam fdk', but --output names an RTK geometry file.",
    .example = "conebeam calibrate scan_folder -o calibrated.xml --sheet offsets.png\n"
               "conebeam calibrate -g geometry.xml -p . -r projections.mha -o calibrated.xml",
    .most_words = 1,
};

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  if (job->output && !cone_io_has_extension(job->output, ".xml")) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--output: %s does not end in .xml",
                          job->output);
  }
  if (given->sheet && !cone_io_has_extension(given->sheet, ".png")) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--sheet: %s does not end in .png",
                          given->sheet);
  }
  if (job->preview) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--preview needs a volume; --sheet shows a slice");
  }
  if (given->count.value > CLI_MOST_TILES) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--sheet-count: %lld is over %d",
                          (long long)given->count.value, CLI_MOST_TILES);
  }
  const int shaped = given->count.given || given->step.given || given->height.given;
  CONE_TRY(cli_require("sheet", given->sheet || !shaped, error));
  return cli_demand_calibration(job, error);
}

/* Before the long read. */
static cone_status check_outputs(void *user, cli_job *job, cone_error *error) {
  const char *const paths[] = {job->output, ((const options *)user)->sheet};
  for (size_t index = 0; index < sizeof paths / sizeof *paths; ++index) {
    if (paths[index]) {
      CONE_TRY(cli_job_check_not_input(job, paths[index], error));
      CONE_TRY(cone_io_check_writable(paths[index], error));
    }
  }
  return CONE_OK;
}

static const cli_group group = {
    .title = "The result",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check, [CLI_STAGE_GRID] = check_outputs},
};

static void move_vector(double values[3], const cone_basis *axes, cone_vector origin) {
  cone_vector_store(cone_into(axes, cone_minus(cone_vector_load(values), origin)), values);
}

/* RTK's orbit is about y through the origin. The detector keeps its coordinates (u, v). */
static cone_status move_to_rtk_frame(const cone_geometry *geometry, const cone_orbit *orbit,
                                     cone_geometry **moved, cone_error *error) {
  const cone_vector axis = cone_vector_load(orbit->axis), ray = cone_vector_load(orbit->first_ray);
  const cone_vector centre = cone_vector_load(orbit->isocentre), zero = {0, 0, 0};
  const cone_basis axes = {cone_cross(axis, ray), axis, ray};
  const cone_beam beam = cone_geometry_beam(geometry);
  const int64_t count = cone_geometry_view_count(geometry);
  cone_detector unit = cone_detector_centred(1, 1, 1, 1);
  cone_view_vectors *views = calloc(count, sizeof *views);
  cone_status status = views ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t k = 0; status == CONE_OK && k < count; ++k) {
    status = cone_geometry_get_vectors(geometry, k, &unit, &views[k], error);
    move_vector(views[k].source, &axes, beam == CONE_BEAM_CONE ? centre : zero);
    move_vector(views[k].centre, &axes, centre);
    move_vector(views[k].column_step, &axes, zero);
    move_vector(views[k].row_step, &axes, zero);
  }
  if (status == CONE_OK) {
    status = cone_geometry_from_vectors(beam, views, count, 1, 1, moved, &unit, error);
  }
  free(views);
  return status;
}

static cone_status write_geometry(cli_job *job, cone_error *error) {
  const cone_detector *detector = &job->scan.stack.detector;
  cone_orbit orbit;
  CONE_TRY(cone_geometry_get_orbit(job->scan.geometry, detector, &orbit, error));
  if (orbit.axis[1] == 1 && cone_length(cone_vector_load(orbit.isocentre)) == 0) {
    return cone_geometry_write_rtk_xml(job->output, job->scan.geometry, error);
  }
  cone_geometry *moved = NULL;
  CONE_TRY(move_to_rtk_frame(job->scan.geometry, &orbit, &moved, error));
  const cone_status status = cone_geometry_write_rtk_xml(job->output, moved, error);
  cone_geometry_destroy(moved);
  if (status == CONE_OK) {
    cli_say(&job->log, "%s: is for pixels with --newspacing %.9g,%.9g --neworigin %.9g,%.9g",
            job->output, detector->spacing[0], detector->spacing[1], detector->origin[0],
            detector->origin[1]);
  }
  return status;
}

static cone_status calibrate(cli_job *job, cone_error *error) {
  CONE_TRY(cli_job_load(job, error));
  const options *given = cli_job_options(job, &group);
  if (job->output) {
    CONE_TRY(write_geometry(job, error));
  }
  if (given->json) {
    CONE_TRY(cli_json_print(
        json_pack("{s:i, s:o}", "version", 1, "calibration", cli_report_calibration(job)), error));
  }
  const cli_sheet sheet = {given->sheet, cli_integer_or(given->count, DEFAULT_TILES),
                           cli_real_or(given->step, 1), given->height.value,
                           cli_job_calibration(job)->offset};
  return sheet.path ? cli_write_contact_sheet(job, &sheet, error) : CONE_OK;
}

int cli_calibrate_command(int argc, char **argv) {
  return cli_job_command(&usage, &group, calibrate, argc, argv);
}
