/* Taking over an unfinished run. The journal must be of this job, but is not trusted further: a
 * slice counts only if its files are whole, and a sample of the stored voxels must equal what this
 * release computes. So slices from before a correction of the result are never mixed with new ones.
 */
#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/io/files/disk.h"
#include "recon/io/options/methods.h"
#include "recon/job/job.h"
#include "recon/job/methods/joined.h"
#include "recon/job/methods/saved_pass.h"

enum { SAMPLE_SIDE = 32, SAMPLE_SIZE = SAMPLE_SIDE * SAMPLE_SIDE, SAMPLED_SLICES = 3 };

/* Relative to the norm of the samples. Each is a few times what separates the CPU from a GPU. */
#define MIXED_TOLERANCE 2e-3
#define SINGLE_TOLERANCE 2e-4
#define HIERARCHICAL_TOLERANCE 5e-3

#define HOUNSFIELD_OF_AIR (-1000)

cone_status cone_job_reset_journal(cone_job *job, cone_error *error) {
  cone_journal_destroy(job->journal);
  job->resumed_slices = 0;
  return cone_journal_create(job->settings.volume ? NULL : job->plan.partial, &job->fingerprint,
                             cone_job_slice_count(job), &job->journal, error);
}

/* The samples are computed on the CPU, which no failure of a device can stop. */
static cone_status get_sample_settings(const cone_job *job, cone_fdk_settings *settings,
                                       cone_error *error) {
  cone_resources resources;
  CONE_TRY(cone_share_resources(job->scan, CONE_HARDWARE_CPU, job->output.memory,
                                job->plan.write_memory, &resources, error));
  *settings = resources.settings[0];
  settings->threads = (int32_t)cone_min(settings->threads, resources.readers);
  /* Auto takes a forced kernel to mean the direct method. */
  if (job->scan->settings.kernel && settings->method == CONE_METHOD_AUTO) {
    settings->method = CONE_METHOD_DIRECT;
  }
  settings->kernel = NULL;
  settings->logger = (cone_logger){0};
  return CONE_OK;
}

/* Whether a voxel's value depends on the grid about it, so that it cannot be made alone. */
static int needs_whole_slice(const cone_job *job, const cone_fdk_settings *settings) {
  return settings->method != CONE_METHOD_DIRECT ||
         cone_options_task(job->scan->options) != CONE_TASK_FDK;
}

/* Finds the slab axis, and settles the method, which auto chooses by the whole grid. */
static cone_status plan_samples(cone_job *job, cone_fdk_settings *settings, cone_error *error) {
  cone_grid grid = job->output.grid;
  if (needs_whole_slice(job, settings)) {
    settings->slab_slices = 1;
  } else {
    grid.size[0] = grid.size[1] = grid.size[2] = 1;
  }
  const int is_fdk = cone_options_task(job->scan->options) == CONE_TASK_FDK;
  const cone_runner runner = {.scan = job->scan, .grid = &grid, .settings = *settings};
  cone_fdk_report plan;
  CONE_TRY((is_fdk ? &cone_fdk_job : cone_job_method_of(job->scan))->plan(&runner, &plan, error));
  job->output.slab_axis = plan.slab_axis;
  settings->method = is_fdk ? plan.method : settings->method;
  return CONE_OK;
}

static cone_region region_of_slice(const cone_job *job, int64_t slice) {
  const int64_t *size = job->output.grid.size;
  cone_region region = {{0, 0, 0}, {size[0], size[1], size[2]}};
  region.first[job->output.slab_axis] = slice;
  region.size[job->output.slab_axis] = 1;
  return region;
}

static float *allocate_slice(const cone_job *job, cone_error *error) {
  const int64_t *size = job->output.grid.size;
  const int64_t count = size[0] * size[1] * size[2] / cone_job_slice_count(job);
  return cone_hal_allocate(&job->output.allocator, count * sizeof(float), error);
}

/* Evenly spaced voxels of one slice. */
typedef struct sample {
  cone_region slice;
  int64_t first[3], step[3]; /* within the slice */
  cone_grid grid;
  float voxels[SAMPLE_SIZE];
  int64_t wanted; /* the slice's number, until a filter has asked for it */
} sample;

static int64_t count_voxels(const sample *taken) {
  return taken->grid.size[0] * taken->grid.size[1] * taken->grid.size[2];
}

/* Where voxel `index` of the sample is among those of `region`, or -1 if it is outside. */
static int64_t place_in(const sample *taken, int64_t index, const cone_region *region) {
  int64_t place = 0, stride = 1;
  for (int axis = 0; axis < 3; axis++) {
    const int64_t at = taken->slice.first[axis] + taken->first[axis] - region->first[axis] +
                       index % taken->grid.size[axis] * taken->step[axis];
    if (at < 0 || at >= region->size[axis]) {
      return -1;
    }
    place += at * stride;
    index /= taken->grid.size[axis];
    stride *= region->size[axis];
  }
  return place;
}

