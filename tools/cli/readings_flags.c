/* rtkfdk's flags for turning a detector's readings into line integrals, in the order that they act.
 */
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/flats.h"
#include "recon/io/scan/stack_steps.h"
#include "tools/cli/estimates.h"
#include "tools/cli/job.h"

#define DEFAULT_AIR_THRESHOLD 32000
#define DEFAULT_LEAST_READING 20

typedef struct options {
  cli_list spacing, origin, direction, lower_crop, upper_crop, radius, binning, polynomial;
  cli_real multiplier, scatter_ratio, least_reading, air_threshold, open_beam, dark_level;
  int no_logarithm;
} options;

static const cli_flag flags[] = {
    {"newspacing", 0, "U,V", cli_positives, offsetof(options, spacing),
     "the pixel pitch in mm, in place of the files'"},
    {"neworigin", 0, "U,V", cli_numbers, offsetof(options, origin),
     "the position of the first pixel in mm; TIFF and PNG files say 0,0"},
    {"newdirection", 0, "M1,...,M9", cli_numbers, offsetof(options, direction),
     "the direction matrix, row by row"},
    {"lowercrop", 0, "I,J,K", cli_indices, offsetof(options, lower_crop),
     "drop the first columns, rows and views"},
    {"uppercrop", 0, "I,J,K", cli_indices, offsetof(options, upper_crop),
     "drop the last columns, rows and views"},
    {"radius", 0, "I,J,K", cli_indices, offsetof(options, radius),
     "replace outliers by the median of a box of this half-size"},
    {"multiplier", 0, "X", cli_not_negative, offsetof(options, multiplier),
     "standard deviations that make an outlier (default 1)"},
    {"binning", 0, "I,J,K", cli_counts, offsetof(options, binning),
     "average blocks of pixels; missing components are 1"},
    {"spr", 0, "X", cli_not_negative, offsetof(options, scatter_ratio),
     "subtract scatter, given its ratio to the primary beam"},
    {"nonneg", 0, "LEVEL", cli_number, offsetof(options, least_reading),
     "the lowest reading after that (default 20)"},
    {"airthres", 0, "LEVEL", cli_number, offsetof(options, air_threshold),
     "brighter readings are air, which does not scatter (default 32000)"},
    {"i0", 0, "LEVEL", cli_not_negative, offsetof(options, open_beam),
     "the open beam's reading (default 65535 for uint16; other types are taken as line integrals); "
     "0 estimates it in each view"},
    {"idark", 0, "LEVEL", cli_number, offsetof(options, dark_level),
     "the reading with no beam (default 0)"},
    {"nolineint", 0, NULL, cli_switch, offsetof(options, no_logarithm), "take no logarithm"},
    {"wpc", 0, "C0,C1,...", cli_numbers, offsetof(options, polynomial),
     "a polynomial of the line integrals, against beam hardening"},
    {0},
};

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  job->open_beam_given = given->open_beam.given || given->no_logarithm;
  job->dark_given = given->dark_level.given || given->no_logarithm;
  CONE_TRY(cli_check_list("newspacing", &given->spacing, 1, 3, error));
  CONE_TRY(cli_check_list("neworigin", &given->origin, 1, 3, error));
  CONE_TRY(cli_check_list("newdirection", &given->direction, 9, 9, error));
  CONE_TRY(cli_check_list("lowercrop", &given->lower_crop, 1, 3, error));
  CONE_TRY(cli_check_list("uppercrop", &given->upper_crop, 1, 3, error));
  CONE_TRY(cli_check_list("radius", &given->radius, 1, 3, error));
  CONE_TRY(cli_check_list("binning", &given->binning, 1, 3, error));
  if (given->open_beam.value > 0 && given->open_beam.value <= given->dark_level.value) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--i0 %g is not above --idark %g",
                          given->open_beam.value, given->dark_level.value);
  }
  return CONE_OK;
}

static void replace_placement(const options *given, cone_detector *detector) {
  for (int axis = 0; axis < 2; ++axis) {
    if (given->spacing.count > 0) {
      detector->spacing[axis] = cli_item_or(&given->spacing, axis, given->spacing.values[0]);
    }
    if (given->origin.count > 0) {
      detector->origin[axis] = cli_item_or(&given->origin, axis, given->origin.values[0]);
    }
    for (int column = 0; given->direction.count > 0 && column < 2; ++column) {
      detector->direction[2 * axis + column] = given->direction.values[3 * axis + column];
    }
  }
}

/* Returns nonzero if any component differs from `otherwise`. */
static int get_triple(const cli_list *list, int64_t otherwise, int64_t triple[3]) {
  for (int axis = 0; axis < 3; ++axis) {
    triple[axis] = (int64_t)cli_item_or(list, axis, (double)otherwise);
  }
  return triple[0] != otherwise || triple[1] != otherwise || triple[2] != otherwise;
}

