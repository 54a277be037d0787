/* Whether the frames that are to be averaged into a flat or a dark show the same. */
#ifndef RECON_IO_FLATS_AGREEMENT_H
#define RECON_IO_FLATS_AGREEMENT_H

#include "recon/io/files/names.h"
#include "recon/io/scan/data.h"

CONE_BEGIN_DECLARATIONS

/* Sets left_out[k] for a few frames, of the `count` from `first` on, that differ from the rest, and
 * says so to the scan's logger. If many differ it only warns. */
cone_status cone_io_find_odd_frames(const cone_io_scan *scan, cone_io_flat_kind kind,
                                    const cone_io_stack *frames, int64_t first, int64_t count,
                                    uint8_t *left_out, cone_error *error);

CONE_END_DECLARATIONS

#endif
