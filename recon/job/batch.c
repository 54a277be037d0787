/* A batch: one job runs on a thread of its own, while the caller's prepares the next. */
#define _GNU_SOURCE

#include "conebeam/io/batch.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/pool.h"
#include "hal/os/system.h"
#include "recon/io/files/disk.h"
#include "recon/job/job.h"
#include "recon/job/phases.h"
#include "recon/job/records/report.h"

enum {
  READ_AHEAD_SHARE = 4,     /* this part of the free memory may be filled with the next scan */
  READ_AHEAD_STEP = 1 << 17 /* the kernel may cut a longer request short */
};

/* A job between its opening and its end. */
typedef struct task {
  cone_batch_job request;
  cone_scan *scan;
  cone_job *job;
  cone_batch_result result;
} task;

struct cone_batch {
  hal_pool *thread;
  task running;
  atomic_int is_running;
  cone_open_devices devices;
  json_t *outputs; /* a set of the files that earlier jobs took */
};

cone_status cone_batch_create(cone_batch **batch, cone_error *error) {
  if (!batch) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "there is no place for the batch");
  }
  cone_batch *made = *batch = calloc(1, sizeof *made);
  const cone_status status = made && (made->outputs = json_object())
                                 ? cone_hal_pool_create(1, NULL, &made->thread, error)
                                 : cone_io_out_of_memory(error);
  if (status != CONE_OK) {
    cone_batch_destroy(made);
    *batch = NULL;
  }
  return status;
}

static void end_task(task *work, cone_status status) {
  cone_batch_result *result = &work->result;
  result->error.status = status;
  result->output = work->job ? work->job->plan.path : "";
  if (work->scan && !result->skipped) {
    result->warnings = (int32_t)json_array_size(work->scan->host.warnings);
  }
  if (work->request.ended) {
    work->request.ended(work->request.user, result);
  }
  cone_job_destroy(work->job);
  cone_scan_close(work->scan);
}

static cone_status run_task(void *user, int64_t index, int32_t worker, cone_error *unused) {
  (void)index, (void)worker, (void)unused;
  cone_batch *batch = user;
  task *work = &batch->running;
  const double start = cone_hal_now();
  if (work->request.starting) {
    work->request.starting(work->request.user, work->job);
  }
  const cone_status status = cone_job_run(work->job, &work->result.error);
  work->result.seconds += cone_hal_now() - start;
  end_task(work, status);
  batch->is_running = 0;
  return CONE_OK;
}

/* Two names for one file, such as "a" and "./a", count as one. */
static cone_status claim_output(cone_batch *batch, const char *path, cone_error *error) {
  if (!path || !*path) {
    return CONE_OK;
  }
  char key[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_resolve(path, key, error));
  if (json_object_get(batch->outputs, key)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "an earlier job also writes %s", path);
  }
  json_object_set_new_nocheck(batch->outputs, key, json_true());
  return CONE_OK;
}

static cone_status prepare_task(cone_batch *batch, task *work, cone_error *error) {
  const cone_batch_job *request = &work->request;
  if (cone_options_get(request->options, "watch") ||
      (request->host && request->host->ranks && request->host->ranks->count > 1) ||
      (request->settings && request->settings->volume)) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "a batch does not go with `watch`, several ranks or an array");
  }
  CONE_TRY(cone_job_check(request->options, request->host, request->settings, error));
  CONE_TRY(cone_scan_open(request->path, request->options, request->host, &work->scan, error));
  CONE_TRY(cone_job_begin(work->scan, request->settings, &work->job, error));
  cone_job *job = work->job;
  job->batch_devices = &batch->devices;
  CONE_TRY(claim_output(batch, job->plan.path, error));
  CONE_TRY(claim_output(batch, job->plan.companion, error));
  CONE_TRY(claim_output(batch, job->report_path, error));
  CONE_TRY(claim_output(batch, job->geometry_path, error));
  CONE_TRY(claim_output(batch, work->scan->options->preview.text, error));
  CONE_TRY(claim_output(batch, work->scan->options->save_shifts.text, error));
  work->result.skipped = job->phase_count ? cone_phases_are_current(job, &work->result.warnings)
                                          : cone_job_is_current(job, &work->result.warnings);
  return work->result.skipped ? CONE_OK : cone_job_prepare(job, error);
}

/* Has the system fetch the files into its cache for as long as the job before is at work. */
static void read_ahead(const cone_batch *batch, const cone_io_file_list *files) {
  int64_t room = cone_hal_free_memory() / READ_AHEAD_SHARE;
  for (int64_t index = 0; index < files->count && room > 0 && batch->is_running; index++) {
    int file;
    int64_t size;
    if (cone_io_open_file(files->paths[index], &file, &size, NULL) == CONE_OK) {
      for (int64_t at = 0; at < cone_min(size, room) && batch->is_running; at += READ_AHEAD_STEP) {
        posix_fadvise(file, at, READ_AHEAD_STEP, POSIX_FADV_WILLNEED);
      }
      room -= size;
      close(file);
    }
  }
}

cone_status cone_batch_add(cone_batch *batch, const cone_batch_job *job, cone_error *error) {
  if (!batch) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the batch is NULL");
  }
  task next = {0};
  CONE_TRY(cone_hal_copy_in(&next.request, sizeof next.request, job,
                            CONE_SIZE_THROUGH(cone_batch_job, ended), "cone_batch_job", error));
  const double start = cone_hal_now();
  const cone_status status = prepare_task(batch, &next, &next.result.error);
  next.result.seconds = cone_hal_now() - start;
  if (status != CONE_OK || next.result.skipped) {
    end_task(&next, status);
    return CONE_OK;
  }
  read_ahead(batch, &next.job->inputs);
  cone_hal_pool_finish(batch->thread, NULL);
  batch->running = next;
  batch->is_running = 1;
  cone_hal_pool_start(batch->thread, 1, 1, run_task, batch);
  return CONE_OK;
}

void cone_batch_destroy(cone_batch *batch) {
  if (batch) {
    if (batch->thread) {
      cone_hal_pool_finish(batch->thread, NULL);
    }
    cone_hal_pool_destroy(batch->thread);
    cone_open_devices_close(&batch->devices);
    json_decref(batch->outputs);
    free(batch);
  }
}
