/* The FDK filter: from projections to a volume of attenuation, in 1/mm.
 *
 * A filter may be made on one thread and used on any other, by one thread at a time: a call that
 * meets another in progress fails with CONE_INVALID_STATE. Only cone_fdk_cancel may be called
 * meanwhile. Filters never disturb each other. Every call gives the calling thread its CUDA context
 * back. When it returns, the device has finished with the caller's images.
 *
 * A filter belongs to the process that created it. In the child of a fork, every call on it fails
 * with CONE_INVALID_STATE, and cone_fdk_destroy does nothing.
 *
 * Any call fails with CONE_INVALID_ARGUMENT for a NULL or mismatched argument. Those that compute
 * also fail with CONE_CANCELLED, CONE_DEVICE_ERROR, CONE_DEVICE_LOST, or the status of a source or
 * sink. The volume is then undefined, and the filter can be run again unless the device is lost.
 */
#ifndef CONEBEAM_FDK_H
#define CONEBEAM_FDK_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/device.h"
#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/report.h"
#include "conebeam/settings.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_fdk cone_fdk;

/* Validates, chooses the device, plans, and allocates all that a run needs. It keeps no pointer to
 * its arguments. NULL settings are the defaults. Also fails with CONE_UNSUPPORTED, CONE_NO_DEVICE,
 * CONE_OUT_OF_MEMORY or CONE_OUT_OF_DEVICE_MEMORY, and then sets *fdk to NULL. */
CONE_API cone_status cone_fdk_create(const cone_geometry *geometry, const cone_detector *detector,
                                     const cone_grid *grid, const cone_fdk_settings *settings,
                                     cone_fdk **fdk, cone_error *error);

/* Accepts NULL. No other call on the filter may be in progress. */
CONE_API void cone_fdk_destroy(cone_fdk *fdk);

/* Reconstructs from one array into another, which is float32 and is overwritten. An image in device
 * memory must be on the filter's device, and be float32 or uint16; it fails with CONE_UNSUPPORTED
 * if the stage that uses it runs on the CPU. */
CONE_API cone_status cone_fdk_update(cone_fdk *fdk, const cone_image *projections,
                                     const cone_image *volume, cone_error *error);

/* The exact transpose of cone_fdk_update as a linear map, in float32 whatever the precision. It
 * takes the gradient of a loss in the volume to its gradient in the projections, which are float32
 * and are overwritten. It leaves the report as it is. Fails with CONE_INVALID_STATE unless the
 * filter was created `transposable`; cone_fdk_create refuses that with settings that have no
 * transpose. */
CONE_API cone_status cone_fdk_transpose(cone_fdk *fdk, const cone_image *volume,
                                        const cone_image *projections, cone_error *error);

/* Reconstructs from a source into a sink, in the filter's memory budgets. */
CONE_API cone_status cone_fdk_run(cone_fdk *fdk, const cone_source *source, const cone_sink *sink,
                                  cone_error *error);

/* What was measured when a frame was taken. Zero it and set struct_size to its sizeof. */
typedef struct cone_frame_info {
  size_t struct_size;
  /* NULL, or the geometry whose view `geometry_view` replaces the planned one. It is in the same
   * world frame and for the same detector. Angular and redundancy weights stay as planned. */
  const cone_geometry *geometry;
  int64_t geometry_view;
  double open_beam; /* if positive, this view's level; see cone_corrections.open_beams */
} cone_frame_info;

/* Adds one frame, whose size[2] is 1, as view number `view` of the geometry. Frames come in any
 * order, each once. The frame's memory is free again on return; in device memory it must be packed.
 * `info` may be NULL. Fails with CONE_INVALID_STATE unless the filter was created for streaming, or
 * if this view has come already. A frame that is refused leaves the scan as it was; any other
 * failure discards the scan. From the first frame to the end of the scan, cone_fdk_update and
 * cone_fdk_run fail with CONE_INVALID_STATE.
 *
 * Frames are added in batches, while later ones are pushed. If they come faster than the CPU adds
 * them, or `threads` is 1, each call takes about as long as adding a frame or two, or as filtering
 * a batch. The progress callback gets the share of the views that have been added. */
CONE_API cone_status cone_fdk_push(cone_fdk *fdk, int64_t view, const cone_image *frame,
                                   const cone_frame_info *info, cone_error *error);

/* Gives the volume from the frames so far. The scan goes on, unless the call fails after its
 * checks. Here and in cone_fdk_finish, a volume in device memory must be packed. */
CONE_API cone_status cone_fdk_snapshot(cone_fdk *fdk, const cone_image *volume, cone_error *error);

/* Gives the volume and ends the scan, so that another can be pushed. A NULL volume discards it. If
 * frames are missing, the volume is made without them and the status is CONE_INCOMPLETE; the
 * message and the report count them. The other frames keep their planned weights, so the
 * attenuation is too low by the missing share, which the message gives. */
CONE_API cone_status cone_fdk_finish(cone_fdk *fdk, const cone_image *volume, cone_error *error);

/* As cone_fdk_finish, into a sink, whose next_slab is not called. */
CONE_API cone_status cone_fdk_finish_to_sink(cone_fdk *fdk, const cone_sink *sink,
                                             cone_error *error);

/* Makes the call in progress return CONE_CANCELLED soon, and does nothing if there is none. It does
 * not wait, and may be called from any thread or a signal handler. */
CONE_API void cone_fdk_cancel(cone_fdk *fdk);

/* Call the two functions below these, which pass the size that the caller was compiled with. */
CONE_API cone_status cone_fdk_get_report_sized(cone_fdk *fdk, cone_fdk_report *report, size_t size,
                                               cone_error *error);
CONE_API cone_status cone_fdk_plan_sized(const cone_geometry *geometry,
                                         const cone_detector *detector, const cone_grid *grid,
                                         const cone_fdk_settings *settings, cone_fdk_report *report,
                                         size_t size, cone_error *error);

static inline cone_status cone_fdk_get_report(cone_fdk *fdk, cone_fdk_report *report,
                                              cone_error *error) {
  return cone_fdk_get_report_sized(fdk, report, sizeof *report, error);
}

/* Says what a filter made from these arguments would need and where it would run, without
 * allocating its buffers. It opens the device for a moment, and fails as cone_fdk_create does. */
static inline cone_status cone_fdk_plan(const cone_geometry *geometry,
                                        const cone_detector *detector, const cone_grid *grid,
                                        const cone_fdk_settings *settings, cone_fdk_report *report,
                                        cone_error *error) {
  return cone_fdk_plan_sized(geometry, detector, grid, settings, report, sizeof *report, error);
}

CONE_END_DECLARATIONS

#endif
