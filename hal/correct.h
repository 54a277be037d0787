/* The arithmetic on single pixels and voxels that every back end shares, in float32.
 * conebeam/corrections.h says what each step does. */
#ifndef HAL_CORRECT_H
#define HAL_CORRECT_H

#include <math.h>
#include <stdint.h>

#include "hal/work.h"

/* A line integral beyond this counts as not finite, which keeps every later sum finite. */
#define HAL_LARGEST_PIXEL 1e20F
/* An open beam below this level is not in counts. */
#define HAL_LEAST_COUNTS 128.0F
/* Readings under such an open beam are raised to at least the open beam over this. */
#define HAL_DYNAMIC_RANGE 65536.0F

/* What happened to a pixel. */
enum { HAL_PIXEL_REPLACED = 1, HAL_PIXEL_CLAMPED = 2 };

/* One view of a batch, with all that its corrections need. */
typedef struct hal_frame {
  const hal_corrections *corrections;
  const hal_raw *raw;
  const hal_view *view;
  int32_t index; /* in the batch */
} hal_frame;

HAL_INLINE int cone_hal_usable(float value) {
  return fabsf(value) <= HAL_LARGEST_PIXEL;
}

HAL_INLINE float cone_hal_reading(const hal_frame *frame, int32_t i, int32_t j) {
  const hal_raw *raw = frame->raw;
  const int64_t at =
      i * raw->stride[0] + (j - raw->rows.first) * raw->stride[1] + frame->index * raw->stride[2];
  return raw->type == CONE_UINT16 ? (float)((const uint16_t *)raw->data)[at]
                                  : ((const float *)raw->data)[at];
}

/* A view's flat is before + part * (after - before). */
typedef struct hal_flat_pair {
  const float *before, *after;
  float part;
} hal_flat_pair;

/* The two flats that a view lies between. After the last flat comes the first. */
HAL_INLINE hal_flat_pair cone_hal_flat_pair(const hal_frame *frame) {
  const hal_corrections *c = frame->corrections;
  const int64_t pixels = (int64_t)c->columns * c->rows;
  const int32_t whole = (int32_t)frame->view->flat_position;
  const int32_t before = whole < c->flat_count ? whole : 0;
  const int32_t after = before + 1 < c->flat_count ? before + 1 : 0;
  const hal_flat_pair pair = {c->flats + before * pixels, c->flats + after * pixels,
                              frame->view->flat_position - (float)whole};
  return pair;
}

/* The open beam less the dark level. */
HAL_INLINE float cone_hal_open_beam(const hal_frame *frame, int64_t pixel, float dark) {
  if (!frame->corrections->flats) {
    return frame->view->open_beam - dark;
  }
  const hal_flat_pair flats = cone_hal_flat_pair(frame);
  float flat = flats.before[pixel];
  if (flats.part > 0) {
    flat += flats.part * (flats.after[pixel] - flat);
  }
  return (flat - dark) * frame->view->open_beam;
}

HAL_INLINE float cone_hal_logarithm(const hal_frame *frame, int32_t i, int32_t j, float reading,
                                    int *events) {
  const hal_corrections *c = frame->corrections;
  if (!c->logarithm || !cone_hal_usable(reading)) {
    return reading;
  }
  const int64_t pixel = (int64_t)j * c->columns + i;
  const float dark = c->dark ? c->dark[pixel] : c->dark_level;
  const float open = cone_hal_open_beam(frame, pixel, dark);
  if (!(open > 0)) {
    return NAN;
  }
  if (reading <= dark) {
    *events |= HAL_PIXEL_CLAMPED;
  }
  const float least = open >= HAL_LEAST_COUNTS ? 1.0F : open / HAL_DYNAMIC_RANGE;
  return logf(open / (reading - dark > least ? reading - dark : least));
}

HAL_INLINE float cone_hal_line_integral(const hal_frame *frame, int32_t i, int32_t j, int *events) {
  return cone_hal_logarithm(frame, i, j, cone_hal_reading(frame, i, j), events);
}

HAL_INLINE float cone_hal_repaired(const hal_frame *frame, int32_t i, int32_t j, int *events) {
  const hal_corrections *c = frame->corrections;
  if (!c->repairs || !c->repairs[(int64_t)j * c->columns + i].defective) {
    return cone_hal_line_integral(frame, i, j, events);
  }
  const hal_repair repair = c->repairs[(int64_t)j * c->columns + i];
  if (!repair.before && !repair.after) {
    return NAN;
  }
  const int32_t down = repair.vertical;
  const int32_t right = 1 - down;
  const int32_t from = repair.before ? -repair.before : repair.after;
  const int32_t to = repair.after ? repair.after : from;
  int ignored = 0;
  const float first = cone_hal_line_integral(frame, i + from * right, j + from * down, &ignored);
  const float last = cone_hal_line_integral(frame, i + to * right, j + to * down, &ignored);
  return first + (last - first) * (float)repair.before / (float)(repair.before + repair.after);
}

