/* The stages, buffers, fences and threads that carry out a plan.
 *
 * pipeline.c makes them. transfer.c moves batches in and slabs out, compute.c takes a batch through
 * the two stages, and schedule.c is the loop that orders all of that. backlog.c computes pushed
 * frames on the CPU without holding up their caller.
 */
#ifndef RECON_ENGINE_PIPELINE_H
#define RECON_ENGINE_PIPELINE_H

#include "hal/os/pool.h"
#include "recon/engine/plan.h"

/* Views come from `source`, unless the view stage's device can read `image` where it is. */
typedef struct cone_input {
  cone_source source;
  const cone_image *image;
} cone_input;

/* Slabs go to `sink`, unless the volume stage's device can make them in `image` itself. */
typedef struct cone_output {
  cone_sink sink;
  const cone_image *image;
} cone_output;

/* Points in the life of a batch. */
typedef enum cone_batch_fence {
  CONE_UPLOADED,
  CONE_PREPARE_BEGUN,
  CONE_PREPARE_ENDED,
  CONE_ACCUMULATE_BEGUN,
  CONE_ACCUMULATE_ENDED,
  CONE_RELEASED, /* the GPU no longer reads this half of the buffers */
  CONE_CALLED,   /* not tied to a batch: these two alternate between calls of `accumulate` */
  CONE_SLAB_MADE,
  CONE_BATCH_FENCE_COUNT
} cone_batch_fence;

/* What belongs to one reading or writing thread. A reader alternates between two slots. */
typedef struct cone_io_thread {
  hal_fence *copied[2];
  int turn;
  double seconds; /* in the source or the sink, in this run */
} cone_io_thread;

typedef struct cone_backlog {
  hal_pool *pool; /* NULL unless frames can be pushed and both stages are on the CPU */
  cone_item item;
  int32_t steps; /* 0 if there is no batch */
  int32_t done;  /* as the caller last saw it */
} cone_backlog;

typedef struct cone_pipeline {
  const cone_workload *workload;
  cone_plan plan;
  const int *cancelled;
  cone_stage gpu; /* a stage that is on a GPU, if any is */

  char *buffers[CONE_BUFFER_COUNT];
  hal_fence *fences[CONE_BATCH_FENCE_COUNT][2];
  hal_pool *reader_pool, *writer_pool;
  cone_io_thread *readers, *writers;

  /* The run in progress */
  int stopping; /* atomic: something failed, so the threads skip what is left */
  cone_input input;
  cone_output output;
  cone_item loading;

  struct {
    int64_t slab;
    cone_region region;
    const float *voxels;
    int64_t pieces_left; /* atomic */
  } storing;

  int untimed[2]; /* for each half: its last batch's times are still to be collected */
  int64_t calls;
  int64_t slabs_made;
  double stage_seconds[CONE_STAGE_COUNT];
  cone_item pushed; /* the frames that wait for their batch to fill */
  cone_backlog backlog;
} cone_pipeline;

/* On failure, sets *blamed to the stage that could not be set up; the pipeline must still be
 * closed. The workload, the plan's devices and the flag that cancels must outlive it. */
cone_status cone_pipeline_open(cone_pipeline *pipeline, const cone_workload *workload,
                               const cone_plan *plan, const int *cancelled, cone_stage *blamed,
                               cone_error *error);

/* Accepts a zeroed pipeline, and leaves one. */
void cone_pipeline_close(cone_pipeline *pipeline);

/* `name` is a cone_buffer_name, or CONE_WORKLOAD_BUFFERS plus the workload's own number. */
static inline void *cone_pipeline_part(const cone_pipeline *pipeline, int name, int64_t part) {
  return pipeline->buffers[name] + part * pipeline->plan.buffers[name].part_bytes;
}

/* Calls a function of the back end that a stage is on. */
#define CONE_ON(pipeline, stage, function, ...)                                                    \
  ((pipeline)->plan.devices[stage]->backend->function((pipeline)->plan.devices[stage], __VA_ARGS__))

