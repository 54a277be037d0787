/* How calls fail.
 *
 * A call that can fail returns a cone_status and takes a cone_error as its last argument. The error
 * belongs to the caller, may be NULL, and is written only on failure. Everything here is
 * thread-safe.
 */
#ifndef CONEBEAM_STATUS_H
#define CONEBEAM_STATUS_H

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

/* Later releases may add values. Treat one that you do not know as a failure. */
typedef enum cone_status {
  CONE_OK = 0,
  CONE_INVALID_ARGUMENT = 1,     /* a value, or the content of a file, is wrong */
  CONE_INVALID_STATE = 2,        /* the call came out of order, or the filter is busy */
  CONE_UNSUPPORTED = 3,          /* the request makes sense, but conebeam does not do it */
  CONE_OUT_OF_MEMORY = 4,        /* host memory, threads, or the host memory budget */
  CONE_OUT_OF_DEVICE_MEMORY = 5, /* device memory, or the device memory budget */
  CONE_NO_DEVICE = 6,            /* no driver, or no such or no suitable device */
  CONE_DEVICE_ERROR = 7,         /* a driver call or a launch failed; the device is still usable */
  CONE_DEVICE_LOST = 8,          /* the device's context is unusable for the rest of the process */
  CONE_CANCELLED = 9,
  CONE_INCOMPLETE = 10, /* frames are missing; the result was delivered without them */
  CONE_IO_ERROR = 11,   /* a source or a sink failed */
  CONE_DIVERGED = 12    /* the residual of a solver grew, or stopped being finite */
} cone_status;

#define CONE_MESSAGE_SIZE 1020

typedef struct cone_error {
  cone_status status;
  char message[CONE_MESSAGE_SIZE]; /* one line that names the cause, with no final newline */
} cone_error;

/* A few words for a status, such as "out of memory". The text is static. */
CONE_API const char *cone_status_name(cone_status status);

/* Fills `error`, unless it is NULL, and returns `status`. For sources and sinks. An argument may be
 * the error's own message, which adds context to it. */
CONE_API cone_status cone_error_set(cone_error *error, cone_status status, const char *format, ...)
    CONE_PRINTF(3, 4);

CONE_END_DECLARATIONS

#endif
