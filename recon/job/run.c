/* Running a job. In order: take over unfinished work, create the workers, find the extremes for
 * 16-bit levels, open the destination, make the slabs (again on the CPU if a GPU fails), check the
 * inputs, and give the volume its name.
 *
 * All ranks go through these steps together. Rank 0 keeps the journal and commits.
 */
#define _GNU_SOURCE

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/base/log.h"
#include "recon/io/scan/methods/projections.h"
#include "recon/job/job.h"
#include "recon/job/methods/saved_pass.h"
#include "recon/job/phases.h"
#include "recon/job/records/report.h"
#include "recon/job/workers/gpu_use.h"

static int is_first(const cone_job *job) {
  return cone_io_is_first(job->host);
}

static cone_status agree(cone_job *job, cone_status status, cone_error *error) {
  return cone_io_agree(job->host, status, error);
}

/* Sets *slab_slices to what this process asks for, or to 0 if its one worker is free to choose. */
static cone_status plan_slabs(cone_job *job, int64_t *slab_slices, cone_error *error) {
  const int total = job->host->ranks.count * job->workers.resources.worker_count;
  *slab_slices = job->scan->settings.slab_slices;
  if (job->scan->live && total == 1 && *slab_slices == 0) {
    cone_workers_stream_if_possible(&job->workers);
  }
  return total > 1 && *slab_slices == 0
             ? cone_workers_plan(&job->workers, total, slab_slices, error)
             : CONE_OK;
}

static cone_status create_workers(cone_job *job, cone_hardware hardware, cone_error *error) {
  cone_resources *resources = &job->workers.resources;
  CONE_TRY(agree(job,
                 cone_share_resources(job->scan, hardware, job->output.memory,
                                      job->plan.write_memory, resources, error),
                 error));
  cone_share_gpu_memory(job->host, &resources->settings[0]);
  int64_t slab_slices = 0;
  CONE_TRY(agree(job, plan_slabs(job, &slab_slices, error), error));
  slab_slices = cone_io_least(job->host, slab_slices);
  CONE_TRY(agree(job, cone_workers_create(&job->workers, slab_slices, error), error));
  for (int index = 0; index < job->workers.resources.worker_count; index++) {
    const cone_fdk_report *report = &job->workers.list[index].report;
    cone_log_plan(&job->host->logger, report);
    if (job->batch_devices) {
      cone_open_devices_add(job->batch_devices, report->device);
    }
  }
  cone_warn_of_unused_gpus(&job->workers);
  return agree(job, cone_scan_heed_strict(job->scan, error), error);
}

static cone_status open_as_first(cone_job *job, cone_error *error) {
  if (job->writer) {
    return CONE_OK;
  }
  CONE_TRY(cone_job_reset_journal(job, error));
  return job->settings.volume
             ? CONE_OK
             : cone_io_writer_open(&job->output, CONE_IO_WRITER_NEW, &job->writer, error);
}

static cone_status join(cone_job *job, cone_error *error) {
  if (!is_first(job)) {
    CONE_TRY(cone_io_writer_open(&job->output, CONE_IO_WRITER_JOIN, &job->writer, error));
  }
  if (!job->scan->options->preview.given) {
    return CONE_OK;
  }
  CONE_TRY(cone_shared_preview_create(&job->output.grid, job->writer ? job->plan.partial : NULL,
                                      &job->preview, error));
  return cone_job_preview_resumed_slices(job, error);
}

/* This follows the workers, so that a job that cannot start drops no earlier run's work. */
static cone_status open_destination(cone_job *job, cone_error *error) {
  CONE_TRY(agree(job, is_first(job) ? open_as_first(job, error) : CONE_OK, error));
  job->has_destination = 1;
  return agree(job, join(job, error), error);
}

/* A GPU's failure is no failure of the job if the CPU may take over. */
static cone_status end_pass(cone_job *job, cone_status status, int *gpu_failed, cone_error *error) {
  *gpu_failed = cone_cpu_may_take_over(&job->workers, status);
  return agree(job, *gpu_failed ? CONE_OK : status, error);
}

