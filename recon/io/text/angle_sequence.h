/* Angles that are not a table: on one line, or as Python, NumPy, MATLAB and JSON write an array. */
#ifndef RECON_IO_TEXT_ANGLE_SEQUENCE_H
#define RECON_IO_TEXT_ANGLE_SEQUENCE_H

#include "recon/io/text/text.h"

CONE_BEGIN_DECLARATIONS

/* If the text is such a sequence, sets *column to the same with one angle a row, under a title
 * with their unit. Its start is from malloc. For other text the start is NULL. */
cone_status cone_io_sequence_as_column(cone_io_span text, cone_io_span *column, cone_error *error);

CONE_END_DECLARATIONS

#endif
