#define _POSIX_C_SOURCE 200809L

#include "conebeam/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "hal/os/plain_locale.h"

const char *cone_status_name(cone_status status) {
  switch (status) {
  case CONE_OK:
    return "success";
  case CONE_INVALID_ARGUMENT:
    return "invalid argument";
  case CONE_INVALID_STATE:
    return "invalid state";
  case CONE_UNSUPPORTED:
    return "unsupported";
  case CONE_OUT_OF_MEMORY:
    return "out of memory";
  case CONE_OUT_OF_DEVICE_MEMORY:
    return "out of device memory";
  case CONE_NO_DEVICE:
    return "no device";
  case CONE_DEVICE_ERROR:
    return "device error";
  case CONE_DEVICE_LOST:
    return "device lost";
  case CONE_CANCELLED:
    return "cancelled";
  case CONE_INCOMPLETE:
    return "incomplete";
  case CONE_IO_ERROR:
    return "input or output error";
  case CONE_DIVERGED:
    return "diverged";
  }
  return "unknown status";
}

cone_status cone_error_set(cone_error *error, cone_status status, const char *format, ...) {
  if (error) {
    /* Formatted apart, because an argument may be the old message. */
    char message[CONE_MESSAGE_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    const cone_hal_locales locales = cone_hal_enter_plain_locale();
    (void)vsnprintf(message, sizeof message, format, arguments);
    cone_hal_leave_plain_locale(locales);
    va_end(arguments);
    error->status = status;
    memcpy(error->message, message, sizeof message);
  }
  return status;
}
