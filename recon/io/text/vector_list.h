/* A file of ASTRA's vectors, in any form that table.h takes. */
#ifndef RECON_IO_TEXT_VECTOR_LIST_H
#define RECON_IO_TEXT_VECTOR_LIST_H

#include <stdint.h>

#include "conebeam/geometry.h"
#include "recon/io/text/text.h"

CONE_BEGIN_DECLARATIONS

/* Twelve numbers a row, which may follow the row's own number. *vectors comes from malloc, and is
 * NULL after a failure. */
cone_status cone_io_parse_vectors(cone_io_span text, cone_view_vectors **vectors, int64_t *count,
                                  cone_error *error);

CONE_END_DECLARATIONS

#endif
