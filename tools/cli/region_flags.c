/* A folder's default volume, and the flags that narrow any volume. */
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/half_fan_test.h"
#include "tools/cli/job.h"

/* Calibration may widen the field of view by this share before the volume follows. So the volume is
 * the one that `info` announced, unless the scan turns out to be a half-fan one. */
#define TOLERATED_GROWTH 0.05

typedef struct options {
  cli_integer binning;
  cli_list region, slices;
  int mask;
  double field_radius; /* that the default volume was made for */
} options;

static const cli_flag flags[] = {
    {"bin", 0, "N", cli_count, offsetof(options, binning),
     "average blocks of N x N pixels; a folder's voxels grow alike"},
    {"region", 0, "X0,X1,Y0,Y1", cli_indices, offsetof(options, region),
     "only these voxels of each slice, counted from 0, both ends included"},
    {"slices", 0, "FIRST[,LAST]", cli_indices, offsetof(options, slices), "only these slices"},
    {"fov", 0, NULL, cli_switch, offsetof(options, mask), "zero what is outside the field of view"},
    {0},
};

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  job->settings.mask_field_of_view = given->mask;
  CONE_TRY(cli_check_list("region", &given->region, 4, 4, error));
  return cli_check_list("slices", &given->slices, 1, 2, error);
}

static cone_status bin(void *user, cli_job *job, cone_error *error) {
  const int64_t factor = cli_integer_or(((const options *)user)->binning, 1);
  const int64_t *size = job->scan.stack.detector.size;
  /* A fan beam keeps its one row. */
  const int64_t factors[3] = {size[0] == 1 ? 1 : factor, size[1] == 1 ? 1 : factor, 1};
  return factor == 1 ? CONE_OK
                     : cone_io_blame("--bin", cone_io_scan_bin(&job->scan, factors, error), error);
}

static cone_status keep(cone_grid *grid, int index, const char *flag, double first, double last,
                        cone_error *error) {
  if (first > last || last >= (double)grid->size[index]) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--%s: %.0f to %.0f is no range within the volume's 0 to %lld", flag,
                          first, last, (long long)grid->size[index] - 1);
  }
  for (int axis = 0; axis < 3; ++axis) {
    grid->origin[axis] += grid->direction[3 * axis + index] * grid->spacing[index] * first;
  }
  grid->size[index] = (int64_t)(last - first) + 1;
  return CONE_OK;
}

static cone_status narrow(const options *given, cone_grid *grid, cone_error *error) {
  const double *region = given->region.values, *slices = given->slices.values;
  if (given->region.count > 0) {
    CONE_TRY(keep(grid, 0, "region", region[0], region[1], error));
    CONE_TRY(keep(grid, 1, "region", region[2], region[3], error));
  }
  return given->slices.count > 0
             ? keep(grid, 2, "slices", slices[0], slices[given->slices.count - 1], error)
             : CONE_OK;
}

static cone_status get_orbit(const cli_job *job, cone_orbit *orbit, cone_error *error) {
  const cone_status status =
      cone_geometry_get_orbit(job->scan.geometry, &job->scan.stack.detector, orbit, error);
  return cone_io_blame(job->folder, status, error);
}

/* --size and --origin speak of the world's axes, as they do without a folder. */
static cone_status cover_field(void *user, cli_job *job, cone_error *error) {
  (void)user;
  cone_orbit orbit;
  if (!job->folder) {
    return CONE_OK;
  }
  CONE_TRY(get_orbit(job, &orbit, error));
  ((options *)cli_job_options(job, &cli_region_group))->field_radius = orbit.field_radius;
  const cone_grid_rule rule = job->grid_given ? CONE_GRID_ALONG_WORLD : CONE_GRID_ALONG_AXIS;
  return cone_io_blame(job->folder, cone_default_grid(&orbit, rule, &job->grid, error), error);
}

static cone_status place(void *user, cli_job *job, cone_error *error) {
  return narrow(user, &job->grid, error);
}

/* An RTK folder gets rtkfdk's weights. */
static cone_status choose_weights(cli_job *job, cone_error *error) {
  int needless = 0;
  if (job->settings.displaced_detector && !job->growing && strcmp(job->scan.format, "RTK") != 0) {
    CONE_TRY(cone_io_half_fan_is_needless(&job->scan, &needless, error));
  }
  if (needless) {
    cli_note(&job->log, "the object stays within the detector, so half-fan weights are not used");
    job->settings.displaced_detector = 0;
  }
  return CONE_OK;
}

static cone_status follow_calibration(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  cone_orbit orbit;
  if (!job->folder) {
    return CONE_OK;
  }
  CONE_TRY(get_orbit(job, &orbit, error));
  CONE_TRY(choose_weights(job, error));
  if (!job->settings.displaced_detector ||
      orbit.field_radius <= given->field_radius * (1 + TOLERATED_GROWTH)) {
    return CONE_OK;
  }
  CONE_TRY(cover_field(NULL, job, error));
  CONE_TRY(
      cli_volume_group.steps[CLI_STAGE_GRID](cli_job_options(job, &cli_volume_group), job, error));
  return narrow(given, &job->grid, error);
}

static const cli_flag no_flags[] = {{0}};

const cli_group cli_field_group = {.flags = no_flags, .steps = {[CLI_STAGE_GRID] = cover_field}};

const cli_group cli_region_group = {
    .title = "A part of the volume",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check,
              [CLI_STAGE_PREPARE] = bin,
              [CLI_STAGE_GRID] = place,
              [CLI_STAGE_CALIBRATE] = follow_calibration},
};
