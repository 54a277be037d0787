#include "tools/cli/job.h"

#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/writers/writer.h"

/* In the order in which they act and appear in the help. */
static const cli_group *const groups[] = {
    &cli_projections_group, &cli_watch_group,  &cli_folder_group, &cli_readings_group,
    &cli_corrections_group, &cli_field_group,  &cli_volume_group, &cli_filter_group,
    &cli_calibration_group, &cli_region_group, &cli_run_group,    &cli_format_group,
};

#define GROUP_COUNT ((int)(sizeof groups / sizeof groups[0]))
_Static_assert(GROUP_COUNT < CLI_MAX_GROUPS, "a command must be able to add a group");

static cone_status check_opened(cli_job *job, cone_error *error) {
  if (job->scan.stack.source.read && job->scan.geometry) {
    return CONE_OK;
  }
  job->bad_usage = 1;
  return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s",
                        job->scan.stack.source.read
                            ? "--geometry is missing"
                            : "no projections: give a scan folder, or --path and --regexp");
}

static cone_status check_view_counts(const cli_job *job, cone_error *error) {
  const long long views = job->scan.stack.view_count;
  const long long listed = cone_geometry_view_count(job->scan.geometry);
  if (views == listed) {
    return CONE_OK;
  }
  return cone_error_set(error, CONE_INVALID_ARGUMENT,
                        "the projections in %s have %lld views, but %s has %lld",
                        job->projections_path ? job->projections_path : job->folder, views,
                        job->geometry_path ? job->geometry_path : "the geometry", listed);
}

static cone_status run_stage(cli_job *job, cli_stage stage, cone_error *error) {
  for (int index = 0; index < job->group_count; ++index) {
    cli_step *step = job->groups[index]->steps[stage];
    if (step) {
      CONE_TRY(step(job->options[index], job, error));
    }
  }
  return stage == CLI_STAGE_OPEN      ? check_opened(job, error)
         : stage == CLI_STAGE_PREPARE ? check_view_counts(job, error)
                                      : CONE_OK;
}

cone_status cli_job_load_until(cli_job *job, cli_stage last, cone_error *error) {
  for (; job->next_stage <= (int)last; ++job->next_stage) {
    CONE_TRY(run_stage(job, job->next_stage, error));
  }
  job->settings.whole_views = job->scan.stack.whole_views;
  return CONE_OK;
}

cone_status cli_job_parse(cli_job *job, const cli_usage *usage, const cli_group *extra, int argc,
                          char **argv, cone_error *error) {
  *job = (cli_job){.argc = argc, .argv = argv};
  cone_default_corrections(&job->scan.corrections);
  cone_fdk_default_settings(&job->settings);
  job->settings.corrections = &job->scan.corrections;
  job->settings.logger = cli_logger(&job->log);

  cli_section sections[CLI_MAX_GROUPS];
  for (int index = 0; index < GROUP_COUNT + (extra != NULL); ++index) {
    const cli_group *group = job->groups[index] = index < GROUP_COUNT ? groups[index] : extra;
    if (!(job->options[index] = calloc(1, cone_max(group->options_size, 1)))) {
      return cone_io_out_of_memory(error);
    }
    sections[job->group_count++] = (cli_section){group->title, group->flags, job->options[index]};
  }
  cone_status status = cli_parse(usage, sections, job->group_count, argc, argv, &job->words, error);
  if (status == CONE_OK && !job->words.answered) {
    job->folder = job->words.words[0];
    status = cli_job_load_until(job, CLI_STAGE_CHECK, error);
  }
  job->bad_usage = status != CONE_OK;
  return status;
}

cone_status cli_job_check_not_input(const cli_job *job, const char *path, cone_error *error) {
  const cone_io_scan *scan = &job->scan;
  if (!path) {
    return CONE_OK;
  }
  CONE_TRY(cone_io_check_not_input(path, scan->stack.files, scan->stack.file_count, error));
  return cone_io_check_not_input(path, (const char *const *)scan->metadata_files.paths,
                                 scan->metadata_files.count, error);
}

static cone_status check_outputs(const cli_job *job, cone_error *error) {
  CONE_TRY(cli_job_check_not_input(job, job->output, error));
  return cli_job_check_not_input(job, job->preview, error);
}

cone_status cli_job_load(cli_job *job, cone_error *error) {
  /* An old output among the projections would otherwise be reported as surplus views. */
  CONE_TRY(cli_job_load_until(job, CLI_STAGE_OPEN, error));
  CONE_TRY(check_outputs(job, error));
  CONE_TRY(cli_job_load_until(job, CLI_STAGE_GRID, error));
  CONE_TRY(check_outputs(job, error));
  if (job->preview) {
    CONE_TRY(cone_io_check_writable(job->preview, error));
  }
  return cli_job_load_until(job, CLI_STAGE_COUNT - 1, error);
}

void *cli_job_options(const cli_job *job, const cli_group *group) {
  for (int index = 0; index < job->group_count; ++index) {
    if (job->groups[index] == group) {
      return job->options[index];
    }
  }
  return NULL;
}

int cli_job_exit_code(const cli_job *job, cone_status status, const cone_error *error) {
  return status == CONE_OK ? CLI_EXIT_SUCCESS
                           : cli_fail(job->bad_usage ? CLI_EXIT_USAGE : CLI_EXIT_FAILURE, error);
}

void cli_job_free(cli_job *job) {
  cone_io_scan_close(&job->scan);
  for (int index = 0; index < job->group_count; ++index) {
    if (job->groups[index]->release) {
      job->groups[index]->release(job->options[index]);
    }
    free(job->options[index]);
  }
  cli_log_free(&job->log);
  free(job->words.words);
  *job = (cli_job){0};
}

int cli_job_command(const cli_usage *usage, const cli_group *extra,
                    cone_status (*act)(cli_job *job, cone_error *error), int argc, char **argv) {
  cli_job job;
  cone_error error = {0};
  cone_status status = cli_job_parse(&job, usage, extra, argc, argv, &error);
  if (status == CONE_OK && !job.words.answered) {
    status = act(&job, &error);
  }
  const int exit_code = cli_job_exit_code(&job, status, &error);
  cli_job_free(&job);
  return exit_code;
}
