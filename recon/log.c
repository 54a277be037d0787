#include "recon/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "conebeam/status.h"

void cone_log(const cone_logger *logger, cone_log_level level, const char *format, ...) {
  if (logger->write) {
    char message[CONE_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    logger->write(logger->user, level, message);
  }
}
