/* Propagation turns the transmission T into (1 - L^2 laplacian) T. Paganin's filter of the length l
 * then leaves, in the air beside the object, 1 - L^2 / l^2 times the filter's blur of the object:
 * a bright halo if l is too short, and a dark one if it is too long. So L is where the halo changes
 * its sign. It is measured just outside the outermost fringe, in the middle rows of a few views.
 */
#include "recon/io/corrections/fringes.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/checks/digest.h"
#include "recon/io/corrections/phase_filter.h"
#include "recon/io/corrections/phase_stack.h"

enum { VIEWS = 4, MOST_ROWS = 256, MOST_PROBES = 2 * VIEWS * MOST_ROWS, BISECTIONS = 10 };

/* Pixels: of air that a row must start with, between a probe and the outline, and that give a probe
 * the air's level. Those are few, so that an uneven beam makes no halo. */
enum { LEAST_AIR = 6, CLEARANCE = 3, AIR_PIXELS = 6 };

enum { BOX = 5, MANY_ROWS = 32 };

/* The outline starts where the transmission leaves the air's by this share of the view's range, and
 * by this many deviations of the noise. */
#define OUTLINE_SHARE 0.002
#define OUTLINE_DEVIATIONS 4.5
/* Air transmits within this much of 1. */
#define AIR_TOLERANCE 0.1
/* A halo counts if it is this large, and this many standard errors. */
#define LEAST_HALO 1e-5
#define HALO_ERRORS 4.0
#define MEDIAN_STEP 0.954 /* between neighbours in white noise, in deviations */

typedef struct probe {
  int64_t at; /* among the pixels of all views */
  double air;
} probe;

typedef struct sample {
  const cone_allocator *allocator;
  int64_t columns, rows, count;
  double row_pitch;
  float *views, *filtered;
  float steps[2 * MOST_ROWS];
  probe probes[MOST_PROBES];
} sample;

static double noise_at_ends(sample *s, const float *view) {
  for (int64_t row = 0; row < s->rows; ++row) {
    const float *first = view + row * s->columns, *last = first + s->columns - 1;
    s->steps[2 * row] = fabsf(first[1] - first[0]);
    s->steps[2 * row + 1] = fabsf(last[-1] - last[0]);
  }
  if (s->rows >= MANY_ROWS) {
    return cone_quantile(s->steps, 2 * s->rows, 0.5) / MEDIAN_STEP;
  }
  /* A few rows have too few ends, so all of the first row serves. */
  const int64_t count = cone_min(s->columns - 1, 2 * (int64_t)MOST_ROWS);
  for (int64_t k = 0; k < count; ++k) {
    s->steps[k] = fabsf(view[k + 1] - view[k]);
  }
  return cone_quantile(s->steps, count, 0.25) / MEDIAN_STEP * 2;
}

static double range_of(const float *pixels, int64_t count) {
  float least = pixels[0], most = pixels[0];
  for (int64_t k = 1; k < count; ++k) {
    least = fminf(least, pixels[k]);
    most = fmaxf(most, pixels[k]);
  }
  return most - least;
}

static double mean_of(const float *pixels, int64_t step, int64_t from, int64_t to) {
  double sum = 0;
  for (int64_t k = from; k < to; ++k) {
    sum += pixels[k * step];
  }
  return sum / (double)(to - from);
}

/* The outline is sought in means of BOX x BOX pixels, so that noise hides less of a faint fringe.
 */
static void smooth(const sample *s, const float *view, float *boxes) {
  for (int64_t at = 0; at < s->rows * s->columns; ++at) {
    const int64_t row = at / s->columns, column = at % s->columns;
    const int64_t rows = cone_min(BOX, s->rows);
    const int64_t top = cone_min(cone_max(row - BOX / 2, 0), s->rows - rows);
    const int64_t left = cone_min(cone_max(column - BOX / 2, 0), s->columns - BOX);
    double sum = 0;
    for (int64_t k = top; k < top + rows; ++k) {
      sum += mean_of(view + k * s->columns, 1, left, left + BOX);
    }
    boxes[at] = (float)(sum / (double)rows);
  }
}

/* Walks in from the end of a row at `start`, and puts a probe before the outline. */
static void place_probe(sample *s, int64_t start, int64_t step, double limit) {
  const float *pixels = s->views + start, *boxes = s->filtered + start % (s->columns * s->rows);
  const double air = mean_of(boxes, step, 0, LEAST_AIR);
  int64_t k = 0;
  while (k < s->columns && fabs(boxes[k * step] - air) < limit) {
    ++k;
  }
  if (k >= LEAST_AIR && k < s->columns && fabs(air - 1) < AIR_TOLERANCE) {
    k -= CLEARANCE;
    s->probes[s->count++] =
        (probe){start + k * step, mean_of(pixels, step, cone_max(k + 1 - AIR_PIXELS, 0), k + 1)};
  }
}

