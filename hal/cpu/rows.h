/* Corrections on the CPU, for estimates that need line integrals and no filter. */
#ifndef HAL_CPU_ROWS_H
#define HAL_CPU_ROWS_H

#include "hal/correct.h"

/* Stores cone_hal_correct of these rows, packed, and counts their bad pixels. */
hal_counts cone_hal_cpu_correct_rows(const hal_frame *frame, hal_range rows, float *line_integrals);

#endif
