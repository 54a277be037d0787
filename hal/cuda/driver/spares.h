/* The buffers and modules of a device that goes from one filter to the next through a cache. For a
 * device without a cache, nothing is ever noted. Those that free need the device current. */
#ifndef HAL_CUDA_DRIVER_SPARES_H
#define HAL_CUDA_DRIVER_SPARES_H

#include <stddef.h>

#include "hal/cuda/driver/context.h"

/* Takes a spare that suits `wanted`, whose handle is not looked at. NULL if there is none. */
void *cone_hal_cuda_take_spare(hal_cuda_device *device, hal_cuda_resource wanted);

/* Notes a new resource, so that it becomes a spare when it is given back. */
void cone_hal_cuda_note(hal_cuda_device *device, hal_cuda_resource made);

/* Keeps a resource that was noted, and frees any other. */
void cone_hal_cuda_give_back(hal_cuda_device *device, hal_cuda_kind kind, void *handle);

/* Frees the spare buffers that the present filter never took, and others until they are within
 * `limit` bytes. Returns whether it freed any. */
int cone_hal_cuda_trim_spares(hal_cuda_device *device, int64_t limit);

/* Frees them all, modules too. */
void cone_hal_cuda_free_spares(hal_cuda_device *device);

/* Begins a new filter's use of the spares. Returns the bytes of device memory among them. */
int64_t cone_hal_cuda_offer_spares(hal_cuda_device *device);

#endif
