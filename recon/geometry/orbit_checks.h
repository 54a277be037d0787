/* The findings that need only the geometry. docs/checks.md lists their codes. */
#ifndef RECON_GEOMETRY_ORBIT_CHECKS_H
#define RECON_GEOMETRY_ORBIT_CHECKS_H

#include "recon/geometry/acquisition.h"

/* Warns if the orbit is not one that FDK can do, or its views leave directions out. */
void cone_check_orbit(const cone_acquisition *acquisition, const cone_logger *logger);

/* Fails unless the aligned views are near enough to one circle for FDK to be right. */
cone_status cone_refuse_other_orbit(const cone_acquisition *acquisition, cone_error *error);

#endif
