/* Readings that were given as line integrals. conebeam/units.h has the test of an image. */
#ifndef RECON_BASE_LINE_INTEGRALS_H
#define RECON_BASE_LINE_INTEGRALS_H

#include "conebeam/units.h"

/* The same test for pixels that cannot be sampled. */
void cone_check_type_of_line_integrals(cone_pixel_type type, const cone_logger *logger);

#endif
