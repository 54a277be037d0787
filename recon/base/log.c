#define _POSIX_C_SOURCE 200809L

#include "recon/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "conebeam/findings.h"
#include "conebeam/status.h"
#include "hal/os/plain_locale.h"

#define TEXT_SIZE (2 * CONE_MESSAGE_SIZE)

static void write_line(const cone_logger *logger, cone_log_level level, const char *code,
                       const char *format, va_list arguments) {
  if (!logger || !logger->write) {
    return;
  }
  char line[TEXT_SIZE + CONE_FINDING_CODE_SIZE + sizeof " []"];
  const cone_hal_locales locales = cone_hal_enter_plain_locale();
  (void)vsnprintf(line, TEXT_SIZE, format, arguments);
  cone_hal_leave_plain_locale(locales);
  if (code) {
    const size_t length = strlen(line);
    (void)snprintf(line + length, sizeof line - length, " [%s]", code);
  }
  logger->write(logger->user, level, line);
}

void cone_log(const cone_logger *logger, cone_log_level level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(logger, level, NULL, format, arguments);
  va_end(arguments);
}

void cone_warn(const cone_logger *logger, const char *code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(logger, CONE_LOG_WARNING, code, format, arguments);
  va_end(arguments);
}

void cone_notice(const cone_logger *logger, const char *code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(logger, CONE_LOG_NOTICE, code, format, arguments);
  va_end(arguments);
}

int cone_finding_code(const char *message, char code[CONE_FINDING_CODE_SIZE]) {
  const char *bracket = message ? strrchr(message, '[') : NULL;
  const size_t length = bracket ? strspn(bracket + 1, "abcdefghijklmnopqrstuvwxyz-") : 0;
  const int has_code =
      length > 0 && length < CONE_FINDING_CODE_SIZE && strcmp(bracket + 1 + length, "]") == 0;
  (void)snprintf(code, CONE_FINDING_CODE_SIZE, "%.*s", has_code ? (int)length : 0,
                 has_code ? bracket + 1 : "");
  return has_code;
}
