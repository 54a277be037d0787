/* The ramp and its windows, the padding of truncated rows and the axial smoothing, as lists of taps
 * for a pitch of 1. hal_filter_setup says how they are applied. */
#ifndef RECON_FDK_RAMP_H
#define RECON_FDK_RAMP_H

#include "conebeam/settings.h"
#include "conebeam/status.h"

typedef struct cone_ramp {
  int32_t padding;
  int32_t continues; /* nonzero if the padding is that of an object */
  int32_t smoothing_radius;
  int64_t length;    /* of the circular kernel in `taps` */
  double *taps;      /* of which a back end uses columns + padding */
  double *taper;     /* padding */
  double *smoothing; /* smoothing_radius + 1 */
  cone_allocator allocator;
} cone_ramp;

/* As flags and reports spell it, or NULL if there is no such window. */
const char *cone_window_name(cone_window window);

/* On failure the ramp must still be closed. */
cone_status cone_ramp_open(cone_ramp *ramp, int32_t columns, int32_t rows,
                           const cone_fdk_settings *settings, cone_error *error);

/* Accepts a zeroed ramp. */
void cone_ramp_close(cone_ramp *ramp);

#endif