/* Blocks begin at multiples of the factors in the index of the files, before any crop. */
static cone_status bin(cone_io_scan *scan, const int64_t cropped[3], const int64_t factors[3],
                       cone_error *error) {
  int64_t incomplete[3];
  for (int axis = 0; axis < 3; ++axis) {
    incomplete[axis] = cone_round_up(cropped[axis], factors[axis]) - cropped[axis];
  }
  CONE_TRY(cone_io_scan_crop(scan, incomplete, (const int64_t[3]){0}, error));
  return cone_io_scan_bin(scan, factors, error);
}

static cone_status resample(const options *given, cone_io_scan *scan, cone_error *error) {
  const int64_t border = scan->stack.border;
  int64_t lower[3] = {border, border, 0}, upper[3] = {border, border, 0}, radius[3], factors[3];
  const int has_crop = given->lower_crop.count > 0 || given->upper_crop.count > 0;
  if (has_crop) {
    get_triple(&given->lower_crop, 0, lower);
    get_triple(&given->upper_crop, 0, upper);
  }
  if (has_crop || border > 0) {
    CONE_TRY(cone_io_scan_crop(scan, lower, upper, error));
  }
  if (get_triple(&given->radius, 0, radius)) {
    CONE_TRY(cone_io_stack_median(&scan->stack, radius, cli_real_or(given->multiplier, 1), error));
  }
  return get_triple(&given->binning, 1, factors) ? bin(scan, lower, factors, error) : CONE_OK;
}

static cone_status remove_scatter(const options *given, cone_io_scan *scan, cone_error *error) {
  if (given->scatter_ratio.value == 0 && !given->least_reading.given) {
    return CONE_OK;
  }
  if (!scan->corrections.logarithm && scan->stack.open_beam == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--spr and --nonneg act on readings, and %s pixels are line integrals "
                          "unless --i0 is given",
                          cone_io_type_name(scan->stack.stored_type));
  }
  const cone_io_scatter scatter = {given->scatter_ratio.value,
                                   cli_real_or(given->air_threshold, DEFAULT_AIR_THRESHOLD),
                                   cli_real_or(given->least_reading, DEFAULT_LEAST_READING)};
  return cone_io_stack_remove_scatter(&scan->stack, &scatter, error);
}

static void set_levels(const options *given, cli_job *job) {
  cone_corrections *corrections = &job->scan.corrections;
  if (!job->folder && !corrections->logarithm && job->scan.stack.open_beam > 0) {
    corrections->logarithm = 1;
    corrections->open_beam = job->scan.stack.open_beam;
  }
  if (given->open_beam.given) {
    /* A level that the user gives replaces all that a folder had to say about the open beam. */
    cone_io_scan_drop_flats(&job->scan);
    corrections->logarithm = 1;
  }
  if (given->open_beam.value > 0) {
    corrections->open_beam = given->open_beam.value;
  }
  if (given->dark_level.given) {
    free((void *)corrections->dark);
    corrections->dark = NULL;
    corrections->dark_level = given->dark_level.value;
    corrections->logarithm |= given->dark_level.value != 0;
  }
  corrections->logarithm &= !given->no_logarithm;
}

static cone_status prepare(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  cone_io_scan *scan = &job->scan;
  replace_placement(given, &scan->stack.detector);
  set_levels(given, job);
  CONE_TRY(resample(given, scan, error));
  CONE_TRY(remove_scatter(given, scan, error));
  return given->polynomial.count > 0 ? cone_io_scan_set_polynomial(scan, given->polynomial.values,
                                                                   given->polynomial.count, error)
                                     : CONE_OK;
}

static cone_status estimate(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  cone_io_scan *scan = &job->scan;
  if (!given->open_beam.given || given->open_beam.value > 0 || given->no_logarithm) {
    return CONE_OK;
  }
  double *levels = calloc(scan->stack.view_count, sizeof *levels);
  if (!levels) {
    return cone_io_out_of_memory(error);
  }
  free((void *)scan->corrections.open_beams);
  scan->corrections.open_beams = levels;
  cone_status status = CONE_OK;
  if (cli_makes_estimates(job)) {
    status = cone_io_stack_estimate_open_beams(&scan->stack, job->settings.threads, levels, error);
  }
  const int64_t bytes = scan->stack.view_count * (int64_t)sizeof *levels;
  status = cli_share_estimate(job, status, levels, bytes, error);
  return cone_io_blame("--i0 0", status, error);
}

const cli_group cli_readings_group = {
    .title = "From readings to line integrals, in this order",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check,
              [CLI_STAGE_PREPARE] = prepare,
              [CLI_STAGE_CALIBRATE] = estimate},
};