static inline int cone_stage_is_remote(const cone_pipeline *pipeline, cone_stage stage) {
  return cone_is_remote(pipeline->plan.devices[stage]);
}

static inline int cone_pipeline_halted(const cone_pipeline *pipeline) {
  return __atomic_load_n(pipeline->cancelled, __ATOMIC_RELAXED) ||
         __atomic_load_n(&pipeline->stopping, __ATOMIC_RELAXED);
}

/* Fails with CONE_CANCELLED if the run was cancelled or a thread failed. In the second case the
 * thread's pool holds the real status. */
static inline cone_status cone_pipeline_check(const cone_pipeline *pipeline, cone_error *error) {
  return cone_pipeline_halted(pipeline) ? cone_error_set(error, CONE_CANCELLED, "cancelled")
                                        : CONE_OK;
}

/* transfer.c */

/* If the image is in device memory, checks that it is the GPU's and waits for its stream. */
cone_status cone_pipeline_adopt(cone_pipeline *pipeline, const cone_image *image,
                                cone_error *error);
/* Sets *slot to where reader `thread` should put data that are meant for `destination`, on the
 * view stage's device. Once they are there, cone_transfer_send takes them the rest of the way. */
cone_status cone_transfer_slot(cone_pipeline *pipeline, int32_t thread, void *destination,
                               void **slot, cone_error *error);
cone_status cone_transfer_send(cone_pipeline *pipeline, int32_t thread, void *destination,
                               size_t bytes, cone_error *error);
/* Where the readings go for place `place` of the item's batch, and their size. */
void *cone_transfer_place(const cone_pipeline *pipeline, const cone_item *item, int32_t place,
                          size_t *bytes);
/* Makes a half of the batch buffers safe to fill. */
cone_status cone_transfer_claim(cone_pipeline *pipeline, int half, cone_error *error);
/* Reads view `view` of a source into place `place` of the item's batch, as reader `thread`. */
cone_status cone_transfer_view(cone_pipeline *pipeline, const cone_item *item, int32_t place,
                               const cone_source *source, int64_t view, int32_t thread,
                               cone_error *error);
/* Starts the readers on an item of the run's input. Finish them through their pool. */
cone_status cone_transfer_load(cone_pipeline *pipeline, const cone_item *item, cone_error *error);
/* Once a batch is filled: sends its views, and holds the GPU's work back until all has arrived. */
cone_status cone_transfer_commit(cone_pipeline *pipeline, const cone_item *item, cone_error *error);
/* Starts the writers on a slab, for when the work queued so far is done. They must be idle. */
cone_status cone_transfer_store(cone_pipeline *pipeline, int64_t slab, const hal_slab *voxels,
                                cone_error *error);

/* compute.c */

/* Where the item's slab is made. */
hal_slab cone_compute_slab(const cone_pipeline *pipeline, const cone_item *item);
cone_status cone_compute_prepare(cone_pipeline *pipeline, const cone_item *item, cone_error *error);
/* Prepares a committed batch and adds it to its slab. */
cone_status cone_compute_batch(cone_pipeline *pipeline, const cone_item *item, cone_error *error);
/* The item's views, as the stage's device reads them. */
hal_batch cone_compute_views(const cone_pipeline *pipeline, const cone_item *item,
                             cone_stage stage);
/* Waits for the last batch in a half, and adds its times to the run's. */
cone_status cone_compute_collect(cone_pipeline *pipeline, int half, cone_error *error);

/* backlog.c */

/* The last batch must be done. */
void cone_backlog_start(cone_pipeline *pipeline, const cone_item *item);
/* Returns once the batch is as far on as it must be when the next is `filled`, from 0 to 1. */
cone_status cone_backlog_keep_pace(cone_pipeline *pipeline, double filled, cone_error *error);
/* Abandons the batch, if there is one, and with it the scan. */
void cone_backlog_drop(cone_pipeline *pipeline);
/* Reports the share of the views that have been pushed and added, on any device. */
cone_status cone_report_pushed(const cone_pipeline *pipeline, cone_error *error);

#endif
