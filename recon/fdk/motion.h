/* The object's motion as the back ends take it: checked, cut to the volume, and in voxel steps. */
#ifndef RECON_FDK_MOTION_H
#define RECON_FDK_MOTION_H

#include "conebeam/settings.h"
#include "hal/work.h"

/* A zeroed one stands for an object that keeps still. */
typedef struct cone_deformation {
  hal_motion hal; /* its field is on the host */
  double *signal;
  int64_t field_bytes;
} cone_deformation;

/* Takes settings->motion, which may be NULL. The HAL's index k is index axes[k] of the grid. On
 * failure it must still be closed. */
cone_status cone_deformation_open(cone_deformation *deformation, const cone_fdk_settings *settings,
                                  const cone_grid *grid, const int axes[3], int64_t view_count,
                                  cone_error *error);

void cone_deformation_close(cone_deformation *deformation, const cone_allocator *allocator);

/* Sets the frame and the blend of view `index`. */
void cone_deformation_describe(const cone_deformation *deformation, int64_t index, hal_view *view);

#endif
