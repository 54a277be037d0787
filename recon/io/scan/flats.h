/* Flats, darks, defect maps and the like: what corrects a scan's views. */
#ifndef RECON_IO_SCAN_FLATS_H
#define RECON_IO_SCAN_FLATS_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/files/file_list.h"
#include "recon/io/files/names.h"
#include "recon/io/scan/data.h"

CONE_BEGIN_DECLARATIONS

/* Makes the mean of the frames the scan's image of that kind, in place of any that it has. The
 * frames must have the size of the scan's views. A flat or a dark turns the logarithm on. */
cone_status cone_io_scan_set_flats(cone_io_scan *scan, cone_io_flat_kind kind,
                                   const cone_io_stack *frames, cone_error *error);

/* The same for the frames in some files, which become inputs of the scan. An empty list changes
 * nothing. */
cone_status cone_io_scan_load_flats(cone_io_scan *scan, cone_io_flat_kind kind,
                                    const cone_io_file_list *files, cone_error *error);

/* Gives the scan a copy of a beam-hardening polynomial, in place of any that it has. */
cone_status cone_io_scan_set_polynomial(cone_io_scan *scan, const double *terms, int64_t count,
                                        cone_error *error);

/* Stores the mean of `count` frames, from `first` on, times `scale`. */
cone_status cone_io_average_frames(const cone_io_stack *frames, int64_t first, int64_t count,
                                   double scale, float *mean, cone_error *error);

/* The mean of such frames, without the few that differ from the rest. See flats/agreement.h. */
cone_status cone_io_average_flats(const cone_io_scan *scan, cone_io_flat_kind kind,
                                  const cone_io_stack *frames, int64_t first, int64_t count,
                                  float *mean, cone_error *error);

/* Opens files of flats or darks, inverted if the scan's views are. Close the stack after a failure
 * too. */
cone_status cone_io_open_flats(const cone_io_scan *scan, char *const *paths, int64_t count,
                               cone_io_stack *frames, cone_error *error);

/* Fails, naming a file, unless the frames have the size of the scan's views. */
cone_status cone_io_check_flat_size(const cone_io_scan *scan, const cone_io_stack *frames,
                                    cone_error *error);

CONE_END_DECLARATIONS

#endif
