/* Whether a scan with a shifted axis is meant as a half-fan scan. */
#ifndef RECON_IO_SCAN_HALF_FAN_TEST_H
#define RECON_IO_SCAN_HALF_FAN_TEST_H

#include "conebeam/status.h"
#include "recon/io/scan/data.h"

CONE_BEGIN_DECLARATIONS

/* Half-fan weights add noise and do not follow a tilt, so they are better left off where the axis
 * is only a little off the middle and the object stays clear of the detector's sides. Sets
 * *needless if the filter would use them for such a scan. Reads some views in that case alone.
 * Views that are shifted one by one, now or later, narrow the field and may get those weights with
 * any axis, so `is_shifted` tests them too. */
cone_status cone_io_half_fan_is_needless(const cone_io_scan *scan, int is_shifted, int *needless,
                                         cone_error *error);

CONE_END_DECLARATIONS

#endif
