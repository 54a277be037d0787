/* How a problem is cut into slabs, batches and bands to fit the budgets, and the buffers for that.
 */
#ifndef RECON_ENGINE_PLAN_H
#define RECON_ENGINE_PLAN_H

#include "hal/hal.h"
#include "recon/fdk/problem.h"

typedef enum cone_stage { CONE_FILTERING, CONE_PROJECTING, CONE_STAGE_COUNT } cone_stage;

/* Each of these comes in `parts` equal parts. */
typedef enum cone_buffer_name {
  CONE_RAW,          /* readings; one batch is filled while the other is filtered */
  CONE_HOST_VIEWS,   /* the hal_views of those two batches */
  CONE_DEVICE_VIEWS, /* and their copies on a GPU */
  CONE_UPLOAD,       /* two slots for each thread that reads, each for one view's band */
  CONE_DOWNLOAD,     /* one slot for each thread that writes, each for one piece of a slab */
  CONE_SLABS,        /* one is written while the other is made */
  CONE_PLAIN_HOST,   /* a filtered batch, where the stages are on different back ends */
  CONE_PLAIN_DEVICE,
  CONE_COUNTS,
  CONE_HOST_COUNTS,
  CONE_REDUNDANCY, /* a row of weights for each view */
  CONE_DARK,       /* a GPU's copies of the corrections' images */
  CONE_FLATS,
  CONE_REPAIRS,
  CONE_RINGS,
  CONE_BUFFER_COUNT
} cone_buffer_name;

typedef struct cone_buffer {
  cone_stage stage; /* on whose device it is allocated */
  hal_space space;
  int64_t parts; /* 0 if it is not needed */
  int64_t part_bytes;
} cone_buffer;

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
cone_status cone_plan_make(cone_plan *plan, const cone_problem *problem, cone_error *error);

/* The settings' host budget, or its default. */
int64_t cone_host_budget(const cone_fdk_settings *settings);

hal_range cone_slab_slices(const cone_problem *problem, int32_t slab_slices, int64_t slab);

/* The filtered rows that a slab needs, and the rows that must be read to make them. */
hal_range cone_plan_band(const cone_plan *plan, const cone_problem *problem, int64_t slab);
hal_range cone_raw_band(const cone_problem *problem, hal_range band);

/* The setups of the two stages. The filter's pointers to device memory are still to be set. */
hal_filter_setup cone_plan_filter(const cone_plan *plan, const cone_problem *problem);
hal_backprojector_setup cone_plan_backprojector(const cone_plan *plan, const cone_problem *problem);

#endif
