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

#define POLL_MICROSECONDS 20000
/* The pause between listings, as a multiple of one listing's duration. It bounds the CPU share on
 * large folders. */
#define PAUSE_AFTER_LISTING 4

struct cone_io_live_scan {
  cone_io_live_request request;
  cone_io_stack first; /* of the first file, which the others must be like */
  int64_t view_count;

  pthread_mutex_t mutex;     /* for the rest */
  cone_io_file_list listing; /* the folder when it was last looked at */
  double next_listing_time;
  double growth_time;         /* when that listing last had a new file */
  cone_io_file_stamp *stamps; /* of the file that each view was read from */
  int read_stale_file;
};

static cone_status list_again(cone_io_live_scan *live, cone_error *error) {
  cone_io_file_list list;
  const double start = cone_hal_now();
  CONE_TRY(live->request.list(live->request.user, &list, error));
  const double end = cone_hal_now();
  live->next_listing_time = end + PAUSE_AFTER_LISTING * (end - start);
  if (list.count > live->listing.count) {
    live->growth_time = end;
  }
  cone_io_file_list_free(&live->listing);
  live->listing = list;
  return CONE_OK;
}

/* Sets `path` to the file in a view's place, or to "" if there is none yet. */
static cone_status find_view(cone_io_live_scan *live, int64_t view, int look_again,
                             char path[CONE_IO_PATH_SIZE], cone_error *error) {
  pthread_mutex_lock(&live->mutex);
  const int is_due =
      (look_again || view >= live->listing.count) && cone_hal_now() >= live->next_listing_time;
  cone_status status = is_due ? list_again(live, error) : CONE_OK;
  if (status == CONE_OK) {
    status = cone_io_make_path(path, error, "%s",
                               view < live->listing.count ? live->listing.paths[view] : "");
  }
  pthread_mutex_unlock(&live->mutex);
  return status;
}

/* Waits a moment. `cause` says what is waited for. */
static cone_status wait_a_moment(cone_io_live_scan *live, double start_time,
                                 const cone_error *cause, cone_error *error) {
  CONE_TRY(cone_io_check_cancel(live->request.host, error));
  pthread_mutex_lock(&live->mutex);
  const double since = live->growth_time > start_time ? live->growth_time : start_time;
  pthread_mutex_unlock(&live->mutex);
  const double timeout = live->request.timeout_seconds;
  if (cone_hal_now() - since > timeout) {
    return cone_error_set(error, CONE_INCOMPLETE, "gave up after %g s with no new file: %s",
                          timeout, cause->message);
  }
  usleep(POLL_MICROSECONDS);
  return CONE_OK;
}

static cone_status check_alike(const cone_io_live_scan *live, const cone_io_stack *file,
                               const char *path, cone_error *error) {
  const cone_io_stack *first = &live->first;
  if (file->view_count != 1) {
    return cone_error_set(error, CONE_UNSUPPORTED, "%s: `watch` needs one view in each file", path);
  }
  if (first->source.read && (file->detector.size[0] != first->detector.size[0] ||
                             file->detector.size[1] != first->detector.size[1] ||
                             file->stored_type != first->stored_type)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: its size or type is unlike that of %s",
                          path, first->files[0]);
  }
  return CONE_OK;
}

static void note_read(cone_io_live_scan *live, int64_t view, const cone_io_file_stamp *stamp) {
  pthread_mutex_lock(&live->mutex);
  cone_io_file_stamp *before = &live->stamps[view];
  live->read_stale_file |= before->size > 0 && !cone_io_stamps_are_equal(before, stamp);
  *before = *stamp;
  pthread_mutex_unlock(&live->mutex);
}

/* Opens a view's file once it is complete. A file that cannot be opened may still be growing, so it
 * is waited for like one that is missing. */
