/* The level of the open beam, from the air in a few views of a scan that has no flats. */
#ifndef RECON_IO_FLATS_AIR_LEVEL_H
#define RECON_IO_FLATS_AIR_LEVEL_H

#include "conebeam/status.h"
#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

typedef enum cone_io_air_doubt {
  CONE_IO_AIR_IS_SURE,
  CONE_IO_AIR_IS_HIDDEN, /* the brightest parts lie at an edge, and still brighten towards it */
  CONE_IO_AIR_VARIES     /* from view to view */
} cone_io_air_doubt;

typedef struct cone_io_air {
  double level;     /* of the brightest parts of the views; 0 if there is no finite pixel */
  int bright_edges; /* nonzero if the edges are brighter than the middle, as in intensities */
  cone_io_air_doubt doubt;
} cone_io_air;

cone_status cone_io_measure_air_level(const cone_io_stack *stack, cone_io_air *air,
                                      cone_error *error);

/* The level in one view. */
double cone_io_air_in_view(const float *view, const int64_t size[2]);

CONE_END_DECLARATIONS

#endif
