/* The extremes of a volume, which 16-bit levels span if no range is given.
 *
 * They must be known before the first level is written. Either the volume is staged on the disk as
 * float32 and converted at the end, or it is computed twice, and the first time only looked at.
 * This file decides which is faster, and makes that first pass.
 */
#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/io/options/methods.h"
#include "recon/io/writers/bands.h"
#include "recon/job/job.h"

/* The slow end of what an H100 and a server's core do, and a fast disk. */
#define GPU_UPDATES_PER_SECOND 500e9
#define THREAD_UPDATES_PER_SECOND 1e9
#define DISK_BYTES_PER_SECOND 1.3e9

static double updates_per_second(const cone_workers *workers) {
  double sum = 0;
  for (int index = 0; index < workers->resources.worker_count; index++) {
    const cone_hardware hardware = workers->list[index].report.backprojection;
    const int64_t threads =
        cone_min(workers->resources.settings[index].threads, cone_hal_processors());
    sum += hardware == CONE_HARDWARE_CUDA  ? GPU_UPDATES_PER_SECOND
           : hardware == CONE_HARDWARE_CPU ? THREAD_UPDATES_PER_SECOND * (double)threads
                                           : 0;
  }
  return sum;
}

/* Staging writes the volume and reads it. A pass computes it while it reads the views. */
static int pass_is_faster(const cone_job *job) {
  const cone_io_stack *stack = &job->scan->data.stack;
  const int64_t *size = job->output.grid.size, *sides = stack->detector.size;
  const double voxels = (double)(size[0] * size[1] * size[2]), views = (double)stack->view_count;
  const double staged_bytes = 2 * voxels * sizeof(float);
  const double view_bytes = (double)(sides[0] * sides[1] * cone_pixel_size(stack->source.type));
  const double rate = updates_per_second(&job->workers) * job->host->ranks.count;
  return views * view_bytes < staged_bytes &&
         voxels * views < rate * staged_bytes / DISK_BYTES_PER_SECOND;
}

int cone_job_wants_extremes(const cone_job *job) {
  const int wants = job->plan.needs_extremes && !job->has_destination && !job->writer &&
                    !job->scan->live && cone_options_task(job->scan->options) == CONE_TASK_FDK &&
                    pass_is_faster(job);
  return (int)cone_io_least(job->host, wants);
}

typedef struct extremes {
  pthread_mutex_t mutex;
  float values[2];
} extremes;

static cone_status look_at_piece(void *user, const cone_region *region, const float *voxels,
                                 cone_error *error) {
  (void)error;
  extremes *found = user;
  float own[2] = {INFINITY, -INFINITY};
  cone_io_widen_extremes(voxels, region->size[0] * region->size[1] * region->size[2], own);
  pthread_mutex_lock(&found->mutex);
  cone_io_widen_extremes(own, 2, found->values);
  pthread_mutex_unlock(&found->mutex);
  return CONE_OK;
}

/* The magnitudes of floats are in the order of their bits. */
static float least_of_ranks(const cone_job *job, float value) {
  int32_t bits;
  memcpy(&bits, &(float){fabsf(value)}, sizeof bits);
  const int64_t least = cone_io_least(job->host, value < 0 ? -bits : bits);
  memcpy(&value, &(int32_t){(int32_t)(least < 0 ? -least : least)}, sizeof value);
  return least < 0 ? -value : value;
}

static cone_status start_journal(cone_job *job, cone_error *error) {
  cone_journal_destroy(job->journal);
  CONE_TRY(cone_journal_create(NULL, &job->fingerprint, cone_job_slice_count(job), &job->journal,
                               error));
  return cone_journal_start(job->journal, job->workers.list[0].report.slab_slices, NULL, error);
}

cone_status cone_job_find_extremes(cone_job *job, cone_error *error) {
  CONE_TRY(cone_io_agree(job->host,
                         cone_io_is_first(job->host) ? start_journal(job, error) : CONE_OK, error));
  extremes found = {PTHREAD_MUTEX_INITIALIZER, {INFINITY, -INFINITY}};
  const cone_sink sink = {.struct_size = sizeof sink, .user = &found, .write = look_at_piece};
  const cone_status status = cone_job_make_slabs(job, &sink, error);
  job->output.extremes[0] = least_of_ranks(job, found.values[0]);
  job->output.extremes[1] = -least_of_ranks(job, -found.values[1]);
  job->output.has_extremes = (int)cone_io_least(job->host, status == CONE_OK);
  return status;
}
