/* Steps that rework the readings of a stack as they are read.
 *
 * Each replaces *stack by one that wraps it and keeps its pixel type. After a failure the stack is
 * as it was. Triples are (columns, rows, views).
 */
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

/* Boellaard's scatter correction, which subtracts one constant from each view. */
typedef struct cone_io_scatter {
  double ratio;         /* of scatter to primary */
  double air_threshold; /* brighter pixels are air, which does not scatter */
  double least;         /* no pixel ends up lower */
} cone_io_scatter;

cone_status cone_io_stack_remove_scatter(cone_io_stack *stack, const cone_io_scatter *scatter,
                                         cone_error *error);

/* Turns each reading x into stack->white_level - x. */
cone_status cone_io_stack_invert(cone_io_stack *stack, cone_error *error);

CONE_END_DECLARATIONS

#endif
