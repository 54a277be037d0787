/* What a host application lends to scans and jobs.
 *
 * Zero a struct, set its struct_size to its sizeof, and fill in what you need. It is copied, and
 * each `user` must outlive the scan. Where a call takes a cone_host, NULL lends nothing. Unlike the
 * core, this library calls the host from any of its threads. Calls of the logger never overlap, nor
 * do those of `progress`.
 */
#ifndef CONEBEAM_IO_HOST_H
#define CONEBEAM_IO_HOST_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/host.h"

CONE_BEGIN_DECLARATIONS

/* The processes that share a job, such as the ranks of MPI. They see the same files and make the
 * same calls in the same order, and when one fails all do. No pixel or voxel is sent. The functions
 * cannot fail, and are called by one thread at a time. */
typedef struct cone_ranks {
  size_t struct_size;
  void *user;
  int32_t rank, count;           /* rank 0 keeps the journal and gives the volume its name */
  int32_t node_rank, node_count; /* among those on this machine */
  int32_t is_beside_first;       /* nonzero if rank 0 is on this machine */

  /* All ranks call these two together. */
  int64_t (*least)(void *user, int64_t value);
  void (*broadcast)(void *user, int32_t from, void *bytes, int64_t size);

  /* Messages between two ranks arrive in order. `receive` waits for one from any rank, and returns
   * that rank. */
  void (*send)(void *user, int32_t to, const int64_t message[2]);
  int32_t (*receive)(void *user, int64_t message[2]);
} cone_ranks;

typedef struct cone_host {
  size_t struct_size;

  /* For all that grows with the pixels or the voxels. It must be thread-safe. Names, lists and the
   * libraries of the file formats use malloc. */
  cone_allocator allocator;

  /* Gets each warning once, findings as CONE_LOG_NOTICE, and details as CONE_LOG_INFO. */
  cone_logger logger;

  void *user; /* for the next three */

  /* `stage` is text such as "finding the axis" or "reconstructing". It keeps its address until the
   * stage's last call, which has a fraction of 1 even after a failure. A solver's text changes
   * meanwhile, as "pass 3 of 20" does. */
  void (*progress)(void *user, const char *stage, double fraction);

  /* Asked often, by several threads at once. Once it returns nonzero, the call in progress ends
   * soon with CONE_CANCELLED. */
  int (*is_cancelled)(void *user);

  /* May put the host's own names for settings into a message, in place and at the same length,
   * before it is logged and kept for the report. The command line makes flags of them. */
  void (*reword)(void *user, char *message);

  const cone_ranks *ranks; /* NULL for a process on its own */
} cone_host;

CONE_END_DECLARATIONS

#endif
