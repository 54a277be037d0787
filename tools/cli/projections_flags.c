/* The flags that name the geometry, the projections and the output. */
#include <string.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/file_stack.h"
#include "recon/io/writers/writer.h"
#include "tools/cli/job.h"

typedef struct options {
  const char *geometry, *path, *regexp, *output, *preview;
  cli_integer submatch;
  int numeric_sort, verbose;
} options;

static cone_status refuse(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)text, (void)field;
  return cone_error_set(error, CONE_UNSUPPORTED, "%s not supported",
                        strcmp(flag->name, "component") == 0 ? "vector images are"
                                                             : "motion compensation is");
}

static const cli_flag flags[] = {
    {"geometry", 'g', "FILE", cli_text, offsetof(options, geometry), "RTK geometry XML"},
    {"path", 'p', "FOLDER", cli_text, offsetof(options, path), "the folder of the projections"},
    {"regexp", 'r', "PATTERN", cli_text, offsetof(options, regexp),
     "a regular expression that their names contain; they go in natural order"},
    {"submatch", 0, "N", cli_index, offsetof(options, submatch),
     "order them by this group of the match instead; 0 is the whole match"},
    {"nsort", 0, NULL, cli_switch, offsetof(options, numeric_sort),
     "order them by the match as a number"},
    {"output", 'o', "FILE", cli_text, offsetof(options, output),
     "the volume, in the format that its extension names"},
    {"preview", 0, "FILE.png", cli_text, offsetof(options, preview),
     "also write a picture of the three central slices"},
    {"verbose", 'v', NULL, cli_switch, offsetof(options, verbose),
     "say what was read, which kernel ran, and how long each stage took"},
    {"signal", 0, "FILE", refuse, 0, NULL},
    {"dvf", 0, "FILE", refuse, 0, NULL},
    {"component", 0, "N", refuse, 0, NULL},
    {0},
};

static cone_status check_preview(const options *given, cone_error *error) {
  if (!cone_io_has_extension(given->preview, ".png")) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--preview: '%s' does not end in .png",
                          given->preview);
  }
  if (given->output && strcmp(given->preview, given->output) == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "--preview and --output are both '%s'",
                          given->preview);
  }
  return CONE_OK;
}

static cone_status check(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  job->geometry_path = given->geometry;
  job->projections_path = given->path;
  job->pattern = (cone_io_file_pattern){given->regexp, given->submatch.given, given->submatch.value,
                                        given->numeric_sort};
  job->output = given->output;
  job->preview = given->preview;
  job->log.verbose = given->verbose;
  if (given->path && job->folder) {
    return cli_stray_word(job->folder, error);
  }
  if (given->path || given->submatch.given || given->numeric_sort) {
    CONE_TRY(cli_require("regexp", given->regexp != NULL, error));
  }
  if (given->regexp) {
    CONE_TRY(cone_io_blame("--regexp", cone_io_check_pattern(&job->pattern, error), error));
  }
  return given->preview ? check_preview(given, error) : CONE_OK;
}

static cone_status open_listed(cli_job *job, const cone_io_file_list *list, cone_error *error) {
  const char *const *paths = (const char *const *)list->paths;
  if (list->count == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: no image's name matches '%s'",
                          job->projections_path, job->pattern.regexp);
  }
  /* Checked this early because an old volume would otherwise be reported as an odd projection. */
  if (job->output) {
    CONE_TRY(cone_io_check_not_input(job->output, paths, list->count, error));
  }
  cone_io_stack *stack = &job->scan.stack;
  CONE_TRY(cone_io_stack_open(paths, list->count, NULL, stack, error));
  cli_note(&job->log, "projections: %lld views of %lld x %lld %s, from %s%s%s",
           (long long)stack->view_count, (long long)stack->detector.size[0],
           (long long)stack->detector.size[1], cone_io_type_name(stack->stored_type), paths[0],
           list->count > 1 ? " to " : "",
           list->count > 1 ? cone_io_base_name(paths[list->count - 1]) : "");
  return CONE_OK;
}

static cone_status open_files(void *user, cli_job *job, cone_error *error) {
  const options *given = user;
  if (given->geometry && !job->scan.geometry) {
    CONE_TRY(cone_geometry_read_rtk_xml(given->geometry, &job->scan.geometry, error));
    CONE_TRY(cone_io_scan_add_file(&job->scan, given->geometry, error));
    job->scan.format = "RTK";
    job->scan.centre_known = 1;
  }
  if (!given->path || job->growing) {
    return CONE_OK;
  }
  cone_io_file_list list;
  CONE_TRY(cone_io_find_images(given->path, &job->pattern, &job->settings.logger, &list, error));
  const cone_status status = open_listed(job, &list, error);
  cone_io_file_list_free(&list);
  return status;
}

const cli_group cli_projections_group = {
    .title = "Files",
    .flags = flags,
    .options_size = sizeof(options),
    .steps = {[CLI_STAGE_CHECK] = check, [CLI_STAGE_OPEN] = open_files},
};
