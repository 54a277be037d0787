/* The version of these headers, and of the library that is loaded. */
#ifndef CONEBEAM_VERSION_H
#define CONEBEAM_VERSION_H

#include "conebeam/export.h"

#define CONE_VERSION_MAJOR 0
#define CONE_VERSION_MINOR 1
#define CONE_VERSION_PATCH 0
#define CONE_VERSION "0.1.0"

CONE_BEGIN_DECLARATIONS

/* The library's version as "major.minor.patch". The text is static. Thread-safe; cannot fail. */
CONE_API const char *cone_version(void);

CONE_END_DECLARATIONS

#endif
