/* What a few views tell about a scan whose metadata are silent. */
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

/* Whether the object stands in the last view where it stood in the first, and not a step before.
 * If a step changes the views too little to show in their noise, only an exact copy counts. */
cone_status cone_io_last_view_repeats_first(const cone_io_stack *stack, int *repeats,
                                            cone_error *error);

CONE_END_DECLARATIONS

#endif