/* Plans, and makes all the slabs that are not finished. */
static cone_status make_round(cone_job *job, cone_hardware hardware, int *gpu_failed,
                              cone_error *error) {
  CONE_TRY(create_workers(job, hardware, error));
  job->output.slab_axis = job->workers.list[0].report.slab_axis;
  if (cone_job_wants_extremes(job)) {
    const cone_status found = cone_job_find_extremes(job, error);
    if (!job->output.has_extremes) {
      return end_pass(job, found, gpu_failed, error);
    }
  }
  if (!job->has_destination) {
    CONE_TRY(open_destination(job, error));
  }
  const int64_t slab_slices = job->workers.list[0].report.slab_slices;
  CONE_TRY(agree(job,
                 is_first(job) ? cone_journal_start(job->journal, slab_slices, job->writer, error)
                               : CONE_OK,
                 error));
  return end_pass(job, cone_job_make_slabs(job, NULL, error), gpu_failed, error);
}

static cone_status make_volume(cone_job *job, cone_error *error) {
  cone_hardware hardware = job->scan->settings.hardware;
  for (;;) {
    int gpu_failed = 0;
    const cone_status status = make_round(job, hardware, &gpu_failed, error);
    cone_workers_destroy(&job->workers);
    CONE_TRY(status);
    if (agree(job, gpu_failed ? error->status : CONE_OK, error) == CONE_OK) {
      return CONE_OK;
    }
    cone_log(&job->host->logger, CONE_LOG_WARNING,
             "a GPU failed, so the CPU takes over its work: %s", error->message);
    if (gpu_failed) {
      hardware = CONE_HARDWARE_CPU;
      cone_open_devices_close(job->workers.devices);
      cone_open_devices_close(cone_scan_wait_for_devices(job->scan));
    }
  }
}

/* Appends the reports of the other ranks' workers to those of rank 0. */
static cone_status gather_reports(cone_job *job, cone_error *error) {
  const cone_ranks *ranks = &job->host->ranks;
  cone_status status = CONE_OK;
  for (int32_t rank = 1; rank < ranks->count && status == CONE_OK; rank++) {
    char *text = rank == ranks->rank ? json_dumps(job->worker_reports, JSON_COMPACT) : NULL;
    int64_t size = text ? (int64_t)strlen(text) : 0;
    ranks->broadcast(ranks->user, rank, &size, sizeof size);
    text = text ? text : malloc(size + 1);
    if ((status = agree(job, text ? CONE_OK : cone_io_out_of_memory(error), error)) == CONE_OK) {
      ranks->broadcast(ranks->user, rank, text, size);
      json_t *more = is_first(job) ? json_loadb(text, size, 0, NULL) : NULL;
      json_array_extend(job->worker_reports, more);
      json_decref(more);
    }
    free(text);
  }
  return status;
}

static cone_status commit(cone_job *job, cone_error *error) {
  CONE_TRY(cone_io_check_cancel(job->host, error));
  if (cone_journal_finished_slices(job->journal) != cone_job_slice_count(job)) {
    return cone_error_set(error, CONE_INCOMPLETE, "some slabs of %s were not made", job->plan.path);
  }
  CONE_TRY(cone_scan_confirm(job->scan, error));
  CONE_TRY(cone_job_confirm_named_images(job, error));
  if (job->scan->live) {
    CONE_TRY(cone_job_list_inputs(job, error));
  }
  cone_job_warn_of_pixels(job);
  CONE_TRY(cone_scan_heed_strict(job->scan, error));
  const double start = cone_hal_now();
  if (job->writer) {
    CONE_TRY(cone_io_writer_commit(job->writer, job->range, error));
    job->is_committed = 1;
    unlink(job->report_path); /* it is of the older volume */
  }
  job->commit_seconds = cone_hal_now() - start;
  CONE_TRY(cone_shared_preview_write(job->preview, job->scan->options->preview.text, error));
  if (job->geometry_path[0]) {
    CONE_TRY(cone_scan_write_projected_geometry(job->scan, job->geometry_path, error));
  }
  cone_job_log_result(job);
  return cone_job_write_report(job, error);
}

