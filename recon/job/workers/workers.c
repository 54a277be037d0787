#define _GNU_SOURCE

#include "recon/job/workers/workers.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "hal/base.h"
#include "hal/os/pool.h"
#include "recon/io/corrections/trials/metal_voxels.h"

enum {
  FEW_SLABS = 16,     /* beyond this, the rows that bands share cost more than balance gains */
  SLAB_MULTIPLE = 32, /* kernels work best on whole tiles */
  ROUNDING_SHARE = 8  /* a slab may grow by this part of itself to that end */
};

/* What the workers share while they run. */
struct cone_shared_state {
  cone_workers *workers;
  const cone_slab_queue *queue;
  const cone_destination *destination;
  sem_t readers, writers;
  atomic_int has_failed;
  pthread_mutex_t mutex; /* for the rest */
  cone_io_stage stage;
  double finished_share;
};

static cone_status plan_quietly(const cone_workers *workers, cone_fdk_settings settings,
                                cone_fdk_report *plan, cone_error *error) {
  settings.logger = (cone_logger){0};
  const cone_scan *scan = workers->scan;
  cone_open_devices_add(workers->devices, settings.device);
  const cone_runner runner = {.scan = scan, .grid = &scan->grid, .settings = settings};
  return cone_job_method_of(scan)->plan(&runner, plan, error);
}

void cone_workers_stream_if_possible(cone_workers *workers) {
  cone_fdk_settings *settings = &workers->resources.settings[0];
  cone_fdk_settings streaming = *settings;
  streaming.streaming = 1;
  cone_fdk_report in_slabs, whole;
  settings->streaming = plan_quietly(workers, *settings, &in_slabs, NULL) == CONE_OK &&
                        plan_quietly(workers, streaming, &whole, NULL) == CONE_OK &&
                        whole.filtering == in_slabs.filtering &&
                        whole.backprojection == in_slabs.backprojection;
}

/* Two slabs for each worker let a fast one take over some of a slow one's share. */
static int64_t share_slices(int64_t slices, int64_t workers, int whole_views) {
  const int64_t slabs = !whole_views && 2 * workers <= FEW_SLABS ? 2 * workers : workers;
  const int64_t even = cone_divide_up(slices, slabs);
  const int64_t whole_tiles = cone_round_up(even, SLAB_MULTIPLE);
  return whole_tiles - even <= even / ROUNDING_SHARE ? whole_tiles : even;
}

cone_status cone_workers_plan(const cone_workers *workers, int total, int64_t *slab_slices,
                              cone_error *error) {
  const cone_scan *scan = workers->scan;
  *slab_slices = INT64_MAX;
  for (int index = 0; index < workers->resources.worker_count; index++) {
    cone_fdk_report plan;
    CONE_TRY(plan_quietly(workers, workers->resources.settings[index], &plan, error));
    const int64_t share =
        share_slices(scan->grid.size[plan.slab_axis], total, scan->settings.whole_views);
    *slab_slices = cone_min(*slab_slices, cone_min(plan.slab_slices, share));
  }
  return CONE_OK;
}

static int show_progress(void *user, double fraction) {
  cone_worker *worker = user;
  cone_shared_state *shared = worker->shared;
  if (!worker->runner.settings.streaming) {
    pthread_mutex_lock(&shared->mutex);
    shared->finished_share += fraction - worker->fraction;
    worker->fraction = fraction;
    cone_io_stage_update(&shared->stage, shared->finished_share, NULL);
    pthread_mutex_unlock(&shared->mutex);
  }
  return shared->has_failed || cone_io_check_cancel(shared->stage.host, NULL) != CONE_OK;
}

/* A run warns of the bad pixels in its own slabs. The user is warned once, of the job's sum. */
static void log_line(void *user, cone_log_level level, const char *message) {
  const cone_worker *worker = user;
  worker->logger.write(worker->logger.user, worker->shared ? CONE_LOG_INFO : level, message);
}

static void wait_for_slot(sem_t *slots) {
  while (sem_wait(slots) != 0) {
    /* A signal came. */
  }
}

static cone_status read_from(void *user, const cone_source *source, const cone_region *region,
                             void *pixels, cone_error *error) {
  cone_shared_state *shared = ((cone_worker *)user)->shared;
  CONE_TRY(cone_io_check_cancel(shared->stage.host, error));
  wait_for_slot(&shared->readers);
  const cone_status status = source->read(source->user, region, pixels, error);
  sem_post(&shared->readers);
  return status;
}

cone_status cone_workers_create(cone_workers *workers, int64_t slab_slices, cone_error *error) {
  const cone_scan *scan = workers->scan;
  for (int index = 0; index < workers->resources.worker_count; index++) {
    cone_fdk_settings settings = workers->resources.settings[index];
    cone_worker *worker = &workers->list[index];
    *worker = (cone_worker){.logger = settings.logger};
    settings.logger = (cone_logger){worker, log_line};
    settings.slab_slices = slab_slices;
    settings.progress = (cone_progress){worker, show_progress};
    worker->runner = (cone_runner){.scan = scan,
                                   .grid = &scan->grid,
                                   .settings = settings,
                                   .read = read_from,
                                   .user = worker,
                                   .state_path = workers->state_path};
    CONE_TRY(cone_job_method_of(scan)->create(&worker->runner, &worker->report, error));
  }
  return CONE_OK;
}

