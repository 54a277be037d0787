/* A scan whose files are still being written. Its stack waits for each view that is read. */
#ifndef RECON_IO_LIVE_LIVE_SCAN_H
#define RECON_IO_LIVE_LIVE_SCAN_H

#include "recon/io/files/file_list.h"
#include "recon/io/host/host.h"
#include "recon/io/readers/reading.h"
#include "recon/io/readers/stack.h"

typedef struct cone_io_live_scan cone_io_live_scan;

typedef struct cone_io_live_request {
  void *user;
  /* The files of the views, in order, up to the first that has not come. */
  cone_status (*list)(void *user, cone_io_file_list *views, cone_error *error);
  const cone_io_host *host;
  double quiet_seconds;   /* for which a file must stay unchanged to count as complete */
  double timeout_seconds; /* with no new file, after which a read fails with CONE_INCOMPLETE */
  cone_io_reading reading;
} cone_io_live_request;

/* Waits for the first view, and opens its file as `first`. Close *live even after a failure. */
cone_status cone_io_live_scan_open(const cone_io_live_request *request, cone_io_live_scan **live,
                                   cone_io_stack *first, cone_error *error);

/* Takes over a stack of the first file, and replaces it by one of all views, which lists no file.
 */
cone_status cone_io_live_scan_extend(cone_io_live_scan *live, int64_t view_count,
                                     cone_io_stack *stack, cone_error *error);

/* Call it once every view has been read. Fails unless each was read from the file that the folder
 * now has in its place, unchanged since. Adds those files to `files`. */
cone_status cone_io_live_scan_confirm(cone_io_live_scan *live, cone_io_file_list *files,
                                      cone_error *error);

/* Whether a view was read from a file that later changed or moved. Reading again would mend that.
 */
int cone_io_live_scan_read_stale_file(const cone_io_live_scan *live);

/* Accepts NULL. */
void cone_io_live_scan_close(cone_io_live_scan *live);

#endif
