#define _GNU_SOURCE

#include "recon/io/live/live_scan.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/files/disk.h"
#include "recon/io/live/arrivals.h"
#include "recon/io/readers/file_stack.h"
#include "tools/cli/folder_flags.h"
#include "tools/cli/terminal/interrupt.h"

#define DEFAULT_QUIET_SECONDS 0.5
#define DEFAULT_TIMEOUT_SECONDS 3600.0
#define POLL_MICROSECONDS 20000
/* Times as long as a listing took, so that a large folder takes little CPU. */
#define REST_AFTER_LISTING 4

typedef struct watch {
  int is_on;
  cli_real quiet, timeout;
  cli_integer planned_views;

  const cli_job *job;
  cone_io_stack first; /* of the first file, which the others must be like */
  int64_t view_count;

  pthread_mutex_t mutex;     /* for the rest */
  cone_io_file_list listing; /* the folder when it was last looked at */
  double next_listing_time;
  double growth_time;     /* when that last had a new file */
  cli_file_stamp *stamps; /* of the file that each view was read from */
  int was_misled;
} watch;

static cone_io_folder_options get_folder_options(const watch *scan) {
  cone_io_folder_options options = cli_folder_options(scan->job);
  options.growing = 1;
  options.view_count = scan->planned_views.value;
  return options;
}

static cone_status list_views(const watch *scan, cone_io_file_list *list, cone_error *error) {
  const cli_job *job = scan->job;
  if (!job->folder) {
    return cone_io_find_images(job->projections_path, &job->pattern, NULL, list, error);
  }
  cone_io_folder_options options = get_folder_options(scan);
  options.logger = (cone_logger){0};
  return cone_io_folder_views(job->folder, &options, list, error);
}

static cone_status list_again(watch *scan, cone_error *error) {
  cone_io_file_list list;
  const double start = cone_hal_now();
  CONE_TRY(list_views(scan, &list, error));
  const double end = cone_hal_now();
  scan->next_listing_time = end + REST_AFTER_LISTING * (end - start);
  if (list.count > scan->listing.count) {
    scan->growth_time = end;
  }
  cone_io_file_list_free(&scan->listing);
  scan->listing = list;
  return CONE_OK;
}

/* Sets `path` to the file in a view's place, or to "" if there is none yet. */
static cone_status find_view(watch *scan, int64_t view, int look_again,
                             char path[CONE_IO_PATH_SIZE], cone_error *error) {
  pthread_mutex_lock(&scan->mutex);
  const int is_due =
      (look_again || view >= scan->listing.count) && cone_hal_now() >= scan->next_listing_time;
  cone_status status = is_due ? list_again(scan, error) : CONE_OK;
  if (status == CONE_OK) {
    status = cone_io_make_path(path, error, "%s",
                               view < scan->listing.count ? scan->listing.paths[view] : "");
  }
  pthread_mutex_unlock(&scan->mutex);
  return status;
}

/* Waits a moment. `cause` says what is waited for. */
static cone_status wait_a_moment(watch *scan, double start_time, const cone_error *cause,
                                 cone_error *error) {
  CONE_TRY(cli_check_interrupt(error));
  pthread_mutex_lock(&scan->mutex);
  const double since = scan->growth_time > start_time ? scan->growth_time : start_time;
  pthread_mutex_unlock(&scan->mutex);
  const double timeout = cli_real_or(scan->timeout, DEFAULT_TIMEOUT_SECONDS);
  if (cone_hal_now() - since > timeout) {
    return cone_error_set(error, CONE_INCOMPLETE, "gave up after %g s with no new file: %s",
                          timeout, cause->message);
  }
  usleep(POLL_MICROSECONDS);
  return CONE_OK;
}

static cone_status check_alike(const watch *scan, const cone_io_stack *file, const char *path,
                               cone_error *error) {
  const cone_io_stack *first = &scan->first;
  if (file->view_count != 1) {
    return cone_error_set(error, CONE_UNSUPPORTED, "%s: --watch needs one view in each file", path);
  }
  if (first->source.read && (file->detector.size[0] != first->detector.size[0] ||
                             file->detector.size[1] != first->detector.size[1] ||
                             file->stored_type != first->stored_type)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: its size or type is unlike that of %s",
                          path, first->files[0]);
  }
  return CONE_OK;
}

static void note_read(watch *scan, int64_t view, const cli_file_stamp *stamp) {
  pthread_mutex_lock(&scan->mutex);
  cli_file_stamp *before = &scan->stamps[view];
  scan->was_misled |= before->size > 0 && !cli_stamps_are_equal(before, stamp);
  *before = *stamp;
  pthread_mutex_unlock(&scan->mutex);
}

/* Opens a view's file once it is complete. A file that cannot be opened may still be growing, so it
 * is waited for like one that is missing. */
static cone_status open_view(watch *scan, int64_t view, double start_time, cone_io_stack *file,
                             cli_arrival *arrival, cone_error *error) {
  const double quiet = cli_real_or(scan->quiet, DEFAULT_QUIET_SECONDS);
  for (int look_again = arrival->stamp_time > 0;; look_again = 1) {
    char path[CONE_IO_PATH_SIZE];
    cone_error cause;
    CONE_TRY(find_view(scan, view, look_again, path, error));
    if (!path[0]) {
      cone_error_set(&cause, CONE_INCOMPLETE, "view %lld has not come", (long long)view + 1);
    } else if (!cli_file_is_at_rest(path, quiet, arrival)) {
      cone_error_set(&cause, CONE_INCOMPLETE, "%s is still being written", path);
    } else if (cone_io_stack_open((const char *[]){path}, 1, NULL, file, &cause) == CONE_OK) {
      const cone_status status = check_alike(scan, file, path, error);
      if (status != CONE_OK) {
        cone_io_stack_close(file);
      }
      return status;
    }
    CONE_TRY(wait_a_moment(scan, start_time, &cause, error));
  }
}

