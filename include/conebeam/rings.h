/* Estimates the fixed pattern of a detector, which a reconstruction shows as rings.
 *
 * The map is the stripes of the mean view; docs/corrections.md has the method. Give it to a filter
 * as cone_corrections.rings. A feature that shows alike on both sides of the rotation axis is taken
 * for the object's, so the geometry should have the true axis. The functions are thread-safe and
 * keep no pointer. They call the allocator and the progress function on the calling thread, and the
 * source as a filter does.
 */
#ifndef CONEBEAM_RINGS_H
#define CONEBEAM_RINGS_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/corrections.h"
#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"

CONE_BEGIN_DECLARATIONS

#define CONE_MAX_RING_WINDOW 255

typedef struct cone_ring_settings {
  size_t struct_size; /* set by cone_default_ring_settings */
  /* Those of the filter; only the steps before `rings` are used. Default NULL: none. */
  const cone_corrections *corrections;
  /* Pixels in the median: odd, from 3 to CONE_MAX_RING_WINDOW. Stripes of less than half this width
   * are removed, and wider ones if they stand out clearly. Default 9. */
  int32_t window;
  int32_t threads; /* 1 starts no thread. Default 0: the processors that this process may use */
  /* Bytes; default 0, half of what is free. Besides a copy of the corrections, it takes 20 bytes a
   * pixel, and 8 more for each view that is being read. */
  int64_t host_memory;
  cone_allocator allocator;
  cone_progress progress;
  /* A pixel that is dead in some views, stuck or not linear has no fixed offset. If this packed
   * image is given, it is set to 1 at those pixels and to 0 elsewhere, and the map expects them to
   * be added to cone_corrections.defects. Default NULL: the map removes only what most views share.
   */
  uint8_t *erratic;
} cone_ring_settings;

/* Call cone_default_ring_settings, which passes the size that the caller was compiled with. */
CONE_API void cone_default_ring_settings_sized(cone_ring_settings *settings, size_t size);

static inline void cone_default_ring_settings(cone_ring_settings *settings) {
  cone_default_ring_settings_sized(settings, sizeof *settings);
}

/* Reads every view once, and fills `rings`, a packed image with the detector's columns and rows.
 * `settings` may be NULL. The map does not depend on threads or memory. Fails with
 * CONE_INVALID_ARGUMENT, CONE_OUT_OF_MEMORY, CONE_CANCELLED, or as the source or
 * cone_geometry_get_orbit does, and then leaves `rings` alone. */
CONE_API cone_status cone_estimate_rings(const cone_geometry *geometry,
                                         const cone_detector *detector, const cone_source *source,
                                         const cone_ring_settings *settings, float *rings,
                                         cone_error *error);

CONE_END_DECLARATIONS

#endif
