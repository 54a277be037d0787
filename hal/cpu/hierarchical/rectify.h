/* Rectifying a filtered view on the CPU. */
#ifndef HAL_CPU_HIERARCHICAL_RECTIFY_H
#define HAL_CPU_HIERARCHICAL_RECTIFY_H

#include "hal/cpu/hierarchical/work.h"

/* Fills all of `to`, with its zeros. `filtered` holds `rows` of a view that is `columns` wide. */
void cone_hal_cpu_rectify(const hal_hierarchy_filters *filters, const hal_upright_view *view,
                          const float *filtered, int32_t columns, hal_range rows, int32_t width,
                          const cpu_rectified *to);

#endif
