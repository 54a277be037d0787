/* The metal's trace in the views, and the bridging of it.
 *
 * The prior is the projection of a volume without metal or streaks, plus a floor that keeps it
 * positive. Its sign is turned in the trace. The ratio of a view to the prior is nearly flat, so a
 * straight line across the trace keeps the edges that the prior knows.
 */
#ifndef RECON_IO_CORRECTIONS_TRIALS_METAL_TRACE_H
#define RECON_IO_CORRECTIONS_TRIALS_METAL_TRACE_H

#include "recon/io/scan/data.h"

/* One block of memory with no pointers, so that ranks can share it. */
typedef struct cone_metal_trace {
  int64_t bytes;
  int turned;              /* as in cone_trial */
  int64_t factors[2];      /* likewise */
  int64_t columns;         /* of the prior */
  int64_t first_row, rows; /* the band of the prior that holds the trace */
  float floor;
  float priors[]; /* that band of each view */
} cone_metal_trace;

/* Replaces the line integrals of a row where `prior` is negative. */
void cone_bridge_trace(float *row, const float *prior, int64_t columns, float floor);

/* Makes the scan's stack give bridged line integrals, so that it needs no further corrections. It
 * takes over `trace`, which is from the scan's allocator, even on failure. */
cone_status cone_io_scan_bridge_trace(cone_io_scan *scan, cone_metal_trace *trace,
                                      cone_error *error);

#endif
