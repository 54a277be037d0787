/* Sources of projections and sinks for the volume, for jobs that are not held in memory.
 *
 * Zero a struct, set its struct_size to its sizeof, and fill in the rest. It and its `user` belong
 * to the caller and must last until the call that took them returns. Unless `serial` is set, `read`
 * and `write` are each called from several of the library's threads at once. A source and a sink
 * always run alongside each other, except in a filter with one thread. A callback fails by
 * returning cone_error_set(...), which ends the run with that status and message.
 */
#ifndef CONEBEAM_STREAM_H
#define CONEBEAM_STREAM_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/image.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_source {
  size_t struct_size;
  void *user;
  cone_pixel_type type; /* CONE_FLOAT32 or CONE_UINT16 */
  int32_t serial;       /* nonzero: one call of `read` at a time */

  /* Stores `region` of one view (size[2] is 1) in `pixels`, packed, the column running fastest. The
   * region is a band across the rotation axis: whole rows, or whole columns if the axis runs along
   * the rows. A view is read once for each slab. */
  cone_status (*read)(void *user, const cone_region *region, void *pixels, cone_error *error);
} cone_source;

/* The volume is made slab by slab: cone_fdk_plan says how many there are and where they lie. */
typedef struct cone_sink {
  size_t struct_size;
  void *user;
  int32_t
      serial; /* nonzero: one call of `write` at a time, in rising order of first[2] in a slab */

  /* Takes a piece of a slab: `region` of the volume, packed, index a running fastest. A piece has
   * the slab's whole extent in a and b. `voxels` is valid only during the call. */
  cone_status (*write)(void *user, const cone_region *region, const float *voxels,
                       cone_error *error);

  /* Optional. Returns the number of the next slab to make, or -1 to end the run. It is called on
   * the thread that runs the filter, shortly before the previous slab is finished. Filters with the
   * same slab_slices can share out one volume this way. Default: every slab, in order. */
  int64_t (*next_slab)(void *user);

  /* Optional. Called once every piece of a slab has been written, on any thread. */
  cone_status (*slab_done)(void *user, int64_t slab, cone_error *error);
} cone_sink;

CONE_END_DECLARATIONS

#endif
