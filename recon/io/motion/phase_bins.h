/* The views of one phase. Of `count` bins, bin k has the views whose phase is nearest to k / count,
 * round the cycle, which is also the phase of frame k of a field of that many frames. */
#ifndef RECON_IO_MOTION_PHASE_BINS_H
#define RECON_IO_MOTION_PHASE_BINS_H

#include "recon/io/scan/scan.h"

int64_t cone_io_count_phase_bin(const cone_io_scan *scan, int32_t bin, int32_t count);

/* Fails if a bin has too few views to be reconstructed. */
cone_status cone_io_check_phase_bins(const cone_io_scan *scan, int32_t count, cone_error *error);

/* A scan that shows only one bin. It must not move. */
typedef struct cone_phase_bin {
  cone_scan *scan;
  cone_io_scan whole; /* what the scan had before */
  int64_t *views;     /* the whole scan's view for each of the bin's */
  double *lists;      /* the bin's part of each list that has a number a view */
  cone_geometry *geometry;
} cone_phase_bin;

/* Gives the scan the bin's views and geometry, from which the weights follow. Leave the bin even
 * after a failure, and before the scan is closed. */
cone_status cone_phase_bin_enter(cone_phase_bin *bin, cone_scan *scan, int32_t number,
                                 int32_t count, cone_error *error);
void cone_phase_bin_leave(cone_phase_bin *bin);

#endif
