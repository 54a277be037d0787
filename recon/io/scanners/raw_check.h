/* A test of what the user says about files of bare pixels. */
#ifndef RECON_IO_SCANNERS_RAW_CHECK_H
#define RECON_IO_SCANNERS_RAW_CHECK_H

#include "recon/io/scan/data.h"

/* The length of a file cannot tell columns from rows, or one byte order from the other. This warns
 * if the scan's first image is much smoother when it is read another way. */
void cone_io_check_raw_layout(const cone_io_scan *scan);

#endif