static int64_t ask_for_slice(void *user) {
  sample *taken = user;
  const int64_t slab = taken->wanted;
  taken->wanted = -1;
  return slab;
}

static cone_status pick_voxels(void *user, const cone_region *region, const float *voxels,
                               cone_error *error) {
  (void)error;
  sample *taken = user;
  for (int64_t index = 0; index < count_voxels(taken); index++) {
    const int64_t place = place_in(taken, index, region);
    if (place >= 0) {
      taken->voxels[index] = voxels[place];
    }
  }
  return CONE_OK;
}

/* The direct method computes the sample's voxels alone. The hierarchical one lays its blocks over
 * the whole grid, so it makes the whole slice, as a slab. So does the projector. */
static cone_status compute_sample(const cone_job *job, const cone_fdk_settings *settings,
                                  int64_t slice, sample *out, cone_error *error) {
  *out = (sample){.slice = region_of_slice(job, slice), .grid = job->output.grid, .wanted = slice};
  cone_grid *grid = &out->grid;
  for (int index = 0; index < 3; index++) {
    const int64_t size = out->slice.size[index];
    /* The filter for averaged voxels follows the grid's spacing, so that must stay as it is. */
    out->step[index] = settings->average_voxels ? 1 : cone_divide_up(size, SAMPLE_SIDE);
    grid->size[index] = cone_min(size / out->step[index], SAMPLE_SIDE);
    out->first[index] = (size - 1 - (grid->size[index] - 1) * out->step[index]) / 2;
    const double way = grid->spacing[index] * (double)(out->slice.first[index] + out->first[index]);
    for (int axis = 0; axis < 3; axis++) {
      grid->origin[axis] += grid->direction[3 * axis + index] * way;
    }
    grid->spacing[index] *= (double)out->step[index];
  }
  const cone_image image =
      cone_image_packed(out->voxels, CONE_FLOAT32, grid->size[0], grid->size[1], grid->size[2]);
  cone_sink sink = cone_image_sink(&image);
  if (needs_whole_slice(job, settings)) {
    sink = (cone_sink){
        .struct_size = sizeof sink, .user = out, .write = pick_voxels, .next_slab = ask_for_slice};
  }
  CONE_TRY(cone_io_check_cancel(job->host, error));
  cone_runner runner = {.scan = job->scan, .grid = grid, .settings = *settings};
  if (job->scan->later_count) {
    runner.settings.method = CONE_METHOD_DIRECT;
    return cone_joined_fill(&runner, out->voxels, error);
  }
  runner.grid = sink.next_slab ? &job->output.grid : grid;
  const cone_job_method *method = cone_job_method_of(job->scan);
  cone_fdk_report report;
  cone_status status = method->create(&runner, &report, error);
  if (status == CONE_OK) {
    status = method->run(&runner, &sink, &report, error);
  }
  method->destroy(runner.state);
  return status;
}

static double squared_norm(const cone_job *job, const sample *taken) {
  const double air = job->output.hounsfield ? HOUNSFIELD_OF_AIR : 0;
  double sum = 0;
  for (int64_t index = 0; index < count_voxels(taken); index++) {
    sum += (taken->voxels[index] - air) * (taken->voxels[index] - air);
  }
  return sum;
}

/* Infinite if the slice cannot be read. */
static double squared_difference(const cone_job *job, sample *taken, float *stored) {
  if (cone_io_writer_read_back(job->writer, &taken->slice, stored, NULL) != CONE_OK) {
    return INFINITY;
  }
  cone_io_writer_as_stored(job->writer, taken->voxels, count_voxels(taken));
  double sum = 0;
  for (int64_t index = 0; index < count_voxels(taken); index++) {
    const double difference =
        (double)stored[place_in(taken, index, &taken->slice)] - taken->voxels[index];
    sum += difference * difference;
  }
  return sum;
}

/* The finished slice that has `place` others before it. */
static int64_t find_finished(const cone_job *job, int64_t place) {
  int64_t slice = 0;
  while (!cone_journal_is_finished(job->journal, slice) || place-- > 0) {
    slice++;
  }
  return slice;
}

/* Compares the first, the middle and the last of the finished slices. They may all be air, so the
 * volume's central slice gives a least scale. */
