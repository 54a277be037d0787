#include "recon/io/scanners/repeated_view.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/readers/stack_pass.h"

/* Standard errors by which a step must stand out from the noise */
#define LEAST_SIGNIFICANCE 6.0
/* and by which it must exceed the step across the seam, which has more noise */
#define LEAST_GAP 4.0

/* A scan of up to this many views has coarse steps. The squared change across its seam must be
 * under this share of that beside it, which allows noise of as much power as a step has. */
enum { MOST_COARSE_VIEWS = 36 };

#define NARROW_SEAM 0.5

/* Rows of larger views are summed in groups, so that all eight take 32 MiB at most. */
enum { MOST_PIXELS = 1 << 20 };

/* The seam is where the turn closes. These are the views about it, in the order in which the object
 * passes them. */
enum { EARLIER, THIRD_LAST, SECOND_LAST, LAST, FIRST, SECOND, THIRD, LATER, SEAM_VIEWS };

/* The outer two lie this part of a turn away, so that the object has clearly moved. */
enum { REACH_IN_A_TURN = 120, LEAST_FINE_REACH = 4 };

/* Each view is taken less its mean, since the source's output drifts. The change in the outer views
 * shows which way each pixel is going, and has noise of its own. Measured along it, the step from
 * the last view to the first is either like its two neighbours or nothing. Fine steps are as small
 * as the detector's drift during the scan, so for them the change is not taken across the seam. */
static int seam_is_closed(const float *views, int64_t pixels, int is_fine) {
  double means[SEAM_VIEWS] = {0};
  for (int64_t k = 0; k < pixels; ++k) {
    for (int64_t view = 0; view < SEAM_VIEWS; ++view) {
      const float value = views[view * pixels + k];
      means[view] += isfinite(value) ? value : 0;
    }
  }
  for (int64_t view = 0; view < SEAM_VIEWS; ++view) {
    means[view] /= (double)pixels;
  }
  double seam = 0;
  double step = 0;
  double variance = 0, variance_of_gap = 0;
  for (int64_t k = 0; k < pixels; ++k) {
    double v[SEAM_VIEWS];
    for (int64_t view = 0; view < SEAM_VIEWS; ++view) {
      v[view] = views[view * pixels + k] - means[view];
    }
    const double trend = v[LATER] - v[EARLIER] - (is_fine ? v[THIRD] - v[THIRD_LAST] : 0);
    const double beside = trend * (v[SECOND] - v[FIRST] + v[LAST] - v[SECOND_LAST]) / 2;
    if (isfinite(beside)) {
      const double across = trend * (v[FIRST] - v[LAST]);
      seam += across;
      variance_of_gap += (beside - across) * (beside - across);
      step += beside;
      variance += beside * beside;
    }
  }
  return step > LEAST_SIGNIFICANCE * sqrt(variance) && fabs(seam) < step / 2 &&
         step - seam > LEAST_GAP * sqrt(variance_of_gap);
}

/* Over coarse steps a pixel does not go one way, so the test above can be misled, as by an object
 * that is symmetric about the first view. The last view must then also be plainly nearer the first
 * than their neighbours are. */
static int seam_is_narrow(const float *views, int64_t pixels) {
  double squares[3] = {0, 0, 0};
  for (int64_t step = 0; step < 3; ++step) {
    const float *before = views + (SECOND_LAST + step) * pixels;
    for (int64_t k = 0; k < pixels; ++k) {
      const double change = (double)before[pixels + k] - before[k];
      squares[step] += isfinite(change) ? change * change : 0;
    }
  }
  return squares[1] < NARROW_SEAM * fmin(squares[0], squares[2]);
}

static int is_copy(const float *views, int64_t pixels, int64_t view) {
  return memcmp((const void *)(views + view * pixels), (const void *)(views + FIRST * pixels),
                (size_t)pixels * sizeof *views) == 0;
}

typedef struct seam_views {
  const int64_t *size;
  int64_t rows_summed;
  int64_t pixels; /* that are kept of each view */
  float *views;
} seam_views;

static cone_status keep_view(void *user, int64_t index, int64_t view, float *pixels,
                             cone_error *error) {
  (void)view, (void)error;
  const seam_views *seam = user;
  const int64_t columns = seam->size[0];
  for (int64_t row = 0; row < seam->size[1]; ++row) {
    float *sums = seam->views + index * seam->pixels + row / seam->rows_summed * columns;
    for (int64_t column = 0; column < columns; ++column) {
      sums[column] += pixels[row * columns + column];
    }
  }
  return CONE_OK;
}

cone_status cone_io_last_view_repeats_first(const cone_io_stack *stack, int *repeats,
                                            cone_error *error) {
  *repeats = 0;
  if (stack->view_count < 2 * (int64_t)SEAM_VIEWS) {
    return CONE_OK;
  }
  const int64_t *size = stack->detector.size;
  const int64_t rows_summed = cone_divide_up(size[0] * size[1], MOST_PIXELS);
  const int64_t pixels = size[0] * cone_divide_up(size[1], rows_summed);
  float *views =
      cone_hal_allocate_zeros(&stack->allocator, SEAM_VIEWS * pixels * sizeof *views, error);
  const int64_t last = stack->view_count - 1;
  const int64_t reach = cone_max(stack->view_count / REACH_IN_A_TURN, 2);
  const int64_t chosen[SEAM_VIEWS] = {last - reach, last - 2, last - 1, last, 0, 1, 2, reach};
  const cone_io_stack_pass pass = {.measure = keep_view,
                                   .user = &(seam_views){size, rows_summed, pixels, views},
                                   .count = SEAM_VIEWS,
                                   .views = chosen};
  const cone_status status = views ? cone_io_run_pass(stack, &pass, error) : CONE_OUT_OF_MEMORY;
  *repeats = status == CONE_OK && !is_copy(views, pixels, SECOND) &&
             (is_copy(views, pixels, LAST) ||
              (seam_is_closed(views, pixels, reach >= LEAST_FINE_REACH) &&
               (stack->view_count > MOST_COARSE_VIEWS || seam_is_narrow(views, pixels))));
  cone_hal_release(&stack->allocator, views);
  return status;
}
