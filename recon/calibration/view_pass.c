#include "recon/calibration/view_pass.h"

#include <inttypes.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/image.h"

/* No step of a survey has enough tasks for more. */
enum { MOST_THREADS = 16 };

/* The head of an allocation, as long as the alignment of what follows it. */
typedef struct cone_survey_block {
  _Alignas(HAL_HOST_ALIGNMENT) struct cone_survey_block *next;
} block;

static cone_status check_settings(const cone_survey_settings *settings, cone_error *error) {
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

cone_status cone_survey_open(cone_survey *survey, const cone_geometry *geometry,
                             const cone_detector *detector, const cone_source *source,
                             const cone_survey_settings *settings, cone_error *error) {
  *survey = (cone_survey){.settings = *settings, .source = source};
  CONE_TRY(check_settings(settings, error));
  CONE_TRY(cone_source_check(source, error));
  CONE_TRY(cone_mounting_find(geometry, detector, &settings->allocator, &survey->mounting, error));
  const int across = survey->mounting.across;
  survey->columns = detector->size[across];
  survey->rows = detector->size[1 - across];
  const int32_t threads = (int32_t)cone_min(
      settings->threads ? settings->threads : cone_hal_processors(), MOST_THREADS);
  survey->settings.threads = threads;
  if (!settings->host_memory) {
    survey->settings.host_memory = cone_hal_free_memory() / 2;
  }
  CONE_TRY(cone_corrector_open(&survey->corrector, settings->corrections, detector,
                               cone_geometry_view_count(geometry), across, &settings->allocator,
                               error));
  survey->bytes = survey->corrector.bytes;
  return cone_hal_pool_create(threads > 1 ? threads : 0, &settings->allocator, &survey->pool,
                              error);
}

void cone_survey_close(cone_survey *survey) {
  cone_hal_pool_destroy(survey->pool);
  cone_corrector_close(&survey->corrector);
  while (survey->blocks) {
    block *next = survey->blocks->next;
    cone_hal_release(&survey->settings.allocator, survey->blocks);
    survey->blocks = next;
  }
}

void *cone_survey_take(cone_survey *survey, int64_t count, size_t size, cone_error *error) {
  const int64_t bytes = count * (int64_t)size;
  if (bytes > survey->settings.host_memory - survey->bytes) {
    cone_error_set(error, CONE_OUT_OF_MEMORY,
                   "the host memory budget is %" PRId64 " bytes, and at least %" PRId64
                   " are needed",
                   survey->settings.host_memory, survey->bytes + bytes);
    return NULL;
  }
  block *made =
      cone_hal_allocate_zeros(&survey->settings.allocator, sizeof *made + (size_t)bytes, error);
  if (!made) {
    return NULL;
  }
  made->next = survey->blocks;
  survey->blocks = made;
  survey->bytes += bytes;
  return made + 1;
}

cone_status cone_survey_report(const cone_survey *survey, double fraction, cone_error *error) {
  const cone_progress *progress = &survey->settings.progress;
  return progress->update && progress->update(progress->user, fraction)
             ? cone_error_set(error, CONE_CANCELLED, "the progress function asked to stop")
             : CONE_OK;
}

typedef struct reading {
  const cone_survey *survey;
  const int64_t *views;
  int64_t first;
  float *pixels, *scratch;
} reading;

static cone_status read_view(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const reading *r = user;
  const cone_survey *survey = r->survey;
  const int64_t start = index * survey->columns * survey->rows;
  const int64_t view = r->views ? r->views[r->first + index] : r->first + index;
  return cone_corrector_read(&survey->corrector, survey->source, view,
                             (hal_range){0, (int32_t)survey->rows}, r->scratch + start,
                             r->pixels + start, error);
}

cone_status cone_survey_read(cone_survey *survey, const int64_t *views, int64_t count, double share,
                             void (*use)(void *user, const cone_survey_batch *batch), void *user,
                             cone_error *error) {
  const int64_t pixels = survey->columns * survey->rows;
  const int64_t fitting =
      (survey->settings.host_memory - survey->bytes) / (2 * pixels * (int64_t)sizeof(float));
  const int64_t at_once =
      survey->source->serial ? 1 : cone_max(cone_min(fitting, survey->settings.threads), 1);
  float *buffers = cone_survey_take(survey, 2 * at_once * pixels, sizeof(float), error);
  if (!buffers) {
    return CONE_OUT_OF_MEMORY;
  }
  reading r = {survey, views, 0, buffers, buffers + at_once * pixels};
  for (; r.first < count; r.first += at_once) {
    const cone_survey_batch batch = {survey, r.first, cone_min(at_once, count - r.first), r.pixels,
                                     r.scratch};
    CONE_TRY(cone_survey_report(survey, share * (double)r.first / (double)count, error));
    CONE_TRY(cone_hal_pool_run(survey->pool, batch.count, read_view, &r, error));
    use(user, &batch);
  }
  return CONE_OK;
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

void cone_survey_share(const cone_survey *survey, int64_t count,
                       void (*task)(void *user, int64_t index, int32_t worker), void *user) {
  (void)cone_hal_pool_run(survey->pool, count, run_task, &(sharing){task, user}, NULL);
}