HAL_INLINE float cone_hal_finite(const hal_frame *frame, int32_t i, int32_t j, int *events) {
  const float value = cone_hal_repaired(frame, i, j, events);
  if (cone_hal_usable(value)) {
    return value;
  }
  *events |= HAL_PIXEL_REPLACED;
  float sum = 0;
  int count = 0;
  for (int32_t side = i - 1; side <= i + 1; side += 2) {
    int ignored = 0;
    const int inside = side >= 0 && side < frame->corrections->columns;
    const float neighbour = inside ? cone_hal_repaired(frame, side, j, &ignored) : NAN;
    if (cone_hal_usable(neighbour)) {
      sum += neighbour;
      ++count;
    }
  }
  return count ? sum / (float)count : 0;
}

HAL_INLINE float cone_hal_median3(float a, float b, float c) {
  return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

HAL_INLINE int32_t cone_hal_clamp(int32_t index, int32_t count) {
  return index < 0 ? 0 : index < count ? index : count - 1;
}

/* The median of nine is the median of: the greatest of the rows' least values, the median of their
 * medians, and the least of their greatest. Borders are replicated. */
HAL_INLINE float cone_hal_median_about(const hal_frame *frame, int32_t i, int32_t j) {
  const hal_corrections *c = frame->corrections;
  float low = -INFINITY;
  float high = INFINITY;
  float middles[3] = {0, 0, 0};
  float row[3] = {0, 0, 0};
  for (int32_t k = 0; k < 9; ++k) {
    int ignored = 0;
    row[0] = row[1];
    row[1] = row[2];
    row[2] = cone_hal_finite(frame, cone_hal_clamp(i + k % 3 - 1, c->columns),
                             cone_hal_clamp(j + k / 3 - 1, c->rows), &ignored);
    if (k % 3 == 2) {
      low = fmaxf(low, fminf(fminf(row[0], row[1]), row[2]));
      high = fminf(high, fmaxf(fmaxf(row[0], row[1]), row[2]));
      middles[0] = middles[1];
      middles[1] = middles[2];
      middles[2] = cone_hal_median3(row[0], row[1], row[2]);
    }
  }
  return cone_hal_median3(low, cone_hal_median3(middles[0], middles[1], middles[2]), high);
}

/* The steps that follow outlier removal, which need no neighbour. */
HAL_INLINE float cone_hal_harden(const hal_corrections *c, int32_t i, int32_t j, float value,
                                 int *events) {
  if (c->rings) {
    value -= c->rings[(int64_t)j * c->columns + i];
  }
  if (!c->polynomial_terms) {
    return value;
  }
  float sum = 0;
  for (int32_t k = c->polynomial_terms - 1; k >= 0; --k) {
    sum = sum * value + c->polynomial[k];
  }
  if (!cone_hal_usable(sum)) {
    *events |= HAL_PIXEL_REPLACED;
    return 0;
  }
  return sum;
}

/* The corrected line integral of pixel (i, j). Sets bits in *events. */
HAL_INLINE float cone_hal_correct(const hal_frame *frame, int32_t i, int32_t j, int *events) {
  const hal_corrections *c = frame->corrections;
  float value = cone_hal_finite(frame, i, j, events);
  if (c->outlier_threshold > 0) {
    const float median = cone_hal_median_about(frame, i, j);
    value = fabsf(value - median) > c->outlier_threshold ? median : value;
  }
  return cone_hal_harden(c, i, j, value, events);
}

/* Where a levelled pixel comes from: `part` of the way from a raw pixel to the next. That is the
 * next row if the point is `inside` the detector, and else the next column. */
typedef struct hal_levelled {
  int32_t column, row, inside;
  float part;
} hal_levelled;

HAL_INLINE float cone_hal_level_offset(const hal_view *view, int32_t i) {
  return view->level_slope * ((float)i - view->level_column);
}

HAL_INLINE hal_levelled cone_hal_levelled(const hal_view *view, int32_t columns, int32_t rows,
                                          int32_t i, int32_t j) {
  const float offset = cone_hal_level_offset(view, i);
  float part = offset - floorf(offset);
  int32_t row = j + (int32_t)floorf(offset);
  const int32_t inside = row >= 0 && (row + 1 < rows || (row < rows && part == 0));
  if (!inside) {
    const int32_t edge = row < 0 ? 0 : rows - 1;
    const float moved = (float)i - view->axis_drift * ((float)(row - edge) + part);
    const float column = fminf(fmaxf(moved, 0), (float)(columns - 1));
    part = column - floorf(column);
    i = (int32_t)column;
    row = edge;
  }
  const hal_levelled from = {i, row, inside, part};
  return from;
}

/* cone_hal_correct for pixel (i, j) of the levelled view. The events are those of the lower of the
 * two pixels, so that each raw pixel is counted once. */
HAL_INLINE float cone_hal_level(const hal_frame *frame, int32_t i, int32_t j, int *events) {
  const hal_corrections *c = frame->corrections;
  const hal_levelled from = cone_hal_levelled(frame->view, c->columns, c->rows, i, j);
  float sum = 0;
  for (int32_t k = 0; k < (from.part > 0 ? 2 : 1); ++k) {
    int met = 0;
    sum += (k ? from.part : 1 - from.part) *
           cone_hal_correct(frame, from.inside ? from.column : from.column + k,
                            from.inside ? from.row + k : from.row, &met);
    *events |= from.inside && !k ? met : 0;
  }
  return sum;
}

/* Column i of a row takes the redundancy weight at first + step * i. */
typedef struct hal_column_map {
  float first, step;
} hal_column_map;

HAL_INLINE hal_column_map cone_hal_column_map(const hal_view *view, int32_t rows, int32_t j) {
  const float d = (float)j - 0.5F * (float)(rows - 1);
  const float step = 1 / (1 - view->convergence * d);
  const hal_column_map map = {-view->shear * d * step, step};
  return map;
}

/* `weights` is the view's row of the redundancy table. */
HAL_INLINE float cone_hal_redundancy(const float *weights, int32_t columns, hal_column_map map,
                                     int32_t i) {
  const float mapped = map.first + map.step * (float)i;
  const float last = (float)(columns - 1);
  const float column = mapped > 0 ? (mapped < last ? mapped : last) : 0;
  const int32_t left = (int32_t)column;
  const int32_t right = left + 1 < columns ? left + 1 : left;
  return weights[left] + (column - (float)left) * (weights[right] - weights[left]);
}

HAL_INLINE float cone_hal_view_weight(const hal_view *view, int32_t i, int32_t j) {
  const float a = view->across[0] + view->across[1] * (float)i + view->across[2] * (float)j;
  const float b = view->along[0] + view->along[1] * (float)i + view->along[2] * (float)j;
#ifdef __CUDA_ARCH__
  return (view->scale - view->slope * a) * rsqrtf(1 + a * a + b * b);
#else
  return (view->scale - view->slope * a) / sqrtf(1 + a * a + b * b);
#endif
}

/* The squared chord of an ellipse falls with the squared distance of the ray from its centre. So d
 * pixels beyond a row's last pixel x, the row is x * sqrt(max(1 - drop / x^2, 0) * shrink), where
 * `shrink` follows the cosine weight. A row never rises outwards. */
typedef struct hal_continuation {
  float drop, shrink;
} hal_continuation;

HAL_INLINE hal_continuation cone_hal_continuation(const hal_row_end *end, int32_t d) {
  const float shrink = 1 / (1 + (float)d * (end->growth[0] + (float)d * end->growth[1]));
  const float distance = end->distance[0] + end->distance[1] * (float)d;
  const float drop = distance * distance * shrink - end->distance[0] * end->distance[0];
  const hal_continuation made = {drop > 0 ? drop : 0, shrink < 1 ? shrink : 1};
  return made;
}

HAL_INLINE float cone_hal_continued(hal_continuation by, float x) {
  return x * x > by.drop ? x * sqrtf((1 - by.drop / (x * x)) * by.shrink) : 0;
}

HAL_INLINE int cone_hal_in_field(const hal_field *field, int32_t x, int32_t y, int32_t z) {
  const double *m = field->to_axis;
  const double p = m[0] * x + m[1] * y + m[2] * z + m[3];
  const double h = m[4] * x + m[5] * y + m[6] * z + m[7];
  const double q = m[8] * x + m[9] * y + m[10] * z + m[11];
  const double r = sqrt(p * p + q * q);
  return r <= field->radius && h >= field->bottom - r * field->bottom_slope &&
         h <= field->top - r * field->top_slope;
}

#endif
