/* Tests what is assumed about a scan against its projections. docs/checks.md has the method.
 *
 * libconebeam_io does this by itself when it prepares a scan. This call is for projections that
 * come from elsewhere.
 */
#ifndef CONEBEAM_CHECK_H
#define CONEBEAM_CHECK_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/findings.h"
#include "conebeam/geometry.h"
#include "conebeam/image.h"
#include "conebeam/settings.h"
#include "conebeam/status.h"
#include "conebeam/stream.h"

CONE_BEGIN_DECLARATIONS

/* Later releases may add values. */
typedef enum cone_view_fault {
  CONE_VIEW_SOUND = 0,
  CONE_VIEW_UNWRITTEN = 1, /* all or a part of it holds no reading */
  CONE_VIEW_BLOCKED = 2,   /* something else is in the beam, or the beam was off */
  CONE_VIEW_BLANK = 3,     /* the object is missing from it */
  CONE_VIEW_SATURATED = 4,
  CONE_VIEW_REPEATED = 5 /* it shows the object as the view before does */
} cone_view_fault;

/* Zero it and set struct_size to its sizeof. */
typedef struct cone_check_result {
  size_t struct_size;
  uint8_t *view_faults; /* the caller's, or NULL: gets a cone_view_fault for each view */
  int64_t faulty_views;
  int64_t warnings; /* 0 if nothing speaks against the scan */
} cone_check_result;

/* Would a filter with these settings, which may be NULL, give a right volume? Each doubt goes to
 * their logger as a warning with a code, on the calling thread. A doubt is no failure.
 *
 * It runs on the CPU, with the settings' corrections, threads, host memory, allocator and progress.
 * It reads up to 1442 views whole, and a few rows of the others. `result` may be NULL. Thread-safe.
 * Fails as cone_calibrate does. */
CONE_API cone_status cone_check_scan(const cone_geometry *geometry, const cone_detector *detector,
                                     const cone_source *source, const cone_fdk_settings *settings,
                                     cone_check_result *result, cone_error *error);

CONE_END_DECLARATIONS

#endif
