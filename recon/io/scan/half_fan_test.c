#include "recon/io/scan/half_fan_test.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/base/vector.h"
#include "recon/io/files/files.h"

enum { SAMPLED_VIEWS = 36, STRIP_WIDTH = 2, PIECES = 16 };

/* The field's diameter over the detector's width at the axis. Only half-fan weights take it
 * above the first; the second is an offset of a tenth of the width. */
#define LEAST_WIDENING 1.005
#define MOST_WIDENING 1.2
/* A piece of an edge that absorbs less than this line integral is air. */
#define THINNEST_OBJECT 0.03

static double line_integral(const cone_io_scan *scan, int64_t view, int64_t pixel, double reading) {
  const cone_corrections *c = &scan->corrections;
  if (!c->logarithm) {
    return reading;
  }
  const int64_t *size = scan->stack.detector.size;
  const double dark = c->dark ? c->dark[pixel] : c->dark_level;
  const double level = c->open_beams ? c->open_beams[view] : c->open_beam;
  if (!c->flats) {
    return log((level - dark) / fmax(reading - dark, 0));
  }
  const double position = c->flat_positions ? c->flat_positions[view] : 0;
  const int64_t before = (int64_t)position;
  const float *first = c->flats + before * size[0] * size[1];
  const float *second = c->flats + (before + 1) % c->flat_count * size[0] * size[1];
  const double flat = first[pixel] + (position - (double)before) * (second[pixel] - first[pixel]);
  return log((flat - dark) * level / c->open_beam / fmax(reading - dark, 0));
}

/* `across` is the index that runs across the rotation axis. */
static int sides_are_clear(const cone_io_scan *scan, int64_t view, const float *pixels,
                           int across) {
  const int64_t *size = scan->stack.detector.size;
  const int64_t length = size[1 - across];
  double sums[2][PIECES] = {{0}};
  double counts[2][PIECES] = {{0}};
  for (int64_t along = 0; along < length; ++along) {
    for (int64_t k = 0; k < 2 * (int64_t)STRIP_WIDTH; ++k) {
      const int64_t side = k % 2;
      const int64_t place = side ? size[across] - 1 - k / 2 : k / 2;
      const int64_t pixel = across ? place * size[0] + along : along * size[0] + place;
      const double value = line_integral(scan, view, pixel, pixels[pixel]);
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

static double share_along(const double step[3], const double axis[3]) {
  return fabs(cone_dot(cone_unit(cone_vector_load(step)), cone_vector_load(axis)));
}

cone_status cone_io_half_fan_is_needless(const cone_io_scan *scan, int *needless,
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
  if (!(widening > LEAST_WIDENING && widening < MOST_WIDENING) || size[across] <= STRIP_WIDTH) {
    return CONE_OK;
  }
  float *pixels = cone_io_scan_allocate(scan, size[0] * size[1], sizeof *pixels, error);
  cone_status status = pixels ? CONE_OK : CONE_OUT_OF_MEMORY;
  int clear = 1;
  for (int64_t k = 0; status == CONE_OK && clear && k < SAMPLED_VIEWS; ++k) {
    const int64_t view = k * stack->view_count / SAMPLED_VIEWS;
    status = cone_io_stack_read_view(stack, view, pixels, error);
    clear = status == CONE_OK && sides_are_clear(scan, view, pixels, across);
  }
  cone_io_scan_release(scan, pixels);
  *needless = status == CONE_OK && clear;
  return status;
}
