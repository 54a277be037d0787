/* Checking the caller's settings. */
#ifndef RECON_FDK_SETTINGS_H
#define RECON_FDK_SETTINGS_H

#include "conebeam/settings.h"
#include "conebeam/status.h"

/* Copies `given`, or the defaults if it is NULL, checks it, and settles the number of threads. */
cone_status cone_settings_take(const cone_fdk_settings *given, cone_fdk_settings *settings,
                               cone_error *error);

/* Says why `hardware` auto chose the CPU: as a warning if the machine has a GPU. */
void cone_log_fallback(const cone_logger *logger, const char *fallback, int opened_gpu);

#endif
