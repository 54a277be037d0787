/* Handing out slabs. Rank 0 has the journal, and answers the other ranks from a thread of its own
 * while it makes slabs like them. No pixel or voxel is sent: each rank reads and writes the files.
 */
#include "hal/base.h"
#include "hal/os/pool.h"
#include "recon/base/image.h"
#include "recon/job/job.h"
#include "recon/job/records/report.h"

/* A message is one of these and a number. */
enum {
  ASK,     /* to rank 0, which answers with SLAB */
  SLAB,    /* a slab, or -1 */
  WRITTEN, /* the slab that is finished, on rank 0's machine */
  ON_DISK, /* the same from another machine, which has flushed it */
  END      /* a rank has stopped; nonzero if the job cannot succeed */
};

static cone_destination get_destination(cone_job *job) {
  const int64_t finished = job->journal ? cone_journal_finished_slices(job->journal) : 0;
  return (cone_destination){job->writer ? cone_io_writer_sink(job->writer)
                                        : cone_image_sink(job->settings.volume),
                            job->preview, (double)finished / (double)cone_job_slice_count(job),
                            cone_job_method_of(job->scan)->stage_name};
}

static cone_status run_workers(cone_job *job, const cone_slab_queue *queue,
                               const cone_sink *only_to, cone_error *error) {
  const cone_destination destination =
      only_to ? (cone_destination){*only_to, .stage = "finding the range"} : get_destination(job);
  const cone_status status = cone_workers_run(&job->workers, queue, &destination, error);
  if (only_to && status == CONE_OK) {
    return CONE_OK; /* the report tells of the pass that makes the volume */
  }
  json_decref(job->method_report);
  job->method_report = cone_workers_describe(&job->workers);
  for (int index = 0; index < job->workers.resources.worker_count; index++) {
    json_array_append_new(job->worker_reports,
                          cone_report_worker(&job->workers.list[index], job->host->ranks.rank));
  }
  return status;
}

static int64_t next_in_journal(void *journal) {
  return cone_journal_next_slab(journal);
}

static cone_status finish_in_journal(void *journal, int64_t slab, cone_error *error) {
  return cone_journal_finish(journal, slab, 0, error);
}

static cone_status work_from_journal(cone_job *job, const cone_sink *only_to, cone_error *error) {
  return run_workers(job, &(cone_slab_queue){job->journal, next_in_journal, finish_in_journal},
                     only_to, error);
}

static void send_number(const cone_job *job, int32_t rank, int64_t kind, int64_t number) {
  job->host->ranks.send(job->host->ranks.user, rank, (const int64_t[2]){kind, number});
}

static int is_fatal(const cone_job *job, cone_status status) {
  return status != CONE_OK && !cone_cpu_may_take_over(&job->workers, status);
}

/* Answers the other ranks until all have stopped, whatever fails meanwhile. */
static cone_status serve(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)index, (void)worker;
  const cone_job *job = user;
  const cone_ranks *ranks = &job->host->ranks;
  cone_status status = CONE_OK;
  for (int at_work = ranks->count - 1; at_work > 0;) {
    int64_t message[2];
    const int32_t from = ranks->receive(ranks->user, message);
    if (message[0] == ASK) {
      send_number(job, from, SLAB, cone_journal_next_slab(job->journal));
    } else if (message[0] == END) {
      at_work--;
    } else if (status == CONE_OK) {
      status = cone_journal_finish(job->journal, message[1], message[0] == ON_DISK, error);
    }
    if (status != CONE_OK || (message[0] == END && message[1])) {
      cone_journal_stop(job->journal);
    }
  }
  return status;
}

static cone_status work_and_serve(cone_job *job, const cone_sink *only_to, cone_error *error) {
  hal_pool *server;
  if (cone_hal_pool_create(1, NULL, &server, error) != CONE_OK) {
    cone_journal_stop(job->journal);
    serve(job, 0, 0, NULL);
    return error->status;
  }
  cone_hal_pool_start(server, 1, 1, serve, job);
  const cone_status status = work_from_journal(job, only_to, error);
  const int must_stop = is_fatal(job, status);
  if (must_stop) {
    cone_journal_stop(job->journal);
  }
  const cone_status served = cone_hal_pool_finish(server, must_stop ? NULL : error);
  cone_hal_pool_destroy(server);
  return must_stop || served == CONE_OK ? status : served;
}

typedef struct client {
  cone_job *job;
  pthread_mutex_t mutex; /* a filter asks for slabs on one thread and finishes them on others */
} client;

static int64_t ask_for_slab(void *user) {
  client *self = user;
  const cone_ranks *ranks = &self->job->host->ranks;
  int64_t answer[2];
  pthread_mutex_lock(&self->mutex);
  send_number(self->job, 0, ASK, 0);
  ranks->receive(ranks->user, answer);
  pthread_mutex_unlock(&self->mutex);
  return answer[1];
}

static cone_status tell_of_slab(void *user, int64_t slab, cone_error *error) {
  client *self = user;
  const int is_beside_first = self->job->host->ranks.is_beside_first;
  if (!is_beside_first && self->job->writer) {
    CONE_TRY(cone_io_writer_sync(self->job->writer, error));
  }
  pthread_mutex_lock(&self->mutex);
  send_number(self->job, 0, is_beside_first ? WRITTEN : ON_DISK, slab);
  pthread_mutex_unlock(&self->mutex);
  return CONE_OK;
}

cone_status cone_job_make_slabs(cone_job *job, const cone_sink *only_to, cone_error *error) {
  if (cone_io_is_first(job->host)) {
    return job->host->ranks.count == 1 ? work_from_journal(job, only_to, error)
                                       : work_and_serve(job, only_to, error);
  }
  client self = {job, PTHREAD_MUTEX_INITIALIZER};
  const cone_status status =
      run_workers(job, &(cone_slab_queue){&self, ask_for_slab, tell_of_slab}, only_to, error);
  send_number(job, 0, END, is_fatal(job, status));
  return status;
}
