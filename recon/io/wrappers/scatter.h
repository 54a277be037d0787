/* A wrapper (see wrapper.h) that removes scatter from the readings. */
#ifndef RECON_IO_WRAPPERS_SCATTER_H
#define RECON_IO_WRAPPERS_SCATTER_H

#include "recon/io/readers/stack.h"

CONE_BEGIN_DECLARATIONS

/* Boellaard's scatter correction, which subtracts one constant from each view. */
typedef struct cone_io_scatter {
  double ratio;         /* of scatter to primary */
  double air_threshold; /* brighter pixels are air, which does not scatter */
  double least;         /* no pixel ends up lower */
} cone_io_scatter;

cone_status cone_io_stack_remove_scatter(cone_io_stack *stack, const cone_io_scatter *scatter,
                                         cone_error *error);

CONE_END_DECLARATIONS

#endif
