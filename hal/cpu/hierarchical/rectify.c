/* Every pixel has its own phase, so vectors lie along the taps. The first pass runs along the
 * detector's rows and stores its results as columns, and the second runs along those. */
#include "hal/cpu/hierarchical/rectify.h"

#include <string.h>

#include "hal/base.h"

enum {
  TAPS = HAL_RECTIFY_TAPS,
  PART_WIDTH = 8, /* of the part of a view that goes through both passes at once */
  PART_HEIGHT = 256,
  /* More than the detector's rows that a part reaches at HAL_MOST_STRETCH and HAL_MOST_SHEAR */
  MOST_ROWS = 336
};

typedef float four __attribute__((vector_size(4 * sizeof(float))));

static inline four load(const float *from) {
  four value;
  memcpy(&value, from, sizeof value);
  return value;
}

static float interpolate_at_edge(const float *taps, const float *samples, int64_t first,
                                 int64_t count) {
  float sum = 0;
  for (int64_t n = cone_max(first, 0); n < cone_min(first + TAPS, count); ++n) {
    sum += taps[n - first] * samples[n];
  }
  return sum;
}

/* Samples outside [0, count) are zero. `steps` counts from sample 0. */
static inline float interpolate(const hal_hierarchy_filters *filters, const float *samples,
                                int64_t count, int64_t steps) {
  const float *taps = filters->rectify[steps & (HAL_PHASES - 1)];
  const int64_t first = cone_hal_cpu_first_tap(steps, TAPS);
  if (first < 0 || first + TAPS > count) {
    return interpolate_at_edge(taps, samples, first, count);
  }
  const float *at = samples + first;
  const four sum =
      load(taps) * load(at) + load(taps + 4) * load(at + 4) + load(taps + 8) * load(at + 8);
  const four pairs = sum + (four){sum[2], sum[3], sum[2], sum[3]};
  return pairs[0] + pairs[1];
}

static inline int64_t row_steps(const hal_column_line *line, int32_t v, double *inverse) {
  *inverse = 1 / (line->c[0] + line->c[1] * v);
  return cone_hal_cpu_steps((line->jc[0] + line->jc[1] * v) * *inverse);
}

/* The rows of `band` that these rectified rows of a part read. */
static hal_range reach(const hal_column_line lines[PART_WIDTH], hal_range rows, hal_range band) {
  int64_t first = INT64_MAX, end = INT64_MIN;
  for (int corner = 0; corner < 4; ++corner) {
    double inverse = 0;
    const int64_t steps = row_steps(&lines[corner % 2 ? PART_WIDTH - 1 : 0],
                                    rows.first + (corner / 2 ? rows.count - 1 : 0), &inverse);
    first = cone_min(first, cone_hal_cpu_first_tap(steps, TAPS));
    end = cone_max(end, cone_hal_cpu_first_tap(steps, TAPS) + TAPS);
  }
  first = cone_min(cone_max(first, band.first), band.first + band.count);
  end = cone_min(cone_min(end, band.first + band.count), first + MOST_ROWS);
  return (hal_range){(int32_t)first, (int32_t)cone_max(end - first, 0)};
}

void cone_hal_cpu_rectify(const hal_hierarchy_filters *filters, const hal_upright_view *view,
                          const float *filtered, int32_t columns, hal_range rows, int32_t width,
                          const cpu_rectified *to) {
  memset(to->pixels - (int64_t)CPU_ZERO_ROWS * CPU_STRIP, 0,
         (size_t)to->strip_pitch * (size_t)(to->width / CPU_STRIP) * sizeof(float));
  float between[PART_WIDTH][MOST_ROWS];
  for (int32_t done = 0; done < to->rows.count; done += PART_HEIGHT) {
    const hal_range made = {to->rows.first + done,
                            (int32_t)cone_min(to->rows.count - done, PART_HEIGHT)};
    for (int32_t u = 0; u < width; u += PART_WIDTH) {
      hal_column_line lines[PART_WIDTH];
      for (int32_t n = 0; n < PART_WIDTH; ++n) {
        lines[n] = cone_hal_column_line(view, u + n);
      }
      const hal_range read = reach(lines, made, rows);
      for (int32_t j = read.first; j < read.first + read.count; ++j) {
        const float *row = filtered + (int64_t)(j - rows.first) * columns;
        for (int32_t n = 0; n < PART_WIDTH; ++n) {
          between[n][j - read.first] = interpolate(
              filters, row, columns, cone_hal_cpu_steps(lines[n].i[0] + lines[n].i[1] * j));
        }
      }
      for (int32_t v = made.first; read.count && v < made.first + made.count; ++v) {
        float *row = to->pixels + (int64_t)(v - to->rows.first) * CPU_STRIP +
                     cone_hal_cpu_column_offset(to->strip_pitch, u);
        for (int32_t n = 0; n < PART_WIDTH; ++n) {
          double inverse = 0;
          const int64_t steps =
              row_steps(&lines[n], v, &inverse) - (int64_t)read.first * HAL_PHASES;
          row[n] = interpolate(filters, between[n], read.count, steps) * (float)(inverse * inverse);
        }
      }
    }
  }
}
