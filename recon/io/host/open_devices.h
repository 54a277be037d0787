/* Devices that stay open from one filter to the next, since opening one takes a good part of a
 * second. One thread at a time may use a set. */
#ifndef RECON_IO_HOST_OPEN_DEVICES_H
#define RECON_IO_HOST_OPEN_DEVICES_H

#include "conebeam/fdk.h"
#include "recon/io/options/options.h"

#define CONE_MAX_WORKERS CONE_MAX_SETTING_VALUES

/* A zeroed set is empty. */
typedef struct cone_open_devices {
  int count;
  int32_t indices[CONE_MAX_WORKERS];
  cone_fdk *filters[CONE_MAX_WORKERS]; /* a device stays open while it has one, however small */
} cone_open_devices;

/* Does nothing for a negative index, and ignores a failure. */
void cone_open_devices_add(cone_open_devices *devices, int32_t device);

/* Leaves an empty set. */
void cone_open_devices_close(cone_open_devices *devices);

#endif
