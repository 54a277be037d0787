#define _GNU_SOURCE

#include "recon/job/run.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/disk.h"
#include "recon/io/live/live_scan.h"
#include "recon/job/open_devices.h"
#include "recon/job/report.h"
#include "tools/cli/format_flags.h"
#include "tools/cli/terminal/interrupt.h"

static cone_status agree_alone(cone_status status, cone_error *error) {
  (void)error;
  return status;
}

static int64_t least_alone(int64_t value) {
  return value;
}

static void broadcast_alone(void *bytes, int64_t size) {
  (void)bytes, (void)size;
}

static void gather_alone(json_t *array) {
  (void)array;
}

static int64_t deal_from_journal(void *journal) {
  return cli_journal_deal(journal);
}

static cone_status finish_in_journal(void *journal, int64_t slab, cone_error *error) {
  return cli_journal_finish(journal, slab, 0, error);
}

static cone_status make_slabs_alone(cli_run *run, cone_error *error) {
  return cli_run_filters(run, &(cli_dealer){run->journal, deal_from_journal, finish_in_journal},
                         error);
}

const cli_ranks cli_one_rank = {.place = {.count = 1, .node_count = 1},
                                .agree = agree_alone,
                                .least = least_alone,
                                .broadcast = broadcast_alone,
                                .gather = gather_alone,
                                .make_slabs = make_slabs_alone};

static int is_first(const cli_run *run) {
  return run->ranks->place.rank == 0;
}

static const cli_run_options *get_options(const cli_run *run) {
  return cli_job_options(run->job, &cli_run_group);
}

static int64_t count_slices(const cli_run *run) {
  return run->job->grid.size[run->output.slab_axis];
}

static cone_status list_inputs(cli_run *run, cone_error *error) {
  const cone_io_scan *scan = &run->job->scan;
  for (int64_t index = 0; index < scan->metadata_files.count; index++) {
    CONE_TRY(cone_io_file_list_add(&run->inputs, scan->metadata_files.paths[index], error));
  }
  for (int64_t index = 0; index < scan->stack.file_count; index++) {
    CONE_TRY(cone_io_file_list_add(&run->inputs, scan->stack.files[index], error));
  }
  run->output.inputs = (const char *const *)run->inputs.paths;
  run->output.input_count = run->inputs.count;
  run->fingerprint = cli_fingerprint_job(run->job, &run->inputs);
  return CONE_OK;
}

/* The report and the preview. Inside a series' folder they would be lost when that is replaced. */
static cone_status check_side_file(const cli_run *run, const char *path, cone_error *error) {
  if (!path) {
    return CONE_OK;
  }
  const size_t length = strlen(run->plan.path);
  if (strncmp(path, run->plan.path, length) == 0 && (path[length] == '/' || !path[length])) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s would be written over the volume %s",
                          path, run->plan.path);
  }
  CONE_TRY(cone_io_check_not_input(path, run->output.inputs, run->output.input_count, error));
  return cone_io_check_writable(path, error);
}

/* A name that no format goes by is refused before any file is read. */
static cone_status check_name(cli_run *run, cone_error *error) {
  cone_io_output output = cli_job_output(run->job);
  output.grid = cone_grid_centred(1, 1, 1, 1);
  const cone_status status = output.path ? cone_io_output_get_plan(&output, &run->plan, error)
                                         : cli_require("output", 0, error);
  run->job->bad_usage = status != CONE_OK;
  return status;
}

static cone_status check_watch(cli_run *run, cone_error *error) {
  const cli_run_options *options = get_options(run);
  if (run->job->growing && (options->resume || options->in_batch || run->ranks->place.count > 1)) {
    run->job->bad_usage = 1;
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "--watch does not go with --resume, a batch or several ranks");
  }
  return CONE_OK;
}

