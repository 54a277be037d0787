/* Stripes that the running median misses, because they are too wide or lie on a slope. A wider
 * median would take the object too, so these are known by what no object does.
 *
 * A sharp stripe steps up and then down again by about as much, on one side of the axis only.
 *
 * A lopsided stripe may have any shape. The mean view of a full turn is symmetric about the axis,
 * so a hump in the difference of its two sides is a stripe, and lies on the side that shows the
 * hump.
 */
#include "recon/calibration/rings/stripes.h"

#define LEAST_HEIGHT 1e-3 /* of a stripe, in line integrals */
#define STEP_DEVIATIONS 5.0
#define ALIKE_SHARE 0.7    /* of one step of a stripe in the other */
#define MIRRORED_SHARE 0.4 /* of a step, that makes one across the axis its image */
#define HUMP_DEVIATIONS 2.5
#define AXIS_DOUBT 0.5 /* pixels, by which the two sides may be out of step */
/* A side has the hump if it shows this much of it, to within a factor of its inverse. */
#define SHOWN_SHARE 0.65

enum { SLOPE_REACH = 4, NOISE_BLOCK = 16, TREND_REACH = 8, WIDTH_SHARE = 8 };

static int64_t widest(const cone_stripes *s) {
  return cone_max(s->pass->columns / WIDTH_SHARE, 6 * s->reach);
}

/* One or two neighbouring steps in one direction. Step k lies between columns k and k + 1. */
typedef struct edge {
  int64_t first, last;
  double height;
} edge;

static int is_mirrored(const cone_stripes *s, int64_t row, const double *steps, edge e) {
  const int64_t twice = llround(2 * cone_axis_column(s, row)) - 1;
  return cone_row_largest(steps, s->pass->columns - 1, twice - e.last - 1, twice - e.first + 1,
                          -copysign(1, e.height)) > MIRRORED_SHARE * fabs(e.height);
}

static int are_a_pair(const cone_stripes *s, edge left, edge right) {
  const double ratio = -left.height / right.height;
  return ratio > ALIKE_SHARE && ratio < 1 / ALIKE_SHARE && right.first - left.last <= widest(s);
}

/* The stripe goes evenly from the height of one edge to that of the other. */
static void add_pair(const double *steps, edge left, edge right, double *stripes) {
  double height = 0;
  for (int64_t k = left.first; k < right.last; ++k) {
    height += k <= left.last || k >= right.first
                  ? steps[k]
                  : -(left.height + right.height) / (double)(right.first - left.last - 1);
    stripes[k + 1] += height;
  }
}

void cone_find_sharp_stripes(const cone_stripes *s, int64_t row, double *work, double *stripes) {
  const int64_t count = s->pass->columns - 1;
  const double *mean = s->sums + row * s->pass->columns;
  double *slopes = work, *steps = work + count, least = 0;
  for (int64_t k = 0; k < count; ++k) {
    slopes[k] = mean[k + 1] - mean[k];
  }
  for (int64_t k = 0; k < count; ++k) {
    steps[k] = slopes[k] - cone_running_median(slopes, count, k, SLOPE_REACH);
  }
  edge left = {0, 0, 0};
  for (int64_t k = 0, block = -1; k < count; ++k) {
    if (k / NOISE_BLOCK != block) {
      block = k / NOISE_BLOCK;
      least = LEAST_HEIGHT + STEP_DEVIATIONS * cone_row_noise(steps, count, k + NOISE_BLOCK / 2);
    }
    if (fabs(steps[k]) <= least) {
      continue;
    }
    const int goes_on = k + 1 < count && steps[k + 1] * copysign(1, steps[k]) > least;
    const edge right = {k, k + goes_on, steps[k] + (goes_on ? steps[k + 1] : 0)};
    k = right.last;
    const int is_pair = are_a_pair(s, left, right);
    if (is_pair && !is_mirrored(s, row, steps, left) && !is_mirrored(s, row, steps, right)) {
      add_pair(steps, left, right, stripes);
    }
    left = is_pair ? (edge){0, 0, 0} : right;
  }
}

/* Bilinear, at a point on the detector. */
static double mean_at(const cone_stripes *s, const double point[2]) {
  const int64_t columns = s->pass->columns, i = (int64_t)point[0], j = (int64_t)point[1];
  const double *upper = s->sums + j * columns, *lower = upper + (j + 1 < s->pass->rows) * columns;
  const int64_t next = cone_min(i + 1, columns - 1);
  const double right = point[0] - (double)i, down = point[1] - (double)j;
  return (1 - down) * (upper[i] + right * (upper[next] - upper[i])) +
         down * (lower[i] + right * (lower[next] - lower[i]));
}