/* Sets *halo to the mean by which the filtered probes are darker than their air, and *least to
 * the least that counts. */
static cone_status measure_halo(const sample *s, double length, double *halo, double *least,
                                cone_error *error) {
  const cone_paganin filter = {{s->columns, s->rows}, {length, length / s->row_pitch}};
  const int64_t pixels = s->columns * s->rows;
  const hal_range rows = {0, (int32_t)s->rows};
  double sum = 0, squares = 0;
  for (int64_t view = 0, k = 0; view < VIEWS; ++view) {
    memcpy(s->filtered, s->views + view * pixels, (size_t)pixels * sizeof(float));
    CONE_TRY(cone_filter_phase(&filter, s->filtered, rows, rows, s->allocator, error));
    for (; k < s->count && s->probes[k].at < (view + 1) * pixels; ++k) {
      const double darker = s->probes[k].air - s->filtered[s->probes[k].at - view * pixels];
      sum += darker;
      squares += darker * darker;
    }
  }
  *halo = sum / (double)s->count;
  *least = HALO_ERRORS * sqrt(fmax(squares - sum * *halo, 0)) / (double)s->count + LEAST_HALO;
  return CONE_OK;
}

static cone_status find_length(const sample *s, double *length, cone_error *error) {
  double low = 0, high = 0.5, halo = 0, least = 0;
  for (int is_past = 0; !is_past;) {
    high *= 2;
    if (high > (double)s->columns / 4) {
      *length = 0;
      return low == 0 ? CONE_OK
                      : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                       "no filter makes the fringes at the object's outline go");
    }
    CONE_TRY(measure_halo(s, high, &halo, &least, error));
    low = halo < -least ? high : low;
    is_past = halo > least;
  }
  for (int k = 0; low > 0 && k < BISECTIONS; ++k) {
    const double middle = sqrt(low * high);
    CONE_TRY(measure_halo(s, middle, &halo, &least, error));
    *(halo < 0 ? &low : &high) = middle;
  }
  *length = sqrt(low * high);
  return CONE_OK;
}

static cone_status measure(const cone_io_stack *stack, const cone_corrector *corrector, sample *s,
                           double *length, cone_error *error) {
  const hal_range rows = {(int32_t)((corrector->hal.rows - s->rows) / 2), (int32_t)s->rows};
  for (int64_t view = 0; view < VIEWS && s->columns > 2 * (int64_t)LEAST_AIR; ++view) {
    const int64_t first = view * s->columns * s->rows;
    CONE_TRY(cone_read_transmission(stack, corrector, view * stack->view_count / (VIEWS + 1), rows,
                                    s->views + first, error));
    const float *pixels = s->views + first;
    smooth(s, pixels, s->filtered);
    const double noise = noise_at_ends(s, pixels) / sqrt(BOX * (double)cone_min(BOX, s->rows));
    const double limit =
        fmax(OUTLINE_DEVIATIONS * noise, OUTLINE_SHARE * range_of(pixels, s->columns * s->rows));
    for (int64_t row = 0; row < s->rows; ++row) {
      place_probe(s, first + row * s->columns, 1, limit);
      place_probe(s, first + (row + 1) * s->columns - 1, -1, limit);
    }
  }
  return s->count > 0 ? find_length(s, length, error)
                      : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                       "the views show no outline of an object with air beside it");
}

cone_status cone_measure_fringes(const cone_io_stack *stack, const cone_corrector *corrector,
                                 double row_pitch, double *length, cone_error *error) {
  const int64_t columns = corrector->hal.columns, rows = cone_min(corrector->hal.rows, MOST_ROWS);
  const size_t bytes = sizeof(sample) + (VIEWS + 1) * (size_t)(columns * rows) * sizeof(float);
  sample *s = cone_hal_allocate_zeros(&stack->allocator, bytes, error);
  if (!s) {
    return CONE_OUT_OF_MEMORY;
  }
  s->allocator = &stack->allocator;
  s->columns = columns;
  s->rows = rows;
  s->row_pitch = row_pitch;
  s->filtered = (float *)(s + 1);
  s->views = s->filtered + columns * rows;
  const cone_status status = measure(stack, corrector, s, length, error);
  cone_hal_release(&stack->allocator, s);
  return status;
}
