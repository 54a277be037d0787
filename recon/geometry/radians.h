/* Angles that were given in degrees by mistake. conebeam/units.h has the test of a geometry. */
#ifndef RECON_GEOMETRY_RADIANS_H
#define RECON_GEOMETRY_RADIANS_H

#include "conebeam/units.h"

void cone_check_short_scan_gap(double gap, const cone_logger *logger);

#endif
