/* Finds the rotation axis and the direction of rotation from the projections themselves.
 *
 * docs/calibration.md has the method and its limits. Angles are in radians. The functions are
 * thread-safe and keep no pointer. They call the allocator and the progress function on the calling
 * thread, and the source as a filter does.
 */
#ifndef CONEBEAM_CALIBRATION_H
#define CONEBEAM_CALIBRATION_H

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

typedef struct cone_calibration_settings {
  size_t struct_size;                  /* set by cone_default_calibration_settings */
  const cone_corrections *corrections; /* default NULL: the projections are line integrals */
  int32_t find_tilt;                   /* nonzero, the default; zero keeps the given tilt */
  int32_t find_direction;              /* nonzero, the default; zero keeps the given direction */
  int32_t threads; /* 1 starts no thread. Default 0: the processors that this process may use */
  /* Bytes; default 0, half of what is free. Any scan fits in 300 MB, besides a copy of the
   * corrections and 8 bytes a pixel for each view that is being read. */
  int64_t host_memory;
  cone_allocator allocator;
  cone_progress progress;
} cone_calibration_settings;

/* A change to a geometry, and how well the projections support it. Zero it and set struct_size. */
typedef struct cone_calibration {
  size_t struct_size;

  /* The change. A part that was not found is 0, which keeps the given value. */
  double offset;    /* pixels by which the axis moves, towards higher values of index `across` */
  double tilt;      /* the detector turns by this about the central ray, from its column step
                       towards its row step. With row 0 on top, the axis turns anticlockwise */
  int32_t reversed; /* nonzero: each gantry angle changes sign */

  /* Nonzero if the projections settle that part, whether or not it changes. Two offsets that match
   * alike settle nothing. */
  int32_t offset_found, tilt_found, direction_found;

  /* How far the truth may lie, in pixels and radians: three standard errors, and an allowance for
   * bias. HUGE_VAL where nothing could be measured. */
  double offset_error, tilt_error;
  /* How many times worse opposite rays match in the other direction; near 1, both fit alike.
   * Below 1 the other matches better, but not by enough to be taken. */
  double direction_ratio;
  /* The correlation of the detail in opposite rays: 1 is a perfect match, and 0 is none. */
  double agreement;

  /* After the change, the isocentre lies at this column and row of view 0. */
  double axis_pixel[2];
  int32_t across; /* the index that runs across the axis: 0 for the column, 1 for the row */
  /* Four bytes of padding follow. A later field must be aligned to 8 bytes, to start after them. */
} cone_calibration;

/* Call cone_default_calibration_settings, which passes the size that the caller was compiled with.
 */
CONE_API void cone_default_calibration_settings_sized(cone_calibration_settings *settings,
                                                      size_t size);

static inline void cone_default_calibration_settings(cone_calibration_settings *settings) {
  cone_default_calibration_settings_sized(settings, sizeof *settings);
}

/* Reads at most 721 whole views, once each. `settings` may be NULL. Projections that settle nothing
 * are no failure: see the `found` fields. The result does not depend on threads or memory. Fails
 * with CONE_INVALID_ARGUMENT, CONE_OUT_OF_MEMORY, CONE_CANCELLED, or as the source or
 * cone_geometry_get_orbit does, and then leaves *calibration alone. */
CONE_API cone_status cone_calibrate(const cone_geometry *geometry, const cone_detector *detector,
                                    const cone_source *source,
                                    const cone_calibration_settings *settings,
                                    cone_calibration *calibration, cone_error *error);

/* Makes a geometry, for the same detector, with the change applied to every view. Only offset, tilt
 * and reversed are read, so a caller may choose them. A geometry from parameters keeps its jaws,
 * and all that the change does not touch. The caller destroys *corrected, which is NULL on failure.
 */
CONE_API cone_status cone_calibration_apply(const cone_calibration *calibration,
                                            const cone_geometry *geometry,
                                            const cone_detector *detector,
                                            cone_geometry **corrected, cone_error *error);

CONE_END_DECLARATIONS

#endif
