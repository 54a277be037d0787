#define _POSIX_C_SOURCE 200809L

#include "recon/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "conebeam/status.h"
#include "hal/os/plain_locale.h"

void cone_log(const cone_logger *logger, cone_log_level level, const char *format, ...) {
  if (logger->write) {
    char message[CONE_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    const cone_hal_locales locales = cone_hal_enter_plain_locale();
    (void)vsnprintf(message, sizeof message, format, arguments);
    cone_hal_leave_plain_locale(locales);
    va_end(arguments);
    logger->write(logger->user, level, message);
  }
}
