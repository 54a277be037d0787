/* What a method hands to the engine: the sizes of a job, its limits, and the code of two stages.
 *
 * The engine plans the memory, reads the views, orders the work and writes the slabs. For each
 * batch it calls `prepare` on the view stage's device and then `accumulate` on the volume stage's.
 * What those compute is the workload's business; recon/fdk/workload.c is an example.
 */
#ifndef RECON_ENGINE_WORKLOAD_H
#define RECON_ENGINE_WORKLOAD_H

#include "hal/hal.h"
#include "recon/base/corrector.h"
#include "recon/engine/slabs.h"

struct cone_plan;
struct cone_pipeline;

/* Each stage has a device. Views are read onto the first, and slabs are made on the second. */
typedef enum cone_stage { CONE_VIEW_STAGE, CONE_VOLUME_STAGE, CONE_STAGE_COUNT } cone_stage;

/* The most buffers that a workload may add to the plan. */
enum { CONE_MOST_WORKLOAD_BUFFERS = 12 };

/* It comes in `parts` equal parts. */
typedef struct cone_buffer {
  cone_stage stage; /* on whose device it is allocated */
  hal_space space;
  int64_t parts; /* 0 if it is not needed */
  int64_t part_bytes;
} cone_buffer;

/* One step of the loop: a batch of views, cut to a band, for a slab. */
typedef struct cone_item {
  int64_t slab; /* -1 once there is no more to do */
  hal_range slices;
  hal_range band;
  hal_range counted; /* the band's rows that the slab before it does not have */
  int32_t first_view, view_count;
  int32_t opening_view; /* the first view of the slab's first item */
  int32_t next_view;    /* that of its next item, or the number of all views */
  cone_pixel_type type;
  int half; /* of the double buffers for batches */
} cone_item;

/* `self` is the workload's. Only `open` may allocate. */
typedef struct cone_workload_calls {
  /* Planning. These are pure host functions, called for many trial plans. */

  /* The slab alignment, batch and call length that suit the volume stage's device. */
  cone_status (*advise)(const void *self, const struct cone_plan *plan, hal_advice *advice,
                        cone_error *error);
  /* The detector rows that these slices need, without the halo. The count may be 0. */
  hal_range (*band)(const void *self, hal_range slices);
  /* Lists buffers that the engine is to allocate for the workload. They arrive zeroed. */
  void (*list_buffers)(const void *self, const struct cone_plan *plan,
                       cone_buffer buffers[CONE_MOST_WORKLOAD_BUFFERS]);
  /* The memory that the workload allocates itself. */
  hal_needs (*needs)(const void *self, const struct cone_plan *plan);

  /* Creates the stages. On failure it sets *blamed, and `close` is still called. */
  cone_status (*open)(void *self, struct cone_pipeline *pipeline, cone_stage *blamed,
                      cone_error *error);
  void (*close)(void *self, struct cone_pipeline *pipeline);

  /* Running. These queue their work in the compute queue. */

  cone_status (*begin)(void *self, struct cone_pipeline *pipeline, cone_error *error);
  /* Turns an item's readings into what `accumulate` needs. */
  cone_status (*prepare)(void *self, struct cone_pipeline *pipeline, const cone_item *item,
                         const hal_raw *raw, cone_error *error);
  /* Adds the prepared batch to a slab. It is called once for each part of a thick slab. */
  cone_status (*accumulate)(void *self, struct cone_pipeline *pipeline, const hal_batch *batch,
                            const hal_slab *slab, cone_error *error);
  /* Completes a slab that has all its views. If it is `empty` it has none, and holds garbage.
   * This and `end` may be NULL. */
  cone_status (*finish_slab)(void *self, struct cone_pipeline *pipeline, const hal_slab *slab,
                             int empty, cone_error *error);
  /* Queues the download of whatever else the run has made. */
  cone_status (*end)(void *self, struct cone_pipeline *pipeline, cone_error *error);
} cone_workload_calls;

/* These have the meaning that they have in conebeam/settings.h. `threads` is at least 1. */
typedef struct cone_limits {
  int32_t streaming, whole_views;
  int64_t slab_slices, batch_views;
  int32_t threads;
  int64_t host_memory, device_memory;
} cone_limits;

typedef struct cone_workload {
  const cone_workload_calls *calls;
  void *self;
  /* NULL, or the part of a slab's band that some of the views need. A batch that needs no rows is
   * not read. For the same views, bands must move one way from slab to slab. */
  hal_range (*batch_band)(const void *self, hal_range slices, hal_range views);

  const hal_view *views; /* as planned, or NULL if the stages need none */
  int64_t view_count;
  const cone_corrector *corrector; /* gives the size of a view, and how a band of it is read */
  int32_t halo;                    /* rows that `prepare` reads on each side of a band */
  int32_t prepared_columns;        /* of a prepared view, for the estimate of its cost */

  /* If the prepared rows are not the detector's own: their number, and the one that is made from
   * about the detector's first. Bands count prepared rows, and the halo covers the difference. */
  int32_t prepared_rows, prepared_offset;

  cone_volume_shape volume;
  int32_t most_slab_slices; /* 0, or a bound on the slabs that the plan chooses by itself */
  float background;         /* a voxel's value before any view is added */

  cone_limits limits;
  cone_allocator allocator;
  cone_progress progress;
} cone_workload;

#endif