static cone_status reconstruct(cone_job *job, cone_error *error) {
  const double start = cone_hal_now();
  CONE_TRY(agree(job, is_first(job) ? cone_job_resume(job, error) : CONE_OK, error));
  CONE_TRY(make_volume(job, error));
  job->compute_seconds = cone_hal_now() - start;
  CONE_TRY(gather_reports(job, error));
  return agree(job, is_first(job) ? commit(job, error) : CONE_OK, error);
}

/* Keeps the work of a run that failed if it can be resumed, and then says so in the error. */
static void close_writer(cone_job *job, cone_status status, cone_error *error) {
  /* Mending a bad input changes the job, and so do the files that are still to come. */
  const int is_void = (status == CONE_INVALID_ARGUMENT && job->has_destination) || job->scan->live;
  const int can_resume =
      job->writer && job->journal && !job->is_committed && !is_void && status != CONE_DIVERGED;
  const int64_t passes = can_resume ? cone_saved_pass_number(job->state_path) : 0;
  const int64_t finished = can_resume ? cone_journal_finished_slices(job->journal) : 0;
  if (passes > 0) {
    cone_io_writer_suspend(job->writer);
    cone_error_set(error, status, "%s; pass %lld is kept in %s for `resume`", error->message,
                   (long long)passes, job->plan.partial);
  } else if (finished > 0 && !job->state_path[0]) {
    cone_io_writer_suspend(job->writer);
    cone_error_set(error, status, "%s; %lld of %lld slices are kept in %s for `resume`",
                   error->message, (long long)finished, (long long)cone_job_slice_count(job),
                   job->plan.partial);
  } else {
    cone_io_writer_close(job->writer);
  }
  job->writer = NULL;
}

static cone_status run_once(cone_job *job, cone_error *error) {
  cone_open_devices *devices = cone_scan_wait_for_devices(job->scan);
  job->workers = (cone_workers){.scan = job->scan,
                                .devices = job->batch_devices ? job->batch_devices : devices,
                                .state_path = job->state_path[0] ? job->state_path : NULL};
  job->worker_reports = json_array();
  const cone_status status = reconstruct(job, error);
  close_writer(job, status, error);
  cone_shared_preview_destroy(job->preview);
  cone_journal_destroy(job->journal);
  json_decref(job->worker_reports);
  json_decref(job->method_report);
  job->method_report = NULL;
  cone_open_devices_close(devices);
  job->preview = NULL;
  job->journal = NULL;
  job->has_destination = 0;
  job->output.has_extremes = 0;
  job->workers.devices = NULL;
  return status;
}

/* Estimates may have used the stale files too, so the scan is opened anew. */
static cone_status run_again(cone_job *job, cone_error *error) {
  cone_io_host_forget(job->host);
  cone_log(&job->host->logger, CONE_LOG_WARNING, "%s; reading the scan again", error->message);
  if (job->scan->must_reopen) {
    job->scan->must_reopen = 0;
    cone_options_stop_watching(job->scan->options);
  }
  CONE_TRY(cone_scan_start(job->scan, error));
  CONE_TRY(cone_job_list_inputs(job, error));
  CONE_TRY(cone_job_prepare(job, error));
  return run_once(job, error);
}

cone_status cone_job_run(cone_job *job, cone_error *error) {
  if (!job || job->has_run) {
    return cone_error_set(error, job ? CONE_INVALID_STATE : CONE_INVALID_ARGUMENT,
                          "the job is NULL, or has run before");
  }
  job->has_run = 1;
  cone_error own = {0}; /* the steps read it, and the caller's may be NULL */
  cone_status status = job->phase_count ? cone_phases_run(job, &own) : run_once(job, &own);
  while (status == CONE_INVALID_STATE &&
         (job->scan->must_reopen || cone_io_live_scan_read_stale_file(job->scan->live))) {
    status = run_again(job, &own);
  }
  return status == CONE_OK ? CONE_OK : cone_error_set(error, status, "%s", own.message);
}
