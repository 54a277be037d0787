/* Takes pieces of a volume to its format, directly or by way of a raw file. */
#define _GNU_SOURCE

#include "recon/io/writers/writer.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/io/files/disk.h"
#include "recon/io/parallel.h"
#include "recon/io/writers/bands.h"
#include "recon/io/writers/format.h"
#include "recon/io/writers/partial.h"
#include "recon/io/writers/replaceable.h"

/* A follower has at most this many threads while slabs arrive, which keep a disk of 1.5 GB/s busy,
 * and at most this part of the memory budget. */
enum { FOLLOWING_THREADS = 4, FOLLOWING_SHARE = 64 };

struct cone_io_writer {
  cone_io_setup setup;
  cone_io_target staging; /* the raw float32 file of a staged volume */
  int lock;               /* -1 unless the folder of unfinished work is this writer's */
  int is_fresh;           /* nonzero if it was to resume, and had to start again */
  hal_pool *followers;
  cone_io_stretch followed; /* the last that they were given */
};

static cone_status write_band(void *user, const cone_region *band, const void *pixels,
                              int64_t bytes, cone_error *error) {
  (void)bytes;
  const cone_io_setup *setup = user;
  return setup->format->write(&setup->target, band, pixels, error);
}

/* `voxels` has the rectangle's values, or is NULL if they are staged. */
static cone_status write_rectangle(const cone_io_writer *writer, const cone_region *rectangle,
                                   const float *voxels, cone_error *error) {
  const cone_io_setup *setup = &writer->setup;
  const cone_io_format *format = setup->format;
  if (voxels && format->write && !cone_io_converts(&setup->target)) {
    return format->write(&setup->target, rectangle, voxels, error);
  }
  cone_io_bands bands = {&setup->target, *rectangle, voxels, .staged = &writer->staging};
  cone_status status = cone_io_bands_open(&bands, error);
  if (status == CONE_OK) {
    status = format->write_slice ? format->write_slice(&setup->target, &bands, error)
                                 : cone_io_for_each_band(&bands, write_band, (void *)setup, error);
  }
  cone_io_bands_close(&bands);
  return status;
}

static cone_status check_box(const cone_io_setup *setup, const cone_region *region, int must_span,
                             cone_error *error) {
  for (int axis = 0; axis < 3; axis++) {
    const int64_t whole = setup->target.grid.size[axis], size = region->size[axis];
    if (region->first[axis] < 0 || size < 1 || region->first[axis] > whole - size ||
        (must_span && axis < 2 && size != whole)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s cannot take a piece of this shape",
                            setup->plan.path);
    }
  }
  return CONE_OK;
}

static cone_status write_piece(void *user, const cone_region *region, const float *voxels,
                               cone_error *error) {
  const cone_io_writer *writer = user;
  const cone_io_setup *setup = &writer->setup;
  const int must_span = !setup->staged && setup->format->write_slice;
  CONE_TRY(check_box(setup, region, must_span, error));
  if (setup->staged) {
    return cone_io_stage_box(writer->staging.path, 0, writer->staging.grid.size, sizeof(float),
                             region, voxels, error);
  }
  cone_region slice = *region;
  slice.size[2] = 1;
  for (int64_t c = 0; c < region->size[2]; c++, slice.first[2]++) {
    CONE_TRY(write_rectangle(writer, &slice, voxels + c * slice.size[0] * slice.size[1], error));
  }
  return CONE_OK;
}

cone_sink cone_io_writer_sink(cone_io_writer *writer) {
  return (cone_sink){.struct_size = sizeof(cone_sink), .user = writer, .write = write_piece};
}

static float value_of(const cone_io_target *target, uint16_t pixel) {
  return (float)(cone_io_lowest_value(target) + target->slope * (pixel ^ cone_io_sign_bit(target)));
}

cone_status cone_io_writer_read_back(cone_io_writer *writer, const cone_region *region,
                                     float *voxels, cone_error *error) {
  const cone_io_setup *setup = &writer->setup;
  const cone_io_target *target = &setup->target;
  CONE_TRY(check_box(setup, region, 0, error));
  if (setup->staged) {
    return cone_io_raw_read(&writer->staging, region, voxels, error);
  }
  const int64_t count = region->size[0] * region->size[1];
  void *levels = NULL;
  if (target->type != CONE_FLOAT32) {
    CONE_TRY(cone_io_target_allocate(target, count * (int64_t)sizeof(uint16_t), &levels, error));
  }
  cone_region slice = *region;
  slice.size[2] = 1;
  cone_status status = CONE_OK;
  for (int64_t c = 0; c < region->size[2] && status == CONE_OK; c++, slice.first[2]++) {
    float *values = voxels + c * count;
    status = setup->format->read(target, &slice, levels ? levels : values, error);
    for (int64_t index = 0; levels && status == CONE_OK && index < count; index++) {
      values[index] = value_of(target, ((const uint16_t *)levels)[index]);
    }
  }
  cone_hal_release(&target->allocator, levels);
  return status;
}

