/* The CUDA stages for cylindrical detectors and helical scans. */
#ifndef HAL_CUDA_ORBITS_STAGES_H
#define HAL_CUDA_ORBITS_STAGES_H

#include "hal/hal.h"

extern const hal_resample_stage cone_hal_cuda_resample;
extern const hal_helical_stage cone_hal_cuda_helical;

#endif
