/* Messages for the host's logger. */
#ifndef RECON_BASE_LOG_H
#define RECON_BASE_LOG_H

#include "conebeam/host.h"

void cone_log(const cone_logger *logger, cone_log_level level, const char *format, ...)
    CONE_PRINTF(3, 4);

#endif
