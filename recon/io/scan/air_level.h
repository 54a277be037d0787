/* The level of the open beam, from the air in a few views of a scan that has no flats. */
#ifndef RECON_IO_SCAN_AIR_LEVEL_H
#define RECON_IO_SCAN_AIR_LEVEL_H

#include "conebeam/status.h"
#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_io_air {
  double level;     /* of the brightest parts of the views; 0 if there is no finite pixel */
  int bright_edges; /* nonzero if the edges are brighter than the middle, as in intensities */
} cone_io_air;

cone_status cone_io_measure_air_level(const cone_io_stack *stack, cone_io_air *air,
                                      cone_error *error);

CONE_END_DECLARATIONS

#endif