static cone_status write_piece(void *user, const cone_region *region, const float *voxels,
                               cone_error *error) {
  cone_shared_state *shared = ((cone_worker *)user)->shared;
  const cone_sink *sink = &shared->destination->sink;
  CONE_TRY(cone_io_check_cancel(shared->stage.host, error));
  const cone_scan *scan = shared->workers->scan;
  float *with_metal;
  CONE_TRY(cone_scan_restore_metal(scan, region, voxels, &with_metal, error));
  voxels = with_metal ? with_metal : voxels;
  cone_shared_preview_add(shared->destination->preview, region, voxels);
  wait_for_slot(&shared->writers);
  const cone_status status = sink->write(sink->user, region, voxels, error);
  sem_post(&shared->writers);
  cone_io_scan_release(&scan->data, with_metal);
  return status;
}

static int64_t next_slab(void *user) {
  cone_shared_state *shared = ((cone_worker *)user)->shared;
  return shared->has_failed ? -1 : shared->queue->next(shared->queue->user);
}

static cone_status slab_done(void *user, int64_t slab, cone_error *error) {
  cone_worker *worker = user;
  cone_shared_state *shared = worker->shared;
  CONE_TRY(cone_shared_preview_save(shared->destination->preview, error));
  CONE_TRY(shared->queue->finish(shared->queue->user, slab, error));
  pthread_mutex_lock(&shared->mutex);
  worker->slabs_made++;
  pthread_mutex_unlock(&shared->mutex);
  return CONE_OK;
}

int cone_cpu_may_take_over(const cone_workers *workers, cone_status status) {
  return workers->resources.settings[0].hardware == CONE_HARDWARE_AUTO &&
         (status == CONE_DEVICE_ERROR || status == CONE_DEVICE_LOST ||
          status == CONE_OUT_OF_DEVICE_MEMORY);
}

static cone_status run_worker(void *user, int64_t index, int32_t thread, cone_error *unused) {
  (void)thread, (void)unused;
  cone_shared_state *shared = user;
  cone_worker *worker = &shared->workers->list[index];
  worker->shared = shared;
  worker->slabs_made = 0;
  worker->fraction = 0;
  worker->runner.stage = &shared->stage;
  const cone_sink sink = {.struct_size = sizeof sink,
                          .user = worker,
                          .write = write_piece,
                          .next_slab = next_slab,
                          .slab_done = slab_done};
  worker->status = cone_job_method_of(shared->workers->scan)
                       ->run(&worker->runner, &sink, &worker->report, &worker->error);
  if (worker->status != CONE_OK && !cone_cpu_may_take_over(shared->workers, worker->status)) {
    shared->has_failed = 1;
  }
  return CONE_OK;
}

/* Of several failures, the one with the highest rank is reported. A cancel ranks low, since it is
 * usually the result of another worker's failure. */
static int rank_failure(const cone_workers *workers, cone_status status) {
  if (status == CONE_OK) {
    return 0;
  }
  if (cone_cpu_may_take_over(workers, status)) {
    return 1;
  }
  return status == CONE_CANCELLED ? 2 : 3;
}

static cone_status get_worst_failure(const cone_workers *workers, cone_error *error) {
  cone_status status = CONE_OK;
  for (int index = 0; index < workers->resources.worker_count; index++) {
    const cone_worker *worker = &workers->list[index];
    if (rank_failure(workers, worker->status) > rank_failure(workers, status)) {
      status = cone_error_set(error, worker->status, "%s", worker->error.message);
    }
  }
  if (status == CONE_CANCELLED) {
    cone_io_check_cancel(&workers->scan->host, error);
  }
  return status;
}

cone_status cone_workers_run(cone_workers *workers, const cone_slab_queue *queue,
                             const cone_destination *destination, cone_error *error) {
  const int count = workers->resources.worker_count;
  hal_pool *pool;
  CONE_TRY(cone_hal_pool_create(count > 1 ? count : 0, NULL, &pool, error));
  cone_shared_state shared = {.workers = workers,
                              .queue = queue,
                              .destination = destination,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .stage = {&workers->scan->host, destination->stage},
                              .finished_share = destination->finished_share};
  sem_init(&shared.readers, 0, workers->resources.readers);
  sem_init(&shared.writers, 0, workers->resources.writers);
  cone_hal_pool_run(pool, count, run_worker, &shared, NULL);
  cone_io_stage_end(&shared.stage, CONE_OK);
  sem_destroy(&shared.readers);
  sem_destroy(&shared.writers);
  cone_hal_pool_destroy(pool);
  return get_worst_failure(workers, error);
}

json_t *cone_workers_describe(const cone_workers *workers) {
  const cone_job_method *method = cone_job_method_of(workers->scan);
  return method->describe ? method->describe(&workers->list[0].runner) : NULL;
}

void cone_workers_destroy(cone_workers *workers) {
  for (int index = 0; index < CONE_MAX_WORKERS; index++) {
    cone_job_method_of(workers->scan)->destroy(workers->list[index].runner.state);
    workers->list[index].runner.state = NULL;
  }
}