static cone_status read_view(void *user, const cone_region *region, void *pixels,
                             cone_error *error) {
  watch *scan = user;
  const double start_time = cone_hal_now();
  cone_region within = *region;
  within.first[2] = 0;
  cli_arrival arrival = {0};
  for (;;) {
    cone_io_stack file;
    cone_error cause;
    CONE_TRY(open_view(scan, region->first[2], start_time, &file, &arrival, error));
    const cone_status status = file.source.read(file.source.user, &within, pixels, &cause);
    cone_io_stack_close(&file);
    if (status == CONE_OK) {
      note_read(scan, region->first[2], &arrival.stamp);
      return CONE_OK;
    }
    CONE_TRY(wait_a_moment(scan, start_time, &cause, error));
  }
}

cone_status cli_watch_confirm(const cli_job *job, cone_io_file_list *files, cone_error *error) {
  watch *scan = cli_job_options(job, &cli_watch_group);
  CONE_TRY(list_again(scan, error));
  if (scan->listing.count != scan->view_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the folder has %lld views, but the geometry has %lld",
                          (long long)scan->listing.count, (long long)scan->view_count);
  }
  for (int64_t view = 0; view < scan->view_count; view++) {
    const cli_file_stamp now = cli_stamp_file(scan->listing.paths[view]);
    const cli_file_stamp *read = &scan->stamps[view];
    scan->was_misled |= read->size > 0 && !cli_stamps_are_equal(read, &now);
    CONE_TRY(cone_io_file_list_add(files, scan->listing.paths[view], error));
  }
  return scan->was_misled
             ? cone_error_set(error, CONE_INVALID_STATE,
                              "files came out of order, or changed after they were read")
             : CONE_OK;
}

int cli_watch_was_misled(const cli_job *job) {
  return ((const watch *)cli_job_options(job, &cli_watch_group))->was_misled;
}

static cone_status check(void *options, cli_job *job, cone_error *error) {
  watch *scan = options;
  scan->job = job;
  job->growing = scan->is_on;
  pthread_mutex_init(&scan->mutex, NULL);
  const int is_implied = scan->quiet.given || scan->timeout.given || scan->planned_views.given;
  return cli_require("watch", scan->is_on || !is_implied, error);
}

/* Leaves the job with all of its scan but the views. */
static cone_status open_first(watch *scan, cli_job *job, cone_error *error) {
  if (!job->folder) {
    job->bad_usage = !job->scan.geometry || !job->projections_path;
    CONE_TRY(cli_require("path", job->projections_path != NULL, error));
    CONE_TRY(cli_require("geometry", job->scan.geometry != NULL, error));
  }
  cone_io_stack first;
  CONE_TRY(open_view(scan, 0, cone_hal_now(), &first, &(cli_arrival){0}, error));
  if (job->folder) {
    cone_io_stack_close(&first);
    cone_io_scan_close(&job->scan);
    const cone_io_folder_options options = get_folder_options(scan);
    CONE_TRY(cone_io_folder_open(job->folder, &options, &job->scan, error));
    first = job->scan.stack;
  }
  scan->first = first;
  return CONE_OK;
}

static cone_status open_growing(void *options, cli_job *job, cone_error *error) {
  watch *scan = options;
  if (!scan->is_on) {
    return CONE_OK;
  }
  CONE_TRY(open_first(scan, job, error));
  scan->view_count = cone_geometry_view_count(job->scan.geometry);
  scan->stamps = calloc(scan->view_count, sizeof *scan->stamps);
  cone_io_stack *stack = &job->scan.stack;
  *stack = scan->first;
  stack->source.user = scan;
  stack->source.read = read_view;
  stack->view_count = scan->view_count;
  stack->file_count = 0; /* cli_watch_confirm lists them */
  stack->close = NULL;
  return scan->stamps ? CONE_OK : cone_io_out_of_memory(error);
}

static void release(void *options) {
  watch *scan = options;
  cone_io_stack_close(&scan->first);
  cone_io_file_list_free(&scan->listing);
  free(scan->stamps);
}

static const cli_flag flags[] = {
    {"watch", 0, NULL, cli_switch, offsetof(watch, is_on),
     "take each view as the scanner writes it, until all of the geometry's have come"},
    {"watch-views", 0, "N", cli_count, offsetof(watch, planned_views),
     "how many will come, for a plain folder with no list of angles"},
    {"watch-quiet", 0, "SECONDS", cli_not_negative, offsetof(watch, quiet),
     "how long a file must stay unchanged to count as complete (default 0.5)"},
    {"watch-timeout", 0, "SECONDS", cli_positive, offsetof(watch, timeout),
     "give up after this long with no new file (default 3600)"},
    {0}};

const cli_group cli_watch_group = {
    .title = "While scanning",
    .flags = flags,
    .options_size = sizeof(watch),
    .steps = {[CLI_STAGE_CHECK] = check, [CLI_STAGE_OPEN] = open_growing},
    .release = release};
