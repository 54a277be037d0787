#include "recon/reference/pixel.h"

#include <stddef.h>

static int usable(double value) {
  return fabs(value) <= HAL_LARGEST_PIXEL;
}

static double flat_at(const hal_corrections *c, double position, int64_t pixel) {
  const int64_t pixels = (int64_t)c->columns * c->rows;
  const int64_t before = (int64_t)position;
  const double part = position - (double)before;
  const double flat = c->flats[before % c->flat_count * pixels + pixel];
  return part > 0
             ? (1 - part) * flat + part * c->flats[(before + 1) % c->flat_count * pixels + pixel]
             : flat;
}

static double line_integral(const hal_frame *frame, int32_t i, int32_t j, hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  const double reading = cone_hal_reading(frame, i, j);
  if (!c->logarithm || !usable(reading)) {
    return reading;
  }
  const int64_t pixel = (int64_t)j * c->columns + i;
  const double dark = c->dark ? c->dark[pixel] : c->dark_level;
  const double level = frame->view->open_beam;
  const double open =
      c->flats ? (flat_at(c, frame->view->flat_position, pixel) - dark) * level : level - dark;
  if (!(open > 0)) {
    return NAN;
  }
  if (counts && reading <= dark) {
    ++counts->clamped;
  }
  return log(open) - log(fmax(reading - dark, open >= HAL_LEAST_COUNTS ? 1 : open / 65536));
}

static double repaired(const hal_frame *frame, int32_t i, int32_t j, hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  const hal_repair *repair = c->repairs ? &c->repairs[(int64_t)j * c->columns + i] : NULL;
  if (!repair || !repair->defective) {
    return line_integral(frame, i, j, counts);
  }
  /* Each good neighbour counts by the inverse of its distance. */
  const int32_t steps[2] = {-repair->before, repair->after};
  double sum = 0;
  double weights = 0;
  for (int side = 0; side < 2; ++side) {
    if (steps[side]) {
      const double weight = 1 / fabs((double)steps[side]);
      sum += weight * (repair->vertical ? line_integral(frame, i, j + steps[side], NULL)
                                        : line_integral(frame, i + steps[side], j, NULL));
      weights += weight;
    }
  }
  return weights > 0 ? sum / weights : NAN;
}

static double made_finite(const hal_frame *frame, int32_t i, int32_t j, hal_counts *counts) {
  const double value = repaired(frame, i, j, counts);
  if (usable(value)) {
    return value;
  }
  if (counts) {
    ++counts->replaced;
  }
  const double left = i > 0 ? repaired(frame, i - 1, j, NULL) : NAN;
  const double right = i + 1 < frame->corrections->columns ? repaired(frame, i + 1, j, NULL) : NAN;
  if (usable(left)) {
    return usable(right) ? (left + right) / 2 : left;
  }
  return usable(right) ? right : 0;
}

static double median_about(const hal_frame *frame, int32_t i, int32_t j) {
  const hal_corrections *c = frame->corrections;
  double sorted[9];
  for (int count = 0; count < 9; ++count) {
    const double value = made_finite(frame, cone_hal_clamp(i + count % 3 - 1, c->columns),
                                     cone_hal_clamp(j + count / 3 - 1, c->rows), NULL);
    int place = count;
    for (; place > 0 && sorted[place - 1] > value; --place) {
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = value;
  }
  return sorted[4];
}

double cone_reference_pixel(const hal_frame *frame, int32_t i, int32_t j, hal_counts *counts) {
  const hal_corrections *c = frame->corrections;
  double value = made_finite(frame, i, j, counts);
  if (c->outlier_threshold > 0) {
    const double median = median_about(frame, i, j);
    value = fabs(value - median) > c->outlier_threshold ? median : value;
  }
  if (c->rings) {
    value -= c->rings[(int64_t)j * c->columns + i];
  }
  double sum = c->polynomial_terms ? 0 : value;
  for (int32_t k = 0; k < c->polynomial_terms; ++k) {
    sum += c->polynomial[k] * pow(value, k);
  }
  counts->replaced += !usable(sum);
  return usable(sum) ? sum : 0;
}
