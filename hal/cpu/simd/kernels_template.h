/* All kernels of one instruction set, as the table `kernels`. The file that includes this defines
 *
 *   LANES   floats in a vector: 4, 8 or 16
 *   TARGET  the attribute that lets a function use the instruction set
 *
 * then includes vector_template.h, and defines the operations that are declared there.
 */
#ifndef HAL_CPU_SIMD_KERNELS_TEMPLATE_H
#define HAL_CPU_SIMD_KERNELS_TEMPLATE_H

#include "hal/cpu/simd/backproject_template.h"
#include "hal/cpu/simd/hierarchical_template.h"
#include "hal/cpu/simd/kernels.h"
#include "hal/cpu/simd/motion_template.h"
#include "hal/cpu/simd/ramp_template.h"
#include "hal/cpu/simd/rows_template.h"
#include "hal/cpu/simd/sweep_template.h"
#include "hal/cpu/simd/voxel_template.h"

static const cpu_kernels kernels = {.lanes = LANES,
                                    .correct_row = correct_row,
                                    .weight_row = weight_row,
                                    .smooth_row = smooth_row,
                                    .convolve_rows = convolve_rows,
                                    .add_view = add_view,
                                    .add_to_moving_line = add_to_moving_line,
                                    .write_tile = write_tile,
                                    .resample_window = resample_window,
                                    .spread_windows = spread_windows,
                                    .add_coarse_views = add_coarse_views,
                                    .write_block = write_block,
                                    .fill_brick = fill_brick,
                                    .trace_sweep = trace_sweep,
                                    .sample_views = sample_views,
                                    .weight_flat_row = weight_flat_row};

#endif