void cone_io_writer_as_stored(const cone_io_writer *writer, float *voxels, int64_t count) {
  const cone_io_target *target = &writer->setup.target;
  if (writer->setup.staged || target->type == CONE_FLOAT32) {
    return;
  }
  for (int64_t index = 0; index < count; index++) {
    uint16_t level;
    cone_io_quantise(target, &voxels[index], 1, &level);
    voxels[index] = value_of(target, level);
  }
}

int cone_io_writer_holds(cone_io_writer *writer, int64_t first_slice, int64_t count) {
  const cone_io_setup *setup = &writer->setup;
  const int64_t *size = setup->target.grid.size;
  cone_region box = {.size = {size[0], size[1], size[2]}};
  box.first[setup->target.slab_axis] = first_slice;
  box.size[setup->target.slab_axis] = count;
  return !writer->is_fresh && (setup->staged ? cone_io_raw_holds(&writer->staging, &box)
                                             : setup->format->holds(&setup->target, &box));
}

static cone_status open_files(cone_io_setup *setup, cone_error *error) {
  cone_hal_release(&setup->target.allocator, setup->target.state);
  setup->target.state = NULL;
  return setup->format->open ? setup->format->open(&setup->target, error) : CONE_OK;
}

static cone_status create_files(cone_io_setup *setup, cone_error *error) {
  if (setup->format->create) {
    CONE_TRY(setup->format->create(&setup->target, error));
  }
  return open_files(setup, error);
}

/* Whether the files that were made before the first piece are still there. A box of no slices asks
 * a format for those alone. */
static int can_go_on(const cone_io_writer *writer) {
  const cone_io_setup *setup = &writer->setup;
  const cone_region nothing = {0};
  return setup->staged ? cone_io_raw_holds(&writer->staging, &nothing)
                       : access(setup->target.path, W_OK) == 0 &&
                             setup->format->holds(&setup->target, &nothing);
}

static cone_status get_extremes_path(const cone_io_setup *setup, char path[CONE_IO_PATH_SIZE],
                                     cone_error *error) {
  return cone_io_make_path(path, error, "%s/extremes", setup->target.scratch);
}

/* Sets the writer up as the one that began the work was: with the extremes that it was given, and
 * staging if it did. */
static cone_status follow_earlier_writer(cone_io_writer *writer, const cone_io_output *output,
                                         cone_error *error) {
  cone_io_setup *setup = &writer->setup;
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_extremes_path(setup, path, error));
  cone_io_output earlier = *output;
  earlier.has_extremes =
      cone_io_read_file_at(path, 0, earlier.extremes, sizeof earlier.extremes, NULL) == CONE_OK;
  CONE_TRY(cone_io_get_setup(&earlier, setup, error));
  setup->staged |= access(writer->staging.path, F_OK) == 0;
  return CONE_OK;
}

static cone_status start_afresh(cone_io_writer *writer, const cone_io_output *output,
                                cone_error *error) {
  cone_io_setup *setup = &writer->setup;
  CONE_TRY(cone_io_get_setup(output, setup, error));
  CONE_TRY(cone_io_partial_reset(setup, writer->lock, error));
  if (setup->plan.needs_extremes && output->has_extremes) {
    char path[CONE_IO_PATH_SIZE];
    CONE_TRY(get_extremes_path(setup, path, error));
    CONE_TRY(cone_io_create_file(path, output->extremes, sizeof output->extremes,
                                 sizeof output->extremes, error));
  }
  return setup->staged ? cone_io_raw_create(&writer->staging, error) : create_files(setup, error);
}

