/* The one way to read some views of a scan on threads and measure them: open a pass, allocate what
 * the measurement needs, call cone_view_pass_read with a function that measures, and close.
 *
 * Views come corrected, and turned if need be, so that their rows run across the rotation axis.
 */
#ifndef RECON_CALIBRATION_VIEWS_VIEW_PASS_H
#define RECON_CALIBRATION_VIEWS_VIEW_PASS_H

#include "hal/os/pool.h"
#include "recon/base/corrector.h"
#include "recon/calibration/detector_pose.h"

CONE_BEGIN_DECLARATIONS

/* No step of a pass has enough tasks to keep more threads busy. */
enum { CONE_VIEW_PASS_THREADS = 16 };

/* What the settings of all passes have in common. */
typedef struct cone_view_pass_settings {
  const cone_corrections *corrections;
  int32_t threads;
  int64_t host_memory;
  cone_allocator allocator;
  cone_progress progress;
} cone_view_pass_settings;

typedef struct cone_view_pass {
  cone_view_pass_settings settings; /* with the defaults of threads and memory resolved */
  cone_detector_pose setup;
  cone_source source;
  cone_corrector corrector;
  int64_t columns, rows; /* across and along the axis */
  hal_pool *pool;
  struct cone_view_pass_block *blocks;
  int64_t bytes;
} cone_view_pass;

/* `count` views that follow one another in `pixels`, from place `first` of the list that is read.
 */
typedef struct cone_view_batch {
  const cone_view_pass *pass;
  int64_t first, count;
  const float *pixels;
  float *scratch; /* as large as `pixels`; each view's part starts with its readings */
} cone_view_batch;

typedef void cone_view_use(void *user, const cone_view_batch *view, int32_t worker);

/* Checks its arguments. On failure the pass must still be closed. */
cone_status cone_view_pass_open(cone_view_pass *pass, const cone_geometry *geometry,
                                const cone_detector *detector, const cone_source *source,
                                const cone_view_pass_settings *settings, cone_error *error);

void cone_view_pass_close(cone_view_pass *pass);

/* Zeroed memory that counts against the budget and lasts until the pass is closed. NULL, with
 * `error` set, means CONE_OUT_OF_MEMORY. */
void *cone_view_pass_allocate(cone_view_pass *pass, int64_t count, size_t size, cone_error *error);

/* Fails with CONE_CANCELLED if the host asks for that. */
cone_status cone_view_pass_report(const cone_view_pass *pass, double fraction, cone_error *error);

/* Reads `views`, or all if that is NULL, as many at once as the rest of the budget allows, and
 * hands each batch to `use`, in order and on this thread. Progress rises from 0 to `share`. */
cone_status cone_view_pass_read(cone_view_pass *pass, const int64_t *views, int64_t count,
                                double share, void (*use)(void *user, const cone_view_batch *batch),
                                void *user, cone_error *error);

/* The same for views that are measured one by one: the thread that read a view hands it to `use`
 * at once, as a batch of one, while it is still in the cache. */
cone_status cone_view_pass_read_each(cone_view_pass *pass, const int64_t *views, int64_t count,
                                     double share, cone_view_use *use, void *user,
                                     cone_error *error);

/* How many of `count` views these threads should read between two reports of the progress. */
int64_t cone_view_pass_round(int64_t threads, int64_t count);

/* Runs `count` tasks, which cannot fail, on the pass's threads. */
void cone_view_pass_run_tasks(const cone_view_pass *pass, int64_t count,
                              void (*task)(void *user, int64_t index, int32_t worker), void *user);

CONE_END_DECLARATIONS

#endif
