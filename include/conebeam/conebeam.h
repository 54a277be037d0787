/* All of the C API. Each header states its units, ownership, thread safety and failures. */
#ifndef CONEBEAM_CONEBEAM_H
#define CONEBEAM_CONEBEAM_H

#include "conebeam/cache.h"
#include "conebeam/calibration.h"
#include "conebeam/check.h"
#include "conebeam/corrections.h"
#include "conebeam/device.h"
#include "conebeam/fdk.h"
#include "conebeam/findings.h"
#include "conebeam/geometry.h"
#include "conebeam/host.h"
#include "conebeam/image.h"
#include "conebeam/motion.h"
#include "conebeam/phantom.h"
#include "conebeam/projector.h"
#include "conebeam/report.h"
#include "conebeam/rings.h"
#include "conebeam/settings.h"
#include "conebeam/solver.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"
#include "conebeam/units.h"
#include "conebeam/version.h"

#endif