static cone_status start(cone_io_writer *writer, const cone_io_output *output,
                         cone_io_writer_mode mode, cone_error *error) {
  cone_io_setup *setup = &writer->setup;
  CONE_TRY(cone_io_get_setup(output, setup, error));
  writer->staging = (cone_io_target){
      .grid = setup->target.grid, .type = CONE_FLOAT32, .allocator = output->allocator};
  CONE_TRY(cone_io_make_path(writer->staging.path, error, "%s/volume.raw", setup->target.scratch));
  if (mode != CONE_IO_WRITER_NEW) {
    CONE_TRY(follow_earlier_writer(writer, output, error));
  }
  const char *unfinished = setup->staged ? writer->staging.path : setup->target.path;
  if (mode == CONE_IO_WRITER_JOIN) {
    return access(unfinished, W_OK) == 0 ? CONE_OK
                                         : cone_io_system_error(error, "go on with", unfinished);
  }
  CONE_TRY(cone_io_check_replaceable(output, setup, error));
  CONE_TRY(cone_io_partial_check(setup, error));
  CONE_TRY(cone_io_partial_lock(setup, &writer->lock, error));
  if (mode == CONE_IO_WRITER_RESUME) {
    writer->is_fresh = cone_io_partial_was_published(setup, writer->lock) || !can_go_on(writer);
    if (!writer->is_fresh) {
      return setup->staged ? CONE_OK : open_files(setup, error);
    }
  }
  return start_afresh(writer, output, error);
}

cone_status cone_io_output_check(const cone_io_output *output, cone_error *error) {
  cone_io_output at_best = *output;
  at_best.has_extremes = 1;
  cone_io_setup setup;
  CONE_TRY(cone_io_get_setup(&at_best, &setup, error));
  CONE_TRY(cone_io_check_replaceable(output, &setup, error));
  return cone_io_partial_check(&setup, error);
}

cone_status cone_io_writer_open(const cone_io_output *output, cone_io_writer_mode mode,
                                cone_io_writer **writer, cone_error *error) {
  *writer = NULL;
  cone_io_writer *opened = malloc(sizeof *opened);
  if (!opened) {
    return cone_io_out_of_memory(error);
  }
  opened->setup.target.state = NULL;
  opened->lock = -1;
  opened->is_fresh = 0;
  opened->followers = NULL;
  opened->followed = (cone_io_stretch){.target = &opened->setup.target};
  const cone_status status = start(opened, output, mode, error);
  if (status == CONE_OK) {
    *writer = opened;
  } else if (mode == CONE_IO_WRITER_NEW) {
    cone_io_writer_close(opened);
  } else {
    cone_io_writer_suspend(opened);
  }
  return status;
}

static cone_status wait_for_followers(cone_io_writer *writer, cone_error *error) {
  const cone_status status =
      writer->followers ? cone_hal_pool_finish(writer->followers, error) : CONE_OK;
  if (status != CONE_OK) {
    writer->followed.end = writer->followed.first;
  }
  return status;
}

cone_status cone_io_writer_advance(cone_io_writer *writer, int64_t slices, cone_error *error) {
  const cone_io_setup *setup = &writer->setup;
  const cone_io_target *target = &setup->target;
  const cone_io_follower *follower = setup->format->follower;
  /* The last stretch is left for the commit, which has all threads. */
  if (!follower || setup->staged || slices == target->grid.size[target->slab_axis]) {
    return CONE_OK;
  }
  CONE_TRY(wait_for_followers(writer, error));
  cone_io_stretch *stretch = &writer->followed;
  const int64_t end = slices - slices % follower->step(target);
  *stretch = (cone_io_stretch){target, cone_min(stretch->end, end), end};
  if (stretch->first == end) {
    return CONE_OK;
  }
  const int64_t fitting = target->memory / FOLLOWING_SHARE / setup->format->memory(target);
  const int64_t threads = cone_max(cone_min(fitting, FOLLOWING_THREADS), 1);
  if (!writer->followers &&
      cone_hal_pool_create((int32_t)threads, NULL, &writer->followers, NULL) != CONE_OK) {
    stretch->end = stretch->first;
    return CONE_OK;
  }
  cone_hal_pool_start(writer->followers, follower->tasks(target), INT32_MAX, follower->task,
                      stretch);
  return CONE_OK;
}

static cone_status follow_to_the_end(cone_io_writer *writer, cone_error *error) {
  const cone_io_target *target = &writer->setup.target;
  const cone_io_follower *follower = writer->setup.format->follower;
  CONE_TRY(wait_for_followers(writer, error));
  cone_io_stretch rest = {target, writer->followed.end, target->grid.size[target->slab_axis]};
  return cone_io_for_each(follower->tasks(target), target->threads, follower->task, &rest, error);
}

cone_status cone_io_writer_sync(cone_io_writer *writer, cone_error *error) {
  const cone_io_output_plan *plan = &writer->setup.plan;
  const int folder = open(plan->partial, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) {
    return cone_io_system_error(error, "write", plan->path);
  }
  /* One call for the whole file system, since a volume can be thousands of files. */
  const cone_status status =
      syncfs(folder) == 0 ? CONE_OK : cone_io_system_error(error, "write", plan->path);
  close(folder);
  return status;
}

