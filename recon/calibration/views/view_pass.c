#include "recon/calibration/views/view_pass.h"

#include <inttypes.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/image.h"

enum { CLEARED_BYTES = 2 << 20 };

/* Threads wait for one another after each round of views, when the progress is reported. */
enum { LEAST_ROUNDS = 8, MOST_VIEWS_A_ROUND = 8 /* for each thread */ };

/* The header of an allocation. It is padded so that the memory after it is aligned. */
typedef struct cone_view_pass_block {
  _Alignas(HAL_HOST_ALIGNMENT) struct cone_view_pass_block *next;
} block;

static cone_status check_settings(const cone_view_pass_settings *settings, cone_error *error) {
  if (settings->threads < 0 || settings->host_memory < 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "threads is %d and host_memory is %" PRId64 "; neither may be negative",
                          settings->threads, settings->host_memory);
  }
  if (!settings->allocator.allocate != !settings->allocator.release) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "an allocator needs both of its functions or neither");
  }
  return CONE_OK;
}

cone_status cone_view_pass_open(cone_view_pass *pass, const cone_geometry *geometry,
                                const cone_detector *detector, const cone_source *source,
                                const cone_view_pass_settings *settings, cone_error *error) {
  *pass = (cone_view_pass){.settings = *settings};
  CONE_TRY(check_settings(settings, error));
  CONE_TRY(cone_source_copy_in(source, &pass->source, error));
  CONE_TRY(cone_detector_pose_find(geometry, detector, &settings->allocator, &pass->setup, error));
  const int across = pass->setup.across;
  pass->columns = detector->size[across];
  pass->rows = detector->size[1 - across];
  const int32_t threads = (int32_t)cone_min(
      settings->threads ? settings->threads : cone_hal_processors(), CONE_VIEW_PASS_THREADS);
  pass->settings.threads = threads;
  if (!settings->host_memory) {
    pass->settings.host_memory = cone_hal_free_memory() / 2;
  }
  CONE_TRY(cone_corrector_open(&pass->corrector, settings->corrections, detector,
                               cone_geometry_view_count(geometry), across, &settings->allocator,
                               error));
  pass->bytes = pass->corrector.bytes;
  return cone_hal_pool_create(threads > 1 ? threads : 0, &settings->allocator, &pass->pool, error);
}

void cone_view_pass_close(cone_view_pass *pass) {
  cone_hal_pool_destroy(pass->pool);
  cone_corrector_close(&pass->corrector);
  while (pass->blocks) {
    block *next = pass->blocks->next;
    cone_hal_release(&pass->settings.allocator, pass->blocks);
    pass->blocks = next;
  }
}

typedef struct span {
  char *bytes;
  int64_t size;
} span;

/* The first touch of memory is slow, so the threads share it. */
static void clear_part(void *user, int64_t part, int32_t worker) {
  (void)worker;
  const span *all = user;
  memset(all->bytes + part * CLEARED_BYTES, 0,
         (size_t)cone_min(all->size - part * CLEARED_BYTES, CLEARED_BYTES));
}

void *cone_view_pass_allocate(cone_view_pass *pass, int64_t count, size_t size, cone_error *error) {
  const int64_t bytes = count * (int64_t)size;
  if (bytes > pass->settings.host_memory - pass->bytes) {
    cone_error_set(error, CONE_OUT_OF_MEMORY,
                   "the host memory budget is %" PRId64 " bytes, and at least %" PRId64
                   " are needed",
                   pass->settings.host_memory, pass->bytes + bytes);
    return NULL;
  }
  block *made = cone_hal_allocate(&pass->settings.allocator, sizeof *made + (size_t)bytes, error);
  if (!made) {
    return NULL;
  }
  cone_view_pass_run_tasks(pass, cone_divide_up(bytes, CLEARED_BYTES), clear_part,
                           &(span){(char *)(made + 1), bytes});
  made->next = pass->blocks;
  pass->blocks = made;
  pass->bytes += bytes;
  return made + 1;
}

