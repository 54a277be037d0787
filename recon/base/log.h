/* Messages for the host's logger, which may be NULL. They name a setting in backquotes. */
#ifndef RECON_BASE_LOG_H
#define RECON_BASE_LOG_H

#include "conebeam/host.h"

/* A line with no code: a detail, or a remark on the machine. */
void cone_log(const cone_logger *logger, cone_log_level level, const char *format, ...)
    CONE_PRINTF(3, 4);

/* A doubt about the scan. It names the cause and the setting that mends it. `code` is made of small
 * letters and hyphens, and has a row in docs/checks.md. */
void cone_warn(const cone_logger *logger, const char *code, const char *format, ...)
    CONE_PRINTF(3, 4);

/* The same for a matter that the data settled, and that was put right. */
void cone_notice(const cone_logger *logger, const char *code, const char *format, ...)
    CONE_PRINTF(3, 4);

#endif
