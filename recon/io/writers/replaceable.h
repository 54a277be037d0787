/* What a new volume may replace: the file that the user named, and what conebeam wrote. */
#ifndef RECON_IO_WRITERS_REPLACEABLE_H
#define RECON_IO_WRITERS_REPLACEABLE_H

#include "recon/io/writers/format.h"

CONE_BEGIN_DECLARATIONS

/* Fails if giving the volume its name would destroy anything else, or could not be done. */
cone_status cone_io_check_replaceable(const cone_io_output *output, const cone_io_setup *setup,
                                      cone_error *error);

CONE_END_DECLARATIONS

#endif
