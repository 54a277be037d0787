/* How a workload is cut into slabs, batches and bands to fit the budgets, and the buffers for that.
 */
#ifndef RECON_ENGINE_PLAN_H
#define RECON_ENGINE_PLAN_H

#include "recon/engine/workload.h"

typedef enum cone_buffer_name {
  CONE_RAW,              /* readings; one batch is filled while the other is prepared */
  CONE_HOST_VIEWS,       /* the hal_views of those two batches */
  CONE_DEVICE_VIEWS,     /* and their copies on a GPU */
  CONE_UPLOAD,           /* two slots for each thread that reads, each for one view's band */
  CONE_DOWNLOAD,         /* one slot for each thread that writes, each for one piece of a slab */
  CONE_SLABS,            /* one is written while the other is made */
  CONE_WORKLOAD_BUFFERS, /* the first of those that the workload lists */
  CONE_BUFFER_COUNT = CONE_WORKLOAD_BUFFERS + CONE_MOST_WORKLOAD_BUFFERS
} cone_buffer_name;

typedef struct cone_plan {
  hal_device *devices[CONE_STAGE_COUNT];
  hal_advice advice;
  int32_t slab_slices, slab_count;
  int32_t batch_views;
  int32_t band_rows;        /* the most that a slab needs */
  int32_t readers, writers; /* threads */
  int32_t piece_planes;     /* of a slab, along the volume's last index, that a sink gets at once */
  cone_buffer buffers[CONE_BUFFER_COUNT];
  hal_needs needs;
} cone_plan;

/* Whether the device has memory of its own and works while the host goes on. */
static inline int cone_is_remote(const hal_device *device) {
  return device->backend->memory != CONE_MEMORY_HOST;
}

/* Fills in a plan whose devices are set. Fails if not even the smallest plan fits the budgets. */
cone_status cone_plan_make(cone_plan *plan, const cone_workload *workload, cone_error *error);

/* A stage that is on a GPU, if any is. */
static inline cone_stage cone_plan_gpu_stage(const cone_plan *plan) {
  return cone_is_remote(plan->devices[CONE_VIEW_STAGE]) ? CONE_VIEW_STAGE : CONE_VOLUME_STAGE;
}

/* Whether pushed frames are computed between the calls that push them, by the CPU. */
static inline int cone_plan_has_backlog(const cone_plan *plan, const cone_workload *workload) {
  return workload->limits.streaming && !cone_is_remote(plan->devices[cone_plan_gpu_stage(plan)]);
}

/* The budget for a setting of `host_memory` bytes, where 0 selects the default. */
int64_t cone_host_budget(int64_t host_memory);

/* What these limits allow on the plan's devices. */
hal_needs cone_plan_budgets(const cone_plan *plan, const cone_limits *limits);

/* The prepared rows that a slab needs, and the rows that must be read to make them. */
hal_range cone_plan_band(const cone_plan *plan, const cone_workload *workload, int64_t slab);
hal_range cone_raw_band(const cone_workload *workload, hal_range band);

#endif
