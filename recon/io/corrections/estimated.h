/* How a correction tells what it has estimated. */
#ifndef RECON_IO_CORRECTIONS_ESTIMATED_H
#define RECON_IO_CORRECTIONS_ESTIMATED_H

#include "recon/io/scan/scan.h"

/* Keeps `found` in the report, as estimates.`setting`. It takes over `found`, for which NULL stands
 * for a lack of memory. */
cone_status cone_scan_keep_estimate(cone_scan *scan, const char *setting, json_t *found,
                                    cone_error *error);

/* Rounds at most CONE_MAX_SETTING_VALUES numbers in place to so many significant digits, keeps them
 * likewise, and prints them as "as settings: `setting` A,B". Typing them back thus gives the same
 * volume. */
cone_status cone_scan_tell_numbers(cone_scan *scan, const char *setting, double *values,
                                   int32_t count, int digits, cone_error *error);

#endif