static cone_status begin(cli_run *run, cone_error *error) {
  cli_job *job = run->job;
  CONE_TRY(check_watch(run, error));
  CONE_TRY(check_name(run, error));
  /* An old output among the projections would otherwise be reported as surplus views. */
  CONE_TRY(cli_job_load_until(job, CLI_STAGE_OPEN, error));
  CONE_TRY(cli_job_check_not_input(job, run->plan.path, error));
  CONE_TRY(cli_job_load_until(job, CLI_STAGE_GRID, error));
  run->output = cli_job_output(job);
  run->output.memory = cli_memory_budget(job, &run->ranks->place);
  run->output.slab_axis = 2; /* until a filter tells; it needs the least disk and the most memory */
  CONE_TRY(list_inputs(run, error));
  CONE_TRY(cone_io_output_get_plan(&run->output, &run->plan, error));
  const cli_format_options *format = cli_job_options(job, &cli_format_group);
  CONE_TRY(format->report ? cone_io_make_path(run->report_path, error, "%s", format->report)
                          : cone_io_make_path(run->report_path, error, "%s.json", run->plan.path));
  return CONE_OK;
}

cone_status cli_run_begin(cli_run *run, cli_job *job, const cli_ranks *ranks, cone_error *error) {
  *run = (cli_run){.job = job,
                   .ranks = ranks,
                   .filters.job = job,
                   .filter_reports = json_array(),
                   .start_time = cone_hal_now()};
  CONE_TRY(ranks->agree(begin(run, error), error));
  /* Ranks that saw different files would each make their part of another volume. */
  const int64_t mine = (int64_t)(strtoull(run->fingerprint.text, NULL, 16) / 2);
  const int64_t least = ranks->least(mine), most = -ranks->least(-mine);
  if (least != most) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the ranks do not all have the same arguments and input files");
  }
  return CONE_OK;
}

static cone_status check_outputs(const cli_run *run, cone_error *error) {
  CONE_TRY(cone_io_output_check(&run->output, error));
  CONE_TRY(check_side_file(run, run->report_path, error));
  CONE_TRY(cli_check_report_name(run, error));
  return check_side_file(run, run->job->preview, error);
}

cone_status cli_run_load(cli_run *run, cone_error *error) {
  CONE_TRY(run->ranks->agree(is_first(run) ? check_outputs(run, error) : CONE_OK, error));
  run->job->ranks = run->ranks;
  const cone_status status = cli_job_load(run->job, error);
  CONE_TRY(run->job->failure_is_agreed ? status : run->ranks->agree(status, error));
  run->output.grid = run->job->grid;
  run->load_seconds = cone_hal_now() - run->start_time;
  return CONE_OK;
}

static cone_status create_journal(cli_run *run, cone_error *error) {
  cli_journal_destroy(run->journal);
  return cli_journal_create(run->plan.partial, &run->fingerprint, count_slices(run), &run->journal,
                            error);
}

/* Leaves the writer NULL if there is nothing to go on from. */
static cone_status resume(cli_run *run, cone_error *error) {
  CONE_TRY(create_journal(run, error));
  CONE_TRY(cli_journal_load(run->journal, error));
  run->resumed_slices = cli_journal_finished_slices(run->journal);
  if (run->resumed_slices > 0) {
    CONE_TRY(cone_io_writer_open(&run->output, CONE_IO_WRITER_RESUME, &run->writer, error));
    cli_say(&run->job->log, "resuming %s: %lld of %lld slices are finished", run->plan.path,
            (long long)run->resumed_slices, (long long)count_slices(run));
  }
  return CONE_OK;
}

static cone_status open_as_first(cli_run *run, cone_error *error) {
  const cli_run_options *options = get_options(run);
  const cone_status status = options->resume || options->in_batch ? resume(run, error) : CONE_OK;
  if (status != CONE_OK && !options->in_batch) {
    return cone_error_set(error, status, "cannot resume %s: %s; leave out --resume to start again",
                          run->plan.path, error->message);
  }
  if (run->writer) {
    return CONE_OK;
  }
  run->resumed_slices = 0;
  CONE_TRY(create_journal(run, error));
  return cone_io_writer_open(&run->output, CONE_IO_WRITER_NEW, &run->writer, error);
}

