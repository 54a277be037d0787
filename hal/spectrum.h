/* Fourier transforms in double for set-up: of windows, and of the taps that a back end applies. */
#ifndef HAL_SPECTRUM_H
#define HAL_SPECTRUM_H

#include <stdint.h>

#include "conebeam/host.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

/* Replaces `values`, for which values[k] = values[length - k], by their DFT, which is real and even
 * too. Doing it twice multiplies by `length`. Fast if the length has only small prime factors. */
cone_status cone_hal_even_transform(double *values, int64_t length, const cone_allocator *allocator,
                                    cone_error *error);

/* Sets `spectrum` to the `length` factors, 1 / length included, that make a circular convolution of
 * that length apply taps[|lag|] for |lag| < tap_count. Needs length >= 2 * tap_count - 1. */
cone_status cone_hal_tap_spectrum(const double *taps, int64_t tap_count, double *spectrum,
                                  int64_t length, const cone_allocator *allocator,
                                  cone_error *error);

CONE_END_DECLARATIONS

#endif