static cone_status open_view(cone_io_live_scan *live, int64_t view, double start_time,
                             cone_io_stack *file, cone_io_arrival *arrival, cone_error *error) {
  const double quiet = live->request.quiet_seconds;
  for (int look_again = arrival->stamp_time > 0;; look_again = 1) {
    char path[CONE_IO_PATH_SIZE];
    cone_error cause;
    CONE_TRY(find_view(live, view, look_again, path, error));
    if (!path[0]) {
      cone_error_set(&cause, CONE_INCOMPLETE, "view %lld has not come", (long long)view + 1);
    } else if (!cone_io_file_is_at_rest(path, quiet, arrival)) {
      cone_error_set(&cause, CONE_INCOMPLETE, "%s is still being written", path);
    } else if (cone_io_stack_open_as((const char *[]){path}, 1, &live->request.reading,
                                     &live->request.host->lent.allocator, file,
                                     &cause) == CONE_OK) {
      const cone_status status = check_alike(live, file, path, error);
      if (status != CONE_OK) {
        cone_io_stack_close(file);
      }
      return status;
    }
    CONE_TRY(wait_a_moment(live, start_time, &cause, error));
  }
}

static cone_status read_view(void *user, const cone_region *region, void *pixels,
                             cone_error *error) {
  cone_io_live_scan *live = user;
  const double start_time = cone_hal_now();
  cone_region within = *region;
  within.first[2] = 0;
  cone_io_arrival arrival = {0};
  for (;;) {
    cone_io_stack file;
    cone_error cause;
    CONE_TRY(open_view(live, region->first[2], start_time, &file, &arrival, error));
    const cone_status status = file.source.read(file.source.user, &within, pixels, &cause);
    cone_io_stack_close(&file);
    if (status == CONE_OK) {
      note_read(live, region->first[2], &arrival.stamp);
      return CONE_OK;
    }
    CONE_TRY(wait_a_moment(live, start_time, &cause, error));
  }
}

cone_status cone_io_live_scan_confirm(cone_io_live_scan *live, cone_io_file_list *files,
                                      cone_error *error) {
  CONE_TRY(list_again(live, error));
  if (live->listing.count != live->view_count) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the folder has %lld views, but the geometry has %lld",
                          (long long)live->listing.count, (long long)live->view_count);
  }
  for (int64_t view = 0; view < live->view_count; view++) {
    const cone_io_file_stamp now = cone_io_stamp_file(live->listing.paths[view]);
    const cone_io_file_stamp *read = &live->stamps[view];
    live->read_stale_file |= read->size > 0 && !cone_io_stamps_are_equal(read, &now);
    CONE_TRY(cone_io_file_list_add(files, live->listing.paths[view], error));
  }
  return live->read_stale_file
             ? cone_error_set(error, CONE_INVALID_STATE,
                              "files came out of order, or changed after they were read")
             : CONE_OK;
}

int cone_io_live_scan_read_stale_file(const cone_io_live_scan *live) {
  return live && live->read_stale_file;
}

cone_status cone_io_live_scan_open(const cone_io_live_request *request, cone_io_live_scan **live,
                                   cone_io_stack *first, cone_error *error) {
  if (!(*live = malloc(sizeof **live))) {
    return cone_io_out_of_memory(error);
  }
  **live = (cone_io_live_scan){.request = *request, .mutex = PTHREAD_MUTEX_INITIALIZER};
  return open_view(*live, 0, cone_hal_now(), first, &(cone_io_arrival){0}, error);
}

cone_status cone_io_live_scan_extend(cone_io_live_scan *live, int64_t view_count,
                                     cone_io_stack *stack, cone_error *error) {
  live->first = *stack;
  live->view_count = view_count;
  live->stamps = calloc(view_count, sizeof *live->stamps);
  stack->source.user = live;
  stack->source.read = read_view;
  stack->view_count = view_count;
  stack->file_count = 0;
  stack->close = NULL;
  return live->stamps ? CONE_OK : cone_io_out_of_memory(error);
}

void cone_io_live_scan_close(cone_io_live_scan *live) {
  if (live) {
    cone_io_stack_close(&live->first);
    cone_io_file_list_free(&live->listing);
    pthread_mutex_destroy(&live->mutex);
    free(live->stamps);
    free(live);
  }
}