/* The columns of a row whose images across the axis are on the detector. */
typedef struct overlap {
  int64_t count;
  const double *mean;
  double *differences; /* from those images */
  double *humps;       /* the same, without narrow stripes and without their trend */
} overlap;

static double trend_at(const double *values, int64_t count, int64_t column, int64_t stride) {
  double samples[2 * TREND_REACH + 1];
  int64_t taken = 0;
  for (int64_t k = column - TREND_REACH * stride; k <= column + TREND_REACH * stride; k += stride) {
    if (k >= 0 && k < count) {
      samples[taken++] = values[k];
    }
  }
  return cone_row_median(samples, taken);
}

/* Leaves in the differences only their noise. */
static void find_humps(const cone_stripes *s, const overlap *o) {
  const int64_t stride = cone_divide_up(2 * widest(s), TREND_REACH);
  double before = 0, after = trend_at(o->differences, o->count, 0, stride);
  for (int64_t k = 0; k < o->count; ++k) {
    if (k % stride == 0) {
      before = after;
      after = trend_at(o->differences, o->count, k + stride, stride);
    }
    const double trend = before + (after - before) * (double)(k % stride) / (double)stride;
    o->humps[k] = cone_running_median(o->differences, o->count, k, s->reach) - trend;
  }
  for (int64_t k = 0; k + 1 < o->count; ++k) {
    o->differences[k] = (o->differences[k + 1] - o->differences[k]) / sqrt(2);
  }
}

/* The multiple of the hump from `first` to `last` whose bends best match those of the row. */
static double share_shown(const overlap *o, int64_t first, int64_t last) {
  const int64_t gap = cone_max((last - first) / 4, 1);
  double match = 0, norm = 0;
  for (int64_t k = cone_max(first - gap, gap); k <= cone_min(last + gap, o->count - 1 - gap); ++k) {
    double bend = 0;
    for (int64_t side = -1; side <= 1; ++side) {
      const int64_t at = k + side * gap;
      bend += at >= first && at <= last ? (side ? 1 : -2) * o->humps[at] : 0;
    }
    match += bend * (o->mean[k - gap] - 2 * o->mean[k] + o->mean[k + gap]);
    norm += bend * bend;
  }
  return norm > 0 ? match / norm : 0;
}

/* What runs to an end of the overlap is an edge, and no hump. */
static int is_stripe(const cone_stripes *s, const overlap *o, int64_t first, int64_t last) {
  const int64_t middle = (first + last) / 2;
  if (last - first < s->reach || first == 0 || last == o->count - 1) {
    return 0;
  }
  const double sign = copysign(1, o->humps[middle]);
  const double height = cone_row_largest(o->humps, o->count, first, last, sign);
  const double slope = fabs(o->mean[last] - o->mean[first]) / (double)(last - first);
  if (height < LEAST_HEIGHT + AXIS_DOUBT * slope ||
      height < HUMP_DEVIATIONS * cone_row_noise(o->differences, o->count - 1, middle)) {
    return 0;
  }
  const double shown = share_shown(o, first, last);
  return shown > SHOWN_SHARE && shown < 1 / SHOWN_SHARE;
}

void cone_find_lopsided_stripes(const cone_stripes *s, int64_t row, double *work, double *stripes) {
  const int64_t columns = s->pass->columns;
  const double axis = cone_axis_column(s, row);
  overlap o = {0, s->sums + row * columns, work, work + columns};
  for (int64_t column = 0; column < columns; ++column) {
    double point[2];
    if (cone_across_axis(s, column, row, axis - (double)column, point)) {
      o.differences[o.count] = o.mean[o.count] - mean_at(s, point);
      ++o.count;
    } else if (o.count == 0) {
      ++o.mean;
      ++stripes;
    } else {
      break;
    }
  }
  if (o.count <= 4 * s->reach) {
    return;
  }
  find_humps(s, &o);
  /* A hump ends where it falls to a tenth of the least height, or to a twentieth of its own. */
  for (int64_t first = 0, last; first < o.count; first = last + 1) {
    const double sign = copysign(1, o.humps[first]);
    for (last = first; last + 1 < o.count && sign * o.humps[last + 1] > LEAST_HEIGHT / 10;) {
      ++last;
    }
    const double foot = cone_row_largest(o.humps, o.count, first, last, sign) / 20;
    int64_t from = first, to = last;
    while (from < to && sign * o.humps[from] < foot) {
      ++from;
    }
    while (from < to && sign * o.humps[to] < foot) {
      --to;
    }
    for (int64_t k = is_stripe(s, &o, from, to) ? from : to + 1; k <= to; ++k) {
      stripes[k] += o.humps[k];
    }
  }
}
