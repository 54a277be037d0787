/* Lists with a row for each view, in any form that table.h takes. The results come from malloc, and
 * are NULL after a failure. */
#ifndef RECON_IO_TEXT_VIEW_LISTS_H
#define RECON_IO_TEXT_VIEW_LISTS_H

#include <stdint.h>

#include "conebeam/geometry.h"
#include "conebeam/status.h"
#include "recon/io/text/text.h"

CONE_BEGIN_DECLARATIONS

/* Gives degrees. Of several columns it takes the one whose title speaks of an angle, or else the
 * only one that does not count the rows. A title that says "rad" selects radians. */
cone_status cone_io_parse_angles(cone_io_span text, double **angles, int64_t *count,
                                 cone_error *error);

/* Twelve numbers a row, which may follow the row's own number. */
cone_status cone_io_parse_vectors(cone_io_span text, cone_view_vectors **vectors, int64_t *count,
                                  cone_error *error);

CONE_END_DECLARATIONS

#endif