static cone_status join(cli_run *run, cone_error *error) {
  if (!is_first(run)) {
    CONE_TRY(cone_io_writer_open(&run->output, CONE_IO_WRITER_JOIN, &run->writer, error));
  }
  return run->job->preview
             ? cli_shared_preview_create(&run->job->grid, run->plan.partial, &run->preview, error)
             : CONE_OK;
}

static cone_status open_output(cli_run *run, cone_error *error) {
  cli_catch_interrupts();
  run->output.slab_axis = run->filters.list[0].report.slab_axis;
  CONE_TRY(run->ranks->agree(is_first(run) ? open_as_first(run, error) : CONE_OK, error));
  return run->ranks->agree(join(run, error), error);
}

/* Sets *slab_slices to what this process asks for, or to 0 if its one filter is free to choose. */
static cone_status plan_slabs(cli_run *run, cone_hardware hardware, int64_t *slab_slices,
                              cone_error *error) {
  const cli_place *place = &run->ranks->place;
  cli_resources *resources = &run->filters.resources;
  CONE_TRY(cli_share_resources(run->job, place, hardware, run->output.memory,
                               run->plan.write_memory, resources, error));
  const int total = place->count * resources->filter_count;
  *slab_slices = cli_integer_or(get_options(run)->slab_slices, run->job->settings.slab_slices);
  if (run->job->growing && total == 1 && *slab_slices == 0) {
    cli_filters_stream_if_possible(&run->filters);
  }
  return total > 1 && *slab_slices == 0 ? cli_filters_plan(&run->filters, total, slab_slices, error)
                                        : CONE_OK;
}

static cone_status create_filters(cli_run *run, cone_hardware hardware, cone_error *error) {
  const cli_ranks *ranks = run->ranks;
  int64_t slab_slices = 0;
  CONE_TRY(ranks->agree(plan_slabs(run, hardware, &slab_slices, error), error));
  slab_slices = ranks->least(slab_slices);
  CONE_TRY(ranks->agree(cli_filters_create(&run->filters, slab_slices, error), error));
  for (int index = 0; index < run->filters.resources.filter_count; index++) {
    const cone_fdk_report *report = &run->filters.list[index].report;
    cli_describe_filter(&run->job->log, report);
    if (get_options(run)->in_batch) {
      cli_keep_device_warm(report->device);
    }
  }
  return CONE_OK;
}

cone_status cli_run_filters(cli_run *run, const cli_dealer *dealer, cone_error *error) {
  const int64_t finished = run->journal ? cli_journal_finished_slices(run->journal) : 0;
  const cli_destination destination = {cone_io_writer_sink(run->writer), run->preview,
                                       (double)finished / (double)count_slices(run)};
  const cone_status status = cli_filters_run(&run->filters, dealer, &destination, error);
  for (int index = 0; index < run->filters.resources.filter_count; index++) {
    json_array_append_new(run->filter_reports,
                          cli_report_filter(&run->filters.list[index], run->ranks->place.rank));
  }
  return status;
}

/* Plans, and deals out all the slabs that are not finished. */
static cone_status make_round(cli_run *run, cone_hardware hardware, int *gpu_failed,
                              cone_error *error) {
  const cli_ranks *ranks = run->ranks;
  CONE_TRY(create_filters(run, hardware, error));
  if (!run->writer) {
    CONE_TRY(open_output(run, error));
  }
  const int64_t slab_slices = run->filters.list[0].report.slab_slices;
  CONE_TRY(ranks->agree(
      is_first(run) ? cli_journal_start(run->journal, slab_slices, run->writer, error) : CONE_OK,
      error));
  const cone_status status = ranks->make_slabs(run, error);
  *gpu_failed = cli_cpu_may_take_over(&run->filters, status);
  return ranks->agree(*gpu_failed ? CONE_OK : status, error);
}

