/* TIFF's tag that 0 is white. Some writers mean that the readings are stored inverted, and others
 * only that they should be shown so. The air at the views' edges tells which. */
#ifndef RECON_IO_FLATS_POLARITY_H
#define RECON_IO_FLATS_POLARITY_H

#include "recon/io/scan/data.h"

CONE_BEGIN_DECLARATIONS

/* Inverts the scan's stack if need be. A scan that is still `growing` cannot be, and gets a
 * warning. */
cone_status cone_io_scan_settle_polarity(cone_io_scan *scan, int growing, cone_error *error);

CONE_END_DECLARATIONS

#endif
