/* A volume as a list of slabs. */
#ifndef RECON_ENGINE_SLABS_H
#define RECON_ENGINE_SLABS_H

#include "conebeam/host.h"
#include "conebeam/stream.h"
#include "hal/work.h"
#include "recon/base/vector.h"

/* The volume in the HAL's order of indices. Slabs are cut along z. */
typedef struct cone_volume_shape {
  int axes[3];     /* the volume's index that is the HAL's x, y and z */
  int32_t size[3]; /* the volume's size along those */
} cone_volume_shape;

/* The HAL's z is the grid's index that runs nearest to `axis`. */
cone_volume_shape cone_volume_shape_about(const cone_grid *grid, cone_vector axis);

hal_range cone_slab_slices(const cone_volume_shape *volume, int32_t slab_slices, int64_t slab);

/* The same slices as a region in the volume's own indices. */
cone_region cone_slab_region(const cone_volume_shape *volume, hal_range slices);

/* Sets *slab to the one that follows `previous`, which is -1 at first, or to -1 at the end. */
cone_status cone_next_slab(const cone_sink *sink, int64_t previous, int64_t slab_count,
                           int64_t *slab, cone_error *error);

/* Tells the host the share that is done, and fails with CONE_CANCELLED if it asks for that. */
cone_status cone_report_progress(const cone_progress *progress, double fraction, cone_error *error);

#endif
