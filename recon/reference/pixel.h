/* The reference's corrections, in double, step by step as conebeam/corrections.h lists them. */
#ifndef RECON_REFERENCE_PIXEL_H
#define RECON_REFERENCE_PIXEL_H

#include "hal/correct.h"

/* The line integral of pixel (i, j), which is added to `counts` if it was bad. */
double cone_reference_pixel(const hal_frame *frame, int32_t i, int32_t j, hal_counts *counts);

#endif
