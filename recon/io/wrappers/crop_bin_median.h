/* Wrappers (see wrapper.h) that crop, bin or filter a stack. Triples are (columns, rows, views). */
#ifndef RECON_IO_WRAPPERS_CROP_BIN_MEDIAN_H
#define RECON_IO_WRAPPERS_CROP_BIN_MEDIAN_H

#include <stdint.h>

#include "conebeam/status.h"
#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* Drops pixels from both ends of each axis. The others keep their position. */
cone_status cone_io_stack_crop(cone_io_stack *stack, const int64_t lower[3], const int64_t upper[3],
                               cone_error *error);

/* Takes the mean of each whole block of pixels, at the block's centre. uint16 rounds half up. */
cone_status cone_io_stack_bin(cone_io_stack *stack, const int64_t factors[3], cone_error *error);

/* A pixel becomes the median of the box of half-size `radius` about it, if it is further from that
 * than `multiplier` times the box's standard deviation. */
cone_status cone_io_stack_median(cone_io_stack *stack, const int64_t radius[3], double multiplier,
                                 cone_error *error);

CONE_END_DECLARATIONS

#endif
