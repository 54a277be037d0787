/* A file of angles, in any form that table.h takes. */
#ifndef RECON_IO_TEXT_ANGLE_LIST_H
#define RECON_IO_TEXT_ANGLE_LIST_H

#include <stdint.h>

#include "recon/io/text/text.h"

CONE_BEGIN_DECLARATIONS

/* No scan covers so few degrees, and none so many radians. */
#define CONE_IO_LARGEST_ARC_IN_RADIANS 7.0

/* Gives degrees, in the order of the rows. *angles comes from malloc, and is NULL after a failure.
 * It fails if two columns could be the angles. */
cone_status cone_io_parse_angles(cone_io_span text, double **angles, int64_t *count,
                                 cone_error *error);

/* The highest angle less the lowest. */
double cone_io_angle_range(const double *angles, int64_t count);

/* Whether a column with this title holds the views' numbers. */
int cone_io_is_index_title(cone_io_span title);

CONE_END_DECLARATIONS

#endif
