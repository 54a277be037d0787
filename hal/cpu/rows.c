#include "hal/cpu/rows.h"

#include "hal/cpu/simd/variants.h"

hal_counts cone_hal_cpu_correct_rows(const hal_frame *frame, hal_range rows,
                                     float *line_integrals) {
  const cpu_kernels *kernels = cone_hal_cpu_best_variant()->kernels();
  const int32_t columns = frame->corrections->columns;
  hal_counts counts = {0, 0};
  for (int32_t j = rows.first; j < rows.first + rows.count; ++j, line_integrals += columns) {
    if (!(frame->corrections->outlier_threshold > 0)) {
      kernels->correct_row(frame, j, line_integrals, &counts);
      continue;
    }
    for (int32_t i = 0; i < columns; ++i) {
      int events = 0;
      line_integrals[i] = cone_hal_correct(frame, i, j, &events);
      counts.replaced += (events & HAL_PIXEL_REPLACED) != 0;
      counts.clamped += (events & HAL_PIXEL_CLAMPED) != 0;
    }
  }
  return counts;
}