cone_status cone_view_pass_report(const cone_view_pass *pass, double fraction, cone_error *error) {
  const cone_progress *progress = &pass->settings.progress;
  return progress->update && progress->update(progress->user, fraction)
             ? cone_error_set(error, CONE_CANCELLED, "the progress function asked to stop")
             : CONE_OK;
}

typedef struct reading {
  const cone_view_pass *pass;
  const int64_t *views;
  int64_t first, slots;
  float *pixels, *scratch; /* a view for each slot */
  cone_view_use *use;      /* or NULL to fill the slots in order */
  void *user;
} reading;

/* Gives a slot to as many threads as the rest of the budget allows. */
static cone_status allocate_slots(cone_view_pass *pass, reading *r, cone_error *error) {
  const int64_t pixels = pass->columns * pass->rows;
  const int64_t fitting =
      (pass->settings.host_memory - pass->bytes) / (2 * pixels * (int64_t)sizeof(float));
  r->slots = pass->source.serial ? 1 : cone_max(cone_min(fitting, pass->settings.threads), 1);
  if (!(r->pixels = cone_view_pass_allocate(pass, 2 * r->slots * pixels, sizeof(float), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  r->scratch = r->pixels + r->slots * pixels;
  return CONE_OK;
}

static cone_status read_view(void *user, int64_t index, int32_t worker, cone_error *error) {
  const reading *r = user;
  const cone_view_pass *pass = r->pass;
  const int64_t start = (r->use ? worker : index) * pass->columns * pass->rows;
  const int64_t place = r->first + index;
  CONE_TRY(cone_corrector_read(&pass->corrector, &pass->source, r->views ? r->views[place] : place,
                               (hal_range){0, (int32_t)pass->rows}, r->scratch + start,
                               r->pixels + start, error));
  if (r->use) {
    const cone_view_batch view = {pass, place, 1, r->pixels + start, r->scratch + start};
    r->use(r->user, &view, worker);
  }
  return CONE_OK;
}

cone_status cone_view_pass_read(cone_view_pass *pass, const int64_t *views, int64_t count,
                                double share, void (*use)(void *user, const cone_view_batch *batch),
                                void *user, cone_error *error) {
  reading r = {.pass = pass, .views = views};
  CONE_TRY(allocate_slots(pass, &r, error));
  for (; r.first < count; r.first += r.slots) {
    const cone_view_batch batch = {pass, r.first, cone_min(r.slots, count - r.first), r.pixels,
                                   r.scratch};
    CONE_TRY(cone_view_pass_report(pass, share * (double)r.first / (double)count, error));
    CONE_TRY(cone_hal_pool_run(pass->pool, batch.count, read_view, &r, error));
    use(user, &batch);
  }
  return CONE_OK;
}

cone_status cone_view_pass_read_each(cone_view_pass *pass, const int64_t *views, int64_t count,
                                     double share, cone_view_use *use, void *user,
                                     cone_error *error) {
  reading r = {.pass = pass, .views = views, .use = use, .user = user};
  CONE_TRY(allocate_slots(pass, &r, error));
  const int64_t round = cone_view_pass_round(r.slots, count);
  for (; r.first < count; r.first += round) {
    CONE_TRY(cone_view_pass_report(pass, share * (double)r.first / (double)count, error));
    cone_hal_pool_start(pass->pool, cone_min(round, count - r.first), (int32_t)r.slots, read_view,
                        &r);
    CONE_TRY(cone_hal_pool_finish(pass->pool, error));
  }
  return CONE_OK;
}

int64_t cone_view_pass_round(int64_t threads, int64_t count) {
  return threads * cone_max(cone_min(count / (threads * LEAST_ROUNDS), MOST_VIEWS_A_ROUND), 1);
}

typedef struct sharing {
  void (*task)(void *user, int64_t index, int32_t worker);
  void *user;
} sharing;

static cone_status run_task(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)error;
  const sharing *s = user;
  s->task(s->user, index, worker);
  return CONE_OK;
}

void cone_view_pass_run_tasks(const cone_view_pass *pass, int64_t count,
                              void (*task)(void *user, int64_t index, int32_t worker), void *user) {
  (void)cone_hal_pool_run(pass->pool, count, run_task, &(sharing){task, user}, NULL);
}
