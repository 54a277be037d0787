/* One pass over the views of a scan: its threads, its memory, its progress and its reading.
 *
 * Views come corrected, and turned if need be, so that their rows run across the rotation axis.
 */
#ifndef RECON_CALIBRATION_VIEW_PASS_H
#define RECON_CALIBRATION_VIEW_PASS_H

#include "hal/os/pool.h"
#include "recon/base/corrector.h"
#include "recon/calibration/detector_pose.h"

/* What the settings of all surveys have in common. */
typedef struct cone_survey_settings {
  const cone_corrections *corrections;
  int32_t threads;
  int64_t host_memory;
  cone_allocator allocator;
  cone_progress progress;
} cone_survey_settings;

typedef struct cone_survey {
  cone_survey_settings settings; /* with the defaults of threads and memory resolved */
  cone_mounting mounting;
  const cone_source *source;
  cone_corrector corrector;
  int64_t columns, rows; /* across and along the axis */
  hal_pool *pool;
  struct cone_survey_block *blocks;
  int64_t bytes;
} cone_survey;

/* `count` views that follow one another in `pixels`, from place `first` of the list that is read.
 */
typedef struct cone_survey_batch {
  const cone_survey *survey;
  int64_t first, count;
  const float *pixels;
  float *scratch; /* as large as `pixels`, and free for any use */
} cone_survey_batch;

/* Checks its arguments. On failure the survey must still be closed. */
cone_status cone_survey_open(cone_survey *survey, const cone_geometry *geometry,
                             const cone_detector *detector, const cone_source *source,
                             const cone_survey_settings *settings, cone_error *error);

void cone_survey_close(cone_survey *survey);

/* Zeroed memory that counts against the budget and lasts until the survey is closed. NULL, with
 * `error` set, means CONE_OUT_OF_MEMORY. */
void *cone_survey_take(cone_survey *survey, int64_t count, size_t size, cone_error *error);

/* Fails with CONE_CANCELLED if the host asks for that. */
cone_status cone_survey_report(const cone_survey *survey, double fraction, cone_error *error);

/* Reads `views`, or all if that is NULL, as many at once as the rest of the budget allows, and
 * hands each batch to `use`, in order and on this thread. Progress rises from 0 to `share`. */
cone_status cone_survey_read(cone_survey *survey, const int64_t *views, int64_t count, double share,
                             void (*use)(void *user, const cone_survey_batch *batch), void *user,
                             cone_error *error);

/* Runs `count` tasks, which cannot fail, on the survey's threads. */
void cone_survey_share(const cone_survey *survey, int64_t count,
                       void (*task)(void *user, int64_t index, int32_t worker), void *user);

#endif