static cone_status make_volume(cli_run *run, cone_error *error) {
  cone_hardware hardware = run->job->settings.hardware;
  for (;;) {
    int gpu_failed = 0;
    const cone_status status = make_round(run, hardware, &gpu_failed, error);
    cli_filters_destroy(&run->filters);
    CONE_TRY(status);
    if (run->ranks->agree(gpu_failed ? error->status : CONE_OK, error) == CONE_OK) {
      return CONE_OK;
    }
    cli_warn(&run->job->log, "a GPU failed, so the CPU takes over its work: %s", error->message);
    if (gpu_failed) {
      hardware = CONE_HARDWARE_CPU;
      cli_let_devices_cool();
    }
  }
}

static cone_status commit(cli_run *run, cone_error *error) {
  const double start = cone_hal_now();
  CONE_TRY(cli_check_interrupt(error));
  if (cli_journal_finished_slices(run->journal) != count_slices(run)) {
    return cone_error_set(error, CONE_INCOMPLETE, "some slabs of %s were not made", run->plan.path);
  }
  if (run->job->growing) {
    cone_io_file_list_free(&run->inputs);
    run->output.input_count = 0;
    CONE_TRY(cli_watch_confirm(run->job, &run->inputs, error));
    CONE_TRY(list_inputs(run, error));
    CONE_TRY(cone_io_check_not_input(run->plan.path, run->output.inputs, run->output.input_count,
                                     error));
  }
  CONE_TRY(cone_io_writer_commit(run->writer, run->range, error));
  run->is_committed = 1;
  unlink(run->report_path); /* it is of the older volume */
  run->commit_seconds = cone_hal_now() - start;
  CONE_TRY(cli_shared_preview_write(run->preview, run->job->preview, error));
  cli_describe_run(run);
  return cli_write_report(run, error);
}

cone_status cli_run_reconstruct(cli_run *run, cone_error *error) {
  const double start = cone_hal_now();
  CONE_TRY(make_volume(run, error));
  run->compute_seconds = cone_hal_now() - start;
  run->ranks->gather(run->filter_reports);
  return run->ranks->agree(is_first(run) ? commit(run, error) : CONE_OK, error);
}

void cli_run_end(cli_run *run, cone_status status, cone_error *error) {
  /* Mending a bad input changes the job, and so do the files that are still to come. */
  const int can_resume = run->writer && run->journal && !run->is_committed &&
                         status != CONE_INVALID_ARGUMENT && !run->job->growing;
  const int64_t finished = can_resume ? cli_journal_finished_slices(run->journal) : 0;
  if (finished > 0) {
    cone_io_writer_suspend(run->writer);
    cone_error_set(error, status, "%s; %lld of %lld slices are kept in %s for --resume",
                   error->message, (long long)finished, (long long)count_slices(run),
                   run->plan.partial);
  } else {
    cone_io_writer_close(run->writer);
  }
  cli_shared_preview_destroy(run->preview);
  cli_journal_destroy(run->journal);
  cone_io_file_list_free(&run->inputs);
  json_decref(run->filter_reports);
}

cone_status cli_job_run_on(cli_job *job, const cli_ranks *ranks, cone_error *error) {
  cli_run run;
  cone_status status = cli_run_begin(&run, job, ranks, error);
  if (status == CONE_OK) {
    status = cli_run_load(&run, error);
  }
  if (status == CONE_OK) {
    status = cli_run_reconstruct(&run, error);
  }
  cli_run_end(&run, status, error);
  cli_let_devices_cool();
  return status;
}

cone_status cli_job_run(cli_job *job, cone_error *error) {
  cone_status status = cli_job_run_on(job, &cli_one_rank, error);
  while (status == CONE_INVALID_STATE && cli_watch_was_misled(job)) {
    /* Calibration may have used those files too, so the job begins again from its arguments. */
    const int argc = job->argc;
    char **argv = job->argv;
    cli_job_free(job);
    CONE_TRY(cli_job_parse(job, &cli_fdk_usage, NULL, argc, argv, error));
    cli_warn(&job->log, "%s; reading the scan again", error->message);
    status = cli_job_run_on(job, &cli_one_rank, error);
  }
  return status;
}
