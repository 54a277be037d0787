/* Doubts about the pixels that are taken as line integrals. conebeam/units.h has the test of an
 * image. */
#ifndef RECON_BASE_LINE_INTEGRALS_H
#define RECON_BASE_LINE_INTEGRALS_H

#include "conebeam/units.h"

/* The same test for pixels that cannot be sampled. */
void cone_check_type_of_line_integrals(cone_pixel_type type, const cone_logger *logger);

/* Warns of the pixels that the corrections had to mend, if there were any. */
void cone_warn_of_bad_pixels(const cone_logger *logger, int64_t replaced, int64_t clamped);

#endif
