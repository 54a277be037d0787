#include "recon/io/scan/half_fan_test.h"

#include <math.h>

#include "hal/base.h"
#include "hal/correct.h"
#include "recon/base/corrector.h"
#include "recon/base/vector.h"
#include "recon/io/readers/stack_pass.h"

enum { SAMPLED_VIEWS = 36, STRIP_WIDTH = 2, PIECES = 16 };

/* Bounds on the field's diameter over the detector's width at the axis. Below the first, the filter
 * uses no half-fan weights anyway. The second is an axis a tenth of the width off the middle. */
#define LEAST_WIDENING 1.005
#define MOST_WIDENING 1.2
/* A piece of an edge that absorbs less than this line integral is air. */
#define THINNEST_OBJECT 0.03

typedef struct side_test {
  const int64_t *size;
  int across; /* the index that runs across the rotation axis */
  cone_corrector corrector;
  int sees_object;
} side_test;

static int sides_are_clear(const side_test *test, int64_t view, const float *pixels) {
  const int64_t *size = test->size;
  const int across = test->across;
  const hal_raw raw = cone_corrector_packed(&test->corrector, pixels, CONE_FLOAT32,
                                            (hal_range){0, (int32_t)size[1]});
  hal_view described = {0};
  cone_corrector_describe(&test->corrector, view, 0, &described);
  const hal_frame frame = {&test->corrector.hal, &raw, &described, 0};
  const int64_t length = size[1 - across];
  double sums[2][PIECES] = {{0}};
  double counts[2][PIECES] = {{0}};
  for (int64_t along = 0; along < length; ++along) {
    for (int64_t k = 0; k < 2 * (int64_t)STRIP_WIDTH; ++k) {
      const int64_t side = k % 2;
      const int64_t place = side ? size[across] - 1 - k / 2 : k / 2;
      int events = 0;
      const double value = cone_hal_line_integral(&frame, (int32_t)(across ? along : place),
                                                  (int32_t)(across ? place : along), &events);
      if (!isnan(value)) {
        sums[side][along * PIECES / length] += value;
        ++counts[side][along * PIECES / length];
      }
    }
  }
  int clear = 1;
  for (int k = 0; k < 2 * PIECES; ++k) {
    clear &= sums[k % 2][k / 2] <= THINNEST_OBJECT * counts[k % 2][k / 2];
  }
  return clear;
}

/* Ends the pass at the first view in which the object reaches a side. */
static cone_status test_view(void *user, int64_t index, int64_t view, float *pixels,
                             cone_error *error) {
  (void)index, (void)error;
  side_test *test = user;
  if (sides_are_clear(test, view, pixels)) {
    return CONE_OK;
  }
  __atomic_store_n(&test->sees_object, 1, __ATOMIC_RELAXED);
  return CONE_CANCELLED;
}

static double share_along(const double step[3], const double axis[3]) {
  return fabs(cone_dot(cone_unit(cone_vector_load(step)), cone_vector_load(axis)));
}

cone_status cone_io_half_fan_is_needless(const cone_io_scan *scan, int is_shifted, int *needless,
                                         cone_error *error) {
  const cone_io_stack *stack = &scan->stack;
  const int64_t *size = stack->detector.size;
  cone_orbit orbit;
  cone_view_vectors first;
  *needless = 0;
  CONE_TRY(cone_geometry_get_orbit(scan->geometry, &stack->detector, &orbit, error));
  CONE_TRY(cone_geometry_get_vectors(scan->geometry, 0, &stack->detector, &first, error));
  const int across =
      share_along(first.column_step, orbit.axis) > share_along(first.row_step, orbit.axis);
  const double widening = 2 * orbit.field_radius / (orbit.pixel_size * (double)(size[across] - 1));
  const int may_be_weighted = is_shifted || widening > LEAST_WIDENING;
  if (!(may_be_weighted && widening < MOST_WIDENING) || size[across] <= STRIP_WIDTH) {
    return CONE_OK;
  }
  side_test test = {.size = size, .across = across};
  const cone_io_stack_pass pass = {.measure = test_view, .user = &test, .count = SAMPLED_VIEWS};
  cone_status status = cone_corrector_open(&test.corrector, &scan->corrections, &stack->detector,
                                           stack->view_count, 0, &scan->allocator, error);
  if (status == CONE_OK) {
    status = cone_io_run_pass(stack, &pass, error);
  }
  cone_corrector_close(&test.corrector);
  *needless = status == CONE_OK;
  return test.sees_object ? CONE_OK : status;
}