static cone_status compare_samples(const cone_job *job, const cone_fdk_settings *settings,
                                   float *stored, int *agrees, cone_error *error) {
  const double tolerance = settings->precision == CONE_PRECISION_SINGLE   ? SINGLE_TOLERANCE
                           : settings->method == CONE_METHOD_HIERARCHICAL ? HIERARCHICAL_TOLERANCE
                                                                          : MIXED_TOLERANCE;
  sample taken;
  CONE_TRY(compute_sample(job, settings, cone_job_slice_count(job) / 2, &taken, error));
  const double central = squared_norm(job, &taken);
  *agrees = 1;
  for (int64_t index = 0; index < SAMPLED_SLICES && *agrees; index++) {
    const int64_t slice =
        find_finished(job, index * (job->resumed_slices - 1) / (SAMPLED_SLICES - 1));
    CONE_TRY(compute_sample(job, settings, slice, &taken, error));
    const double scale = fmax(central, squared_norm(job, &taken));
    *agrees = squared_difference(job, &taken, stored) <= tolerance * tolerance * scale;
  }
  return CONE_OK;
}

/* Sets job->resumed_slices to the number of stored slices that can be kept. */
static cone_status check_slices(cone_job *job, const cone_fdk_settings *settings,
                                cone_error *error) {
  for (int64_t slice = 0; slice < cone_job_slice_count(job); slice++) {
    if (cone_journal_is_finished(job->journal, slice) &&
        !cone_io_writer_holds(job->writer, slice, 1)) {
      cone_journal_forget(job->journal, slice);
    }
  }
  if ((job->resumed_slices = cone_journal_finished_slices(job->journal)) == 0) {
    return CONE_OK;
  }
  int agrees = 0;
  float *stored = allocate_slice(job, error);
  const cone_status status =
      stored ? compare_samples(job, settings, stored, &agrees, error) : CONE_OUT_OF_MEMORY;
  cone_hal_release(&job->output.allocator, stored);
  job->resumed_slices *= agrees;
  return status;
}

static cone_status open_unfinished(cone_job *job, cone_error *error) {
  CONE_TRY(cone_job_reset_journal(job, error));
  CONE_TRY(cone_journal_load(job->journal, &job->fingerprint_0_1, error));
  int64_t kept = cone_journal_finished_slices(job->journal);
  if (job->state_path[0]) { /* a solver delivers all its slices again, from the saved pass */
    kept = cone_saved_pass_number(job->state_path);
    CONE_TRY(cone_job_reset_journal(job, error));
  }
  return kept > 0 ? cone_io_writer_open(&job->output, CONE_IO_WRITER_RESUME, &job->writer, error)
                  : CONE_OK;
}

cone_status cone_job_resume(cone_job *job, cone_error *error) {
  const int in_batch = job->batch_devices != NULL;
  if (!(job->scan->options->resume.given || in_batch) ||
      cone_io_folder_bytes(job->plan.partial) <= 0) {
    return CONE_OK;
  }
  cone_fdk_settings settings;
  CONE_TRY(get_sample_settings(job, &settings, error));
  CONE_TRY(job->state_path[0] ? CONE_OK : plan_samples(job, &settings, error));
  cone_error cause;
  const cone_status status = open_unfinished(job, &cause);
  if (status != CONE_OK && !in_batch) {
    return cone_error_set(error, status, "cannot resume %s: %s; leave out `resume` to start again",
                          job->plan.path, cause.message);
  }
  if (!job->writer) {
    return CONE_OK;
  }
  if (job->state_path[0]) {
    cone_log(&job->host->logger, CONE_LOG_NOTICE, "resuming %s after pass %lld", job->plan.path,
             (long long)cone_saved_pass_number(job->state_path));
    return CONE_OK;
  }
  CONE_TRY(check_slices(job, &settings, error));
  if (job->resumed_slices > 0) {
    cone_log(&job->host->logger, CONE_LOG_NOTICE, "resuming %s: %lld of %lld slices are finished",
             job->plan.path, (long long)job->resumed_slices, (long long)cone_job_slice_count(job));
  } else {
    cone_notice(
        &job->host->logger, "stale-slices",
        "the slices in %s are damaged, or are not what this release computes; starting again",
        job->plan.partial);
    cone_io_writer_suspend(job->writer);
    job->writer = NULL;
  }
  return CONE_OK;
}

cone_status cone_job_preview_resumed_slices(cone_job *job, cone_error *error) {
  if (job->resumed_slices == 0) {
    return CONE_OK;
  }
  float *voxels = allocate_slice(job, error);
  cone_status status = voxels ? CONE_OK : CONE_OUT_OF_MEMORY;
  for (int64_t slice = 0; status == CONE_OK && slice < cone_job_slice_count(job); slice++) {
    const cone_region region = region_of_slice(job, slice);
    if (cone_journal_is_finished(job->journal, slice) &&
        (status = cone_io_writer_read_back(job->writer, &region, voxels, error)) == CONE_OK) {
      cone_shared_preview_add(job->preview, &region, voxels);
    }
  }
  cone_hal_release(&job->output.allocator, voxels);
  return status;
}
