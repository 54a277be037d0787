#define _GNU_SOURCE

#include "recon/job/workers.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "hal/base.h"
#include "hal/os/pool.h"
#include "recon/io/files/files.h"
#include "recon/job/open_devices.h"
#include "tools/cli/terminal/interrupt.h"
#include "tools/cli/terminal/progress.h"

enum {
  FEW_SLABS = 16,     /* beyond this, the rows that bands share cost more than balance gains */
  SLAB_MULTIPLE = 32, /* kernels work best on whole tiles */
  ROUNDING_SHARE = 8  /* a slab may grow by this part of itself to that end */
};

/* What the filters share while they run. */
struct cli_shift {
  cli_filters *filters;
  const cli_dealer *dealer;
  const cli_destination *destination;
  sem_t readers, writers;
  atomic_int has_failed;
  pthread_mutex_t mutex; /* for the rest */
  cli_progress bar;
  double finished_share;
};

static cone_status plan_quietly(const cli_job *job, cone_fdk_settings settings,
                                cone_fdk_report *plan, cone_error *error) {
  settings.logger = (cone_logger){0};
  cli_keep_device_warm(settings.device);
  return cone_fdk_plan(job->scan.geometry, &job->scan.stack.detector, &job->grid, &settings, plan,
                       error);
}

void cli_filters_stream_if_possible(cli_filters *filters) {
  cone_fdk_settings *settings = &filters->resources.settings[0];
  cone_fdk_settings streaming = *settings;
  streaming.streaming = 1;
  cone_fdk_report in_slabs, whole;
  settings->streaming = plan_quietly(filters->job, *settings, &in_slabs, NULL) == CONE_OK &&
                        plan_quietly(filters->job, streaming, &whole, NULL) == CONE_OK &&
                        whole.filtering == in_slabs.filtering &&
                        whole.backprojection == in_slabs.backprojection;
}

/* Two slabs for each filter let a fast one take over some of a slow one's share. */
static int64_t share_slices(int64_t slices, int64_t filters, int whole_views) {
  const int64_t slabs = !whole_views && 2 * filters <= FEW_SLABS ? 2 * filters : filters;
  const int64_t even = cone_divide_up(slices, slabs);
  const int64_t whole_tiles = cone_round_up(even, SLAB_MULTIPLE);
  return whole_tiles - even <= even / ROUNDING_SHARE ? whole_tiles : even;
}

cone_status cli_filters_plan(const cli_filters *filters, int total, int64_t *slab_slices,
                             cone_error *error) {
  const cli_job *job = filters->job;
  *slab_slices = INT64_MAX;
  for (int index = 0; index < filters->resources.filter_count; index++) {
    cone_fdk_report plan;
    CONE_TRY(plan_quietly(job, filters->resources.settings[index], &plan, error));
    const int64_t share =
        share_slices(job->grid.size[plan.slab_axis], total, job->settings.whole_views);
    *slab_slices = cone_min(*slab_slices, cone_min(plan.slab_slices, share));
  }
  return CONE_OK;
}

static int show_progress(void *user, double fraction) {
  cli_filter *filter = user;
  cli_shift *shift = filter->shift;
  if (!filter->is_streaming) {
    pthread_mutex_lock(&shift->mutex);
    shift->finished_share += fraction - filter->fraction;
    filter->fraction = fraction;
    cli_progress_update(&shift->bar, shift->finished_share);
    pthread_mutex_unlock(&shift->mutex);
  }
  return shift->has_failed || cli_check_interrupt(NULL) != CONE_OK;
}

/* A run warns of the bad pixels in its own slabs. The user is warned once, of the job's sum. */
static void log_line(void *user, cone_log_level level, const char *message) {
  const cli_filter *filter = user;
  filter->logger.write(filter->logger.user, filter->shift ? CONE_LOG_INFO : level, message);
}

cone_status cli_filters_create(cli_filters *filters, int64_t slab_slices, cone_error *error) {
  const cli_job *job = filters->job;
  for (int index = 0; index < filters->resources.filter_count; index++) {
    cone_fdk_settings settings = filters->resources.settings[index];
    cli_filter *filter = &filters->list[index];
    *filter = (cli_filter){.is_streaming = settings.streaming, .logger = settings.logger};
    settings.logger = (cone_logger){filter, log_line};
    settings.slab_slices = slab_slices;
    settings.progress = (cone_progress){filter, show_progress};
    CONE_TRY(cone_fdk_create(job->scan.geometry, &job->scan.stack.detector, &job->grid, &settings,
                             &filter->fdk, error));
    CONE_TRY(cone_fdk_get_report(filter->fdk, &filter->report, error));
  }
  return CONE_OK;
}

static void take_turn(sem_t *turns) {
  while (sem_wait(turns) != 0) {
    /* A signal came. */
  }
}

static cone_status read_band(void *user, const cone_region *region, void *pixels,
                             cone_error *error) {
  cli_shift *shift = ((cli_filter *)user)->shift;
  const cone_source *source = &shift->filters->job->scan.stack.source;
  CONE_TRY(cli_check_interrupt(error));
  take_turn(&shift->readers);
  const cone_status status = source->read(source->user, region, pixels, error);
  sem_post(&shift->readers);
  return status;
}