static cone_region get_slice(const cone_io_writer *writer, int64_t slice) {
  const int64_t *size = writer->staging.grid.size;
  return (cone_region){{0, 0, slice}, {size[0], size[1], 1}};
}

typedef struct search {
  const cone_io_writer *writer;
  pthread_mutex_t mutex;
  float extremes[2];
} search;

static cone_status search_band(void *extremes, const cone_region *band, const void *pixels,
                               int64_t bytes, cone_error *error) {
  (void)bytes, (void)error;
  cone_io_widen_extremes(pixels, band->size[0] * band->size[1], extremes);
  return CONE_OK;
}

static cone_status search_slice(void *user, int64_t slice, int32_t worker, cone_error *error) {
  (void)worker;
  search *all = user;
  const cone_io_target *staging = &all->writer->staging;
  float extremes[2] = {INFINITY, -INFINITY};
  cone_io_bands bands = {staging, get_slice(all->writer, slice), .staged = staging};
  cone_status status = cone_io_bands_open(&bands, error);
  if (status == CONE_OK) {
    status = cone_io_for_each_band(&bands, search_band, extremes, error);
  }
  cone_io_bands_close(&bands);
  pthread_mutex_lock(&all->mutex);
  cone_io_widen_extremes(extremes, 2, all->extremes);
  pthread_mutex_unlock(&all->mutex);
  return status;
}

/* Spreads the 16-bit levels over the finite values of the staged volume. */
static cone_status find_range(cone_io_writer *writer, cone_error *error) {
  cone_io_target *target = &writer->setup.target;
  search all = {writer, PTHREAD_MUTEX_INITIALIZER, {INFINITY, -INFINITY}};
  CONE_TRY(cone_io_for_each(target->grid.size[2], target->threads, search_slice, &all, error));
  cone_io_set_range(target, all.extremes[0], all.extremes[1]);
  target->header_size = 0;
  return writer->setup.format->describe ? writer->setup.format->describe(target, error) : CONE_OK;
}

static cone_status convert_slice(void *writer, int64_t slice, int32_t worker, cone_error *error) {
  (void)worker;
  const cone_region rectangle = get_slice(writer, slice);
  return write_rectangle(writer, &rectangle, NULL, error);
}

static cone_status convert_staged(cone_io_writer *writer, cone_error *error) {
  cone_io_setup *setup = &writer->setup;
  if (setup->lacks_extremes) {
    CONE_TRY(find_range(writer, error));
  }

  CONE_TRY(create_files(setup, error));
  return cone_io_for_each(setup->target.grid.size[2], setup->target.threads, convert_slice, writer,
                          error);
}

cone_status cone_io_writer_commit(cone_io_writer *writer, double range[2], cone_error *error) {
  const cone_io_setup *setup = &writer->setup;
  if (writer->lock < 0) {
    return cone_error_set(error, CONE_INVALID_STATE, "%s belongs to another process",
                          setup->plan.path);
  }
  if (setup->staged) {
    CONE_TRY(convert_staged(writer, error));
  }
  if (setup->format->follower) {
    CONE_TRY(follow_to_the_end(writer, error));
  }
  if (setup->format->finish) {
    CONE_TRY(setup->format->finish(&setup->target, error));
  }
  if (range) {
    range[0] = cone_io_lowest_value(&setup->target);
    range[1] = range[0] + CONE_IO_LEVELS * setup->target.slope;
  }
  /* Hours may have passed, and somebody may have put files into an older series. */
  CONE_TRY(cone_io_check_replaceable(&(cone_io_output){0}, setup, error));
  return cone_io_partial_publish(setup, writer->lock, error);
}

static void destroy(cone_io_writer *writer) {
  if (writer) {
    cone_hal_pool_destroy(writer->followers);
    cone_hal_release(&writer->setup.target.allocator, writer->setup.target.state);
  }
  free(writer);
}

void cone_io_writer_suspend(cone_io_writer *writer) {
  if (writer && writer->lock >= 0) {
    (void)wait_for_followers(writer, NULL);
    close(writer->lock);
  }
  destroy(writer);
}

void cone_io_writer_close(cone_io_writer *writer) {
  if (writer && writer->lock >= 0) {
    (void)wait_for_followers(writer, NULL);
    cone_io_partial_remove(&writer->setup, writer->lock);
  }
  destroy(writer);
}
