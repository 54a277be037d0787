/* The words for what the check of a geometry found. docs/checks.md lists the codes. */
#ifndef RECON_CALIBRATION_GEOMETRY_FINDINGS_H
#define RECON_CALIBRATION_GEOMETRY_FINDINGS_H

#include "recon/calibration/geometry_check.h"

void cone_log_geometry_findings(const cone_geometry_check *check,
                                const cone_geometry_check_settings *settings, cone_beam beam);

#endif
