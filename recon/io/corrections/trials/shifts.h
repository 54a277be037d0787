/* A shift of each view's image, and the file that lists them.
 *
 * A shift is how far the image has moved towards higher columns and rows. In a scan and in the file
 * it is in the pixels of the scan's files, before any binning.
 */
#ifndef RECON_IO_CORRECTIONS_TRIALS_SHIFTS_H
#define RECON_IO_CORRECTIONS_TRIALS_SHIFTS_H

#include "recon/io/scan/scan.h"

typedef double cone_shift[2];

/* Makes the geometry that undoes these shifts, in the pixels of `detector`. */
cone_status cone_geometry_undo_shifts(const cone_geometry *geometry, const cone_detector *detector,
                                      cone_shift *shifts, cone_geometry **moved, cone_error *error);

/* Replaces the scan's geometry. */
cone_status cone_scan_undo_shifts(cone_scan *scan, cone_shift *shifts, cone_error *error);

/* The root mean square along one index. */
double cone_shifts_rms(cone_shift *shifts, int64_t count, int axis);

/* Rounds a shift to the decimals that the file has. */
double cone_round_shift(double pixels);

cone_status cone_scan_write_shifts(const cone_scan *scan, cone_shift *shifts, const char *path,
                                   cone_error *error);

#endif
