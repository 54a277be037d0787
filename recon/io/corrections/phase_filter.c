/* The kernel is real, so the two halves of the band are filtered at once, as the parts of one
 * complex image. Transforms run on four rows or four columns at a time, one in each lane of a
 * vector. */
#include "recon/io/corrections/phase_filter.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"

enum { LANES = 4 };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));

typedef struct point {
  lanes re, im;
} point;

typedef struct transform {
  int64_t length;
  point *roots; /* exp(-2 pi i k / length) in every lane */
} transform;

typedef struct plane {
  transform across, down;
  point *grid; /* [column / LANES][row], with the columns in the lanes */
  point *line, *spare;
} plane;

/* The least multiple of LANES, from `least` up, with no prime factor above 3. */
static int64_t length_from(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t threes = LANES; threes < 3 * cone_max(least, LANES); threes *= 3) {
    int64_t length = threes;
    while (length < least) {
      length *= 2;
    }
    best = cone_min(best, length);
  }
  return best;
}

static inline point times(point a, point b) {
  return (point){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* Stockham's passes, from `step` interleaved transforms of 2 or 3 times `part` points each. */
static void halve(const point *from, point *to, const point *roots, int64_t part, int64_t step) {
  for (int64_t p = 0; p < part; ++p, from += step, to += 2 * step) {
    const point root = roots[p * step];
    for (int64_t q = 0; q < step; ++q) {
      const point a = from[q], b = from[q + part * step];
      to[q] = (point){a.re + b.re, a.im + b.im};
      to[q + step] = times((point){a.re - b.re, a.im - b.im}, root);
    }
  }
}

static void third(const point *from, point *to, const point *roots, int64_t part, int64_t step) {
  const float sine = 0.8660254F;
  for (int64_t p = 0; p < part; ++p, from += step, to += 3 * step) {
    for (int64_t q = 0; q < step; ++q) {
      const point a = from[q], b = from[q + part * step], c = from[q + 2 * part * step];
      const point sum = {b.re + c.re, b.im + c.im};
      const point mid = {a.re - 0.5F * sum.re, a.im - 0.5F * sum.im};
      const point arm = {sine * (b.im - c.im), sine * (c.re - b.re)};
      to[q] = (point){a.re + sum.re, a.im + sum.im};
      to[q + step] = times((point){mid.re + arm.re, mid.im + arm.im}, roots[p * step]);
      to[q + 2 * step] = times((point){mid.re - arm.re, mid.im - arm.im}, roots[2 * p * step]);
    }
  }
}

/* The DFT of `line`. Returns whichever of the two arrays holds it. */
static point *run(const transform *t, point *line, point *spare) {
  for (int64_t rest = t->length, step = 1; rest > 1;) {
    const int radix = rest % 3 ? 2 : 3;
    rest /= radix;
    (radix == 2 ? halve : third)(line, spare, t->roots, rest, step);
    step *= radix;
    point *const done = spare;
    spare = line;
    line = done;
  }
  return line;
}

static void fill_roots(const transform *t) {
  for (int64_t k = 0; k < t->length; ++k) {
    const double angle = -2 * CONE_PI * (double)k / (double)t->length;
    t->roots[k] = (point){(lanes){0} + (float)cos(angle), (lanes){0} + (float)sin(angle)};
  }
}

/* Exchanges the lanes and the places of LANES points. */
static inline void transpose(const point *from, point *to) {
  for (int a = 0; a < LANES; ++a) {
    to[a] = (point){{from[0].re[a], from[1].re[a], from[2].re[a], from[3].re[a]},
                    {from[0].im[a], from[1].im[a], from[2].im[a], from[3].im[a]}};
  }
}

typedef struct band {
  float *pixels; /* of the rows that are held */
  int64_t columns, held;
  int64_t first, count, half; /* the rows to filter, from the first that is held */
  int64_t reach[2];
} band;

static float *row_at(const band *b, int64_t row) {
  return b->pixels + cone_min(cone_max(row, 0), b->held - 1) * b->columns;
}

static void load_rows(const plane *p, const band *b, int64_t y) {
  for (int lane = 0; lane < LANES; ++lane) {
    const int64_t row = b->first - b->reach[1] + y + lane;
    const float *upper = row_at(b, row), *lower = row_at(b, row + b->half);
    for (int64_t x = 0; x < p->across.length; ++x) {
      const int64_t column = cone_min(cone_max(x - b->reach[0], 0), b->columns - 1);
      p->line[x].re[lane] = upper[column];
      p->line[x].im[lane] = lower[column];
    }
  }
  const point *bins = run(&p->across, p->line, p->spare);
  for (int64_t x = 0; x < p->across.length; x += LANES) {
    transpose(bins + x, p->grid + x / LANES * p->down.length + y);
  }
}

static float damping(double length, int64_t bin, int64_t bins) {
  const double phase = 2 * CONE_PI * length * (double)cone_min(bin, bins - bin) / (double)bins;
  return (float)(phase * phase);
}

/* The inverse DFT is the DFT with the real and the imaginary parts exchanged before and after. They
 * are exchanged here, and stay so until the rows are stored. */
static void filter_columns(const plane *p, const cone_paganin *filter, int64_t x) {
  const int64_t width = p->across.length, height = p->down.length;
  point *column = p->grid + x / LANES * height;
  const point *bins = run(&p->down, column, p->spare);
  lanes divisor = {0};
  for (int lane = 0; lane < LANES; ++lane) {
    divisor[lane] = 1 + damping(filter->lengths[0], x + lane, width);
  }
  const float norm = 1 / (float)(width * height);
  for (int64_t y = 0; y < height; ++y) {
    const lanes gain = norm / (divisor + damping(filter->lengths[1], y, height));
    p->line[y] = (point){bins[y].im * gain, bins[y].re * gain};
  }
  memcpy(column, run(&p->down, p->line, p->spare), (size_t)height * sizeof *column);
}

static void store_rows(const plane *p, const band *b, int64_t y) {
  for (int64_t x = 0; x < p->across.length; x += LANES) {
    transpose(p->grid + x / LANES * p->down.length + b->reach[1] + y, p->line + x);
  }
  const point *pixels = run(&p->across, p->line, p->spare) + b->reach[0];
  for (int lane = 0; lane < LANES && y + lane < b->half; ++lane) {
    float *upper = row_at(b, b->first + y + lane);
    float *lower = y + lane + b->half < b->count ? upper + b->half * b->columns : NULL;
    for (int64_t x = 0; x < b->columns; ++x) {
      upper[x] = pixels[x].im[lane];
    }
    for (int64_t x = 0; lower && x < b->columns; ++x) {
      lower[x] = pixels[x].re[lane];
    }
  }
}

/* Sets the lengths for so many rows, and returns the number of points that the plane takes. */
static int64_t plan(const cone_paganin *filter, int64_t rows, plane *p) {
  const int64_t half = cone_round_up(cone_divide_up(rows, 2), LANES);
  const int64_t width = length_from(filter->size[0] + 2 * cone_paganin_reach(filter, 0));
  const int64_t height = length_from(half + 2 * cone_paganin_reach(filter, 1));
  *p = (plane){.across.length = width, .down.length = height};
  return width / LANES * height + width + height + 2 * cone_max(width, height);
}

int64_t cone_phase_filter_bytes(const cone_paganin *filter) {
  plane p;
  return plan(filter, filter->size[1], &p) * (int64_t)sizeof(point);
}

cone_status cone_filter_phase(const cone_paganin *filter, float *transmission, hal_range held,
                              hal_range rows, const cone_allocator *allocator, cone_error *error) {
  const band b = {.pixels = transmission,
                  .columns = filter->size[0],
                  .held = held.count,
                  .first = rows.first - held.first,
                  .count = rows.count,
                  .half = cone_divide_up(rows.count, 2),
                  .reach = {cone_paganin_reach(filter, 0), cone_paganin_reach(filter, 1)}};
  plane p;
  const int64_t points = plan(filter, rows.count, &p);
  if (!(p.grid = cone_hal_allocate(allocator, (size_t)points * sizeof(point), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  p.across.roots = p.grid + p.across.length / LANES * p.down.length;
  p.down.roots = p.across.roots + p.across.length;
  p.line = p.down.roots + p.down.length;
  p.spare = p.line + cone_max(p.across.length, p.down.length);
  fill_roots(&p.across);
  fill_roots(&p.down);
  for (int64_t y = 0; y < p.down.length; y += LANES) {
    load_rows(&p, &b, y);
  }
  for (int64_t x = 0; x < p.across.length; x += LANES) {
    filter_columns(&p, filter, x);
  }
  for (int64_t y = 0; y < b.half; y += LANES) {
    store_rows(&p, &b, y);
  }
  cone_hal_release(allocator, p.grid);
  return CONE_OK;
}
