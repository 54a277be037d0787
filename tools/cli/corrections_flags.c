/* The flags for the core's corrections. Their images are loaded before any crop or binning, which
 * then act on them too. */
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/files/names.h"
#include "recon/io/scan/flats.h"
#include "tools/cli/job.h"

typedef struct options {
  const char *flat, *dark, *defects;
  cli_real outlier_threshold, water;
  cli_list polynomial;
} options;

static const cli_flag flags[] = {
    {"flat", 0, "IMAGES", cli_text, offsetof(options, flat),
     "the open beam: a file, a folder or a quoted pattern such as 'flat_*.tif', averaged"},
    {"dark", 0, "IMAGES", cli_text, offsetof(options, dark), "the same with no beam"},
    {"defects", 0, "IMAGE", cli_text, offsetof(options, defects),
     "interpolate over the pixels that are not 0 in this image"},
    {"remove-outliers", 0, "X", cli_positive, offsetof(options, outlier_threshold),
     "replace a line integral that is further than this from the median about it"},
    {"beam-hardening", 0, "C0,C1,...", cli_numbers, offsetof(options, polynomial),
     "a line integral p becomes C0 + C1 p + C2 p^2 + ...; 0,1 turns a scanner's off"},
    {"hounsfield", 0, "WATER", cli_positive, offsetof(options, water),
     "give Hounsfield units, for this attenuation of water in 1/mm"},
    {0},
};

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  if (given->flat && job->open_beam_given) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--flat cannot be given with --i0 or --nolineint");
  }
  if (given->dark && job->dark_given) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "--dark cannot be given with --idark or --nolineint");
  }
  job->open_beam_given |= given->flat != NULL;
  job->dark_given |= given->dark != NULL;
  job->settings.water = given->water.value;
  return cli_check_list("beam-hardening", &given->polynomial, 2, CONE_MAX_POLYNOMIAL_TERMS, error);
}

static cone_status load(cone_io_scan *scan, cone_io_flat_kind kind, const char *flag,
                        const char *name, cone_error *error) {
  cone_io_file_list files = {0};
  cone_status status = name ? cone_io_list_named_images(name, &files, error) : CONE_OK;
  if (status == CONE_OK) {
    status = cone_io_scan_load_flats(scan, kind, &files, error);
  }
  cone_io_file_list_free(&files);
  return cone_io_blame(flag, status, error);
}

static cone_status open_images(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  cone_io_scan *scan = &job->scan;
  if (!scan->stack.source.read) {
    return CONE_OK;
  }
  if (given->dark && !job->open_beam_given && !scan->corrections.logarithm) {
    if (scan->stack.open_beam == 0) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "--dark needs --flat or --i0, since %s pixels are otherwise taken as "
                            "line integrals",
                            cone_io_type_name(scan->stack.stored_type));
    }
    scan->corrections.open_beam = scan->stack.open_beam;
  }
  CONE_TRY(load(scan, CONE_IO_FLAT, "--flat", given->flat, error));
  CONE_TRY(load(scan, CONE_IO_DARK, "--dark", given->dark, error));
  return load(scan, CONE_IO_DEFECTS, "--defects", given->defects, error);
}

static cone_status prepare(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  job->scan.corrections.outlier_threshold = given->outlier_threshold.value;
  return given->polynomial.count == 0
             ? CONE_OK
             : cone_io_scan_set_polynomial(&job->scan, given->polynomial.values,
                                           given->polynomial.count, error);
}

const cli_group cli_corrections_group = {
    .title = "Corrections",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check,
              [CLI_STAGE_OPEN] = open_images,
              [CLI_STAGE_PREPARE] = prepare},
};
