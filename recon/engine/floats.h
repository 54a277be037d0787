/* For workloads that are linear maps between arrays of float32, with both stages on one device. */
#ifndef RECON_ENGINE_FLOATS_H
#define RECON_ENGINE_FLOATS_H

#include "recon/engine/pipeline.h"

/* `given` as a source of float32. It must outlive the result. */
cone_source cone_source_of_floats(const cone_source *given);

/* Makes a run's input and output from two checked images. Each is used where it lies if the device
 * can. `owner` is what messages call the object that runs. */
cone_status cone_place_floats(const cone_pipeline *pipeline, const char *owner,
                              const cone_image *from, const cone_image *to, cone_input *input,
                              cone_output *output, cone_error *error);

static inline hal_block cone_block_of_batch(const cone_workload *workload, const cone_item *item,
                                            const hal_raw *raw) {
  return (hal_block){(float *)raw->data,
                     {raw->stride[0], raw->stride[1], raw->stride[2]},
                     {0, raw->rows.first, item->first_view},
                     {workload->corrector->hal.columns, raw->rows.count, item->view_count}};
}

static inline hal_block cone_block_of_slab(const hal_slab *slab) {
  return (hal_block){slab->data,
                     {slab->stride[0], slab->stride[1], slab->stride[2]},
                     {0, 0, slab->slices.first},
                     {slab->size[0], slab->size[1], slab->slices.count}};
}

/* Index m of the result is index axes[m] of the block. */
static inline hal_block cone_block_permuted(const hal_block *block, const int axes[3]) {
  hal_block result = {.data = block->data};
  for (int m = 0; m < 3; ++m) {
    result.stride[m] = block->stride[axes[m]];
    result.first[m] = block->first[axes[m]];
    result.size[m] = block->size[axes[m]];
  }
  return result;
}

#endif
