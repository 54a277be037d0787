/* Stable codes for what the library has to say about a scan. docs/checks.md lists them.
 *
 * A warning or a notice about a scan reaches the logger with its code at the end, as in "the object
 * is wider than the detector ... [truncated]". The words may change from release to release, but a
 * code keeps its meaning.
 */
#ifndef CONEBEAM_FINDINGS_H
#define CONEBEAM_FINDINGS_H

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

#define CONE_FINDING_CODE_SIZE 32

/* Stores the code of a logged message. Returns 0, and stores "", if it has none. Thread-safe. */
CONE_API int cone_finding_code(const char *message, char code[CONE_FINDING_CODE_SIZE]);

CONE_END_DECLARATIONS

#endif