static cone_status write_piece(void *user, const cone_region *region, const float *voxels,
                               cone_error *error) {
  cli_shift *shift = ((cli_filter *)user)->shift;
  const cone_sink *sink = &shift->destination->sink;
  CONE_TRY(cli_check_interrupt(error));
  cli_shared_preview_add(shift->destination->preview, region, voxels);
  take_turn(&shift->writers);
  const cone_status status = sink->write(sink->user, region, voxels, error);
  sem_post(&shift->writers);
  return status;
}

static int64_t next_slab(void *user) {
  cli_shift *shift = ((cli_filter *)user)->shift;
  return shift->has_failed ? -1 : shift->dealer->deal(shift->dealer->user);
}

static cone_status slab_done(void *user, int64_t slab, cone_error *error) {
  cli_filter *filter = user;
  cli_shift *shift = filter->shift;
  CONE_TRY(cli_shared_preview_save(shift->destination->preview, error));
  CONE_TRY(shift->dealer->finish(shift->dealer->user, slab, error));
  pthread_mutex_lock(&shift->mutex);
  filter->slabs_made++;
  pthread_mutex_unlock(&shift->mutex);
  return CONE_OK;
}

/* Adds each view to the volume as soon as the stack has it. */
static cone_status push_views(cli_filter *filter, const cone_sink *sink, cone_error *error) {
  const cone_io_stack *stack = &filter->shift->filters->job->scan.stack;
  const int64_t columns = stack->detector.size[0], rows = stack->detector.size[1];
  void *pixels = malloc(columns * rows * cone_pixel_size(stack->source.type));
  const cone_image frame = cone_image_packed(pixels, stack->source.type, columns, rows, 1);
  cone_status status = pixels ? CONE_OK : cone_io_out_of_memory(error);
  for (int64_t view = 0; view < stack->view_count && status == CONE_OK; view++) {
    status = read_band(filter, &(cone_region){{0, 0, view}, {columns, rows, 1}}, pixels, error);
    if (status == CONE_OK) {
      status = cone_fdk_push(filter->fdk, view, &frame, NULL, error);
    }
    cli_progress_update(&filter->shift->bar, (double)(view + 1) / (double)stack->view_count);
  }
  free(pixels);
  return status == CONE_OK ? cone_fdk_finish_to_sink(filter->fdk, sink, error) : status;
}

int cli_cpu_may_take_over(const cli_filters *filters, cone_status status) {
  return filters->resources.settings[0].hardware == CONE_HARDWARE_AUTO &&
         (status == CONE_DEVICE_ERROR || status == CONE_DEVICE_LOST ||
          status == CONE_OUT_OF_DEVICE_MEMORY);
}

static cone_status run_filter(void *user, int64_t index, int32_t worker, cone_error *unused) {
  (void)worker, (void)unused;
  cli_shift *shift = user;
  cli_filter *filter = &shift->filters->list[index];
  filter->shift = shift;
  const cone_source source = {.struct_size = sizeof source,
                              .user = filter,
                              .type = shift->filters->job->scan.stack.source.type,
                              .read = read_band};
  const cone_sink sink = {.struct_size = sizeof sink,
                          .user = filter,
                          .write = write_piece,
                          .next_slab = next_slab,
                          .slab_done = slab_done};
  filter->status = filter->is_streaming ? push_views(filter, &sink, &filter->error)
                                        : cone_fdk_run(filter->fdk, &source, &sink, &filter->error);
  if (filter->status != CONE_OK && !cli_cpu_may_take_over(shift->filters, filter->status)) {
    shift->has_failed = 1;
  }
  cone_fdk_get_report(filter->fdk, &filter->report, NULL);
  return CONE_OK;
}

/* A cancel is usually the result of another filter's failure, which is the one to report. */
static int get_gravity(const cli_filters *filters, cone_status status) {
  if (status == CONE_OK) {
    return 0;
  }
  if (cli_cpu_may_take_over(filters, status)) {
    return 1;
  }
  return status == CONE_CANCELLED ? 2 : 3;
}

static cone_status get_gravest_failure(const cli_filters *filters, cone_error *error) {
  cone_status status = CONE_OK;
  for (int index = 0; index < filters->resources.filter_count; index++) {
    const cli_filter *filter = &filters->list[index];
    if (get_gravity(filters, filter->status) > get_gravity(filters, status)) {
      status = cone_error_set(error, filter->status, "%s", filter->error.message);
    }
  }
  if (status == CONE_CANCELLED) {
    cli_check_interrupt(error);
  }
  return status;
}

cone_status cli_filters_run(cli_filters *filters, const cli_dealer *dealer,
                            const cli_destination *destination, cone_error *error) {
  const int count = filters->resources.filter_count;
  hal_pool *pool;
  CONE_TRY(cone_hal_pool_create(count > 1 ? count : 0, NULL, &pool, error));
  cli_shift shift = {.filters = filters,
                     .dealer = dealer,
                     .destination = destination,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .finished_share = destination->finished_share};
  sem_init(&shift.readers, 0, filters->resources.readers);
  sem_init(&shift.writers, 0, filters->resources.writers);
  cli_progress_start(&shift.bar, "reconstructing");
  cone_hal_pool_run(pool, count, run_filter, &shift, NULL);
  cli_progress_finish(&shift.bar);
  sem_destroy(&shift.readers);
  sem_destroy(&shift.writers);
  cone_hal_pool_destroy(pool);
  return get_gravest_failure(filters, error);
}

void cli_filters_destroy(cli_filters *filters) {
  for (int index = 0; index < CLI_MAX_DEVICES; index++) {
    cone_fdk_destroy(filters->list[index].fdk);
    filters->list[index].fdk = NULL;
  }
}
