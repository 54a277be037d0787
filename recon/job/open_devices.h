/* Devices that stay open from one filter to the next. */
#ifndef RECON_JOB_OPEN_DEVICES_H
#define RECON_JOB_OPEN_DEVICES_H

#include <stdint.h>

/* Keeps a device open until cli_let_devices_cool, since opening one takes a good part of a second.
 * Nothing comes of a failure. Calls must not overlap. */
void cli_keep_device_warm(int32_t device);
void cli_let_devices_cool(void);

#endif
