/* As an object turns, its place in the images follows a sine, with a second harmonic from the cone.
 * What is left of the measured places after such a fit is the drift. It is regressed on what is
 * left of the listed shifts, and the slope's sign is theirs.
 *
 * Across the axis the place is the centroid. Along it the object may be cut off at both ends, so
 * the place is the shift of the rows' sums against their mean over the views.
 */
#include "recon/io/scanners/shift_signs.h"

#include <math.h>
#include <stdlib.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/stack_pass.h"

enum { MOST_VIEWS = 36, FEWEST_VIEWS = 12, HARMONIC_TERMS = 5 };

#define LEAST_SLOPE 0.3        /* it is 1 if the shifts are small beside the object's detail */
#define LEAST_SIGNIFICANCE 4.0 /* standard errors */
#define HARMLESS_RANGE 1.0     /* pixels; shifts that vary less blur little with either sign */

typedef struct survey {
  const int64_t *size;
  double open_beam; /* or 0 for each view's brightest pixel */
  int64_t count;
  int64_t views[MOST_VIEWS];
  double places[2][MOST_VIEWS]; /* in pixels, from the middle column and from the mean row */
  double *row_sums;             /* of each view */
  double basis[HARMONIC_TERMS][MOST_VIEWS]; /* orthonormal */
} survey;

static cone_status measure_view(void *user, int64_t index, int64_t view, float *pixels,
                                cone_error *error) {
  (void)view, (void)error;
  survey *all = user;
  const int64_t columns = all->size[0], rows = all->size[1];
  float level = (float)all->open_beam;
  for (int64_t k = 0; all->open_beam <= 0 && k < columns * rows; ++k) {
    level = fmaxf(level, pixels[k]);
  }
  double mass = 0, moment = 0;
  for (int64_t row = 0; row < rows; ++row) {
    double sum = 0;
    for (int64_t column = 0; column < columns; ++column) {
      const double integral = logf(fmaxf(level, 1) / fmaxf(pixels[row * columns + column], 1));
      sum += integral;
      moment += integral * ((double)column - (double)(columns - 1) / 2);
    }
    all->row_sums[index * rows + row] = sum;
    mass += sum;
  }
  all->places[0][index] = mass > 0 ? moment / mass : 0;
  return CONE_OK;
}

/* One step of least squares, on the slopes of the sums so that a change of level does not count. */
static void find_rows(survey *all) {
  const int64_t rows = all->size[1];
  double *mean = all->row_sums + all->count * rows;
  for (int64_t k = 0; k < all->count * rows; ++k) {
    mean[k % rows] += all->row_sums[k] / (double)all->count;
  }
  for (int64_t index = 0; index < all->count; ++index) {
    const double *sums = all->row_sums + index * rows;
    double product = 0, norm = 0;
    for (int64_t row = 2; row + 2 < rows; ++row) {
      const double bend = (mean[row + 2] - 2 * mean[row] + mean[row - 2]) / 2;
      product -= bend * (sums[row + 1] - sums[row - 1] - mean[row + 1] + mean[row - 1]);
      norm += bend * bend;
    }
    all->places[1][index] = norm > 0 ? product / norm : 0;
  }
}

static double dot(const survey *all, const double *left, const double *right) {
  double sum = 0;
  for (int64_t k = 0; k < all->count; ++k) {
    sum += left[k] * right[k];
  }
  return sum;
}

static void remove_terms(const survey *all, int terms, double *values) {
  for (int term = 0; term < terms; ++term) {
    const double share = dot(all, all->basis[term], values);
    for (int64_t k = 0; k < all->count; ++k) {
      values[k] -= share * all->basis[term][k];
    }
  }
}

/* The terms are cos a, sin a, 1, cos 2a and sin 2a. So the third is the part of a constant that no
 * sine explains. */
static void make_basis(survey *all, double angle_step) {
  for (int term = 0; term < HARMONIC_TERMS; ++term) {
    double *values = all->basis[term];
    for (int64_t k = 0; k < all->count; ++k) {
      const double a = (double)all->views[k] * angle_step * CONE_PI / 180;
      values[k] = (const double[]){cos(a), sin(a), 1, cos(2 * a), sin(2 * a)}[term];
    }
    remove_terms(all, term, values);
    const double length = sqrt(dot(all, values, values));
    for (int64_t k = 0; k < all->count; ++k) {
      values[k] = length > 1e-6 ? values[k] / length : 0;
    }
  }
}

/* 1 if the shifts undo the drift, -1 if they equal it, and 0 if the views do not tell. */
static int find_sign(const survey *all, const cone_io_description *description, int axis) {
  double listed[MOST_VIEWS] = {0}, measured[MOST_VIEWS] = {0};
  for (int64_t k = 0; k < all->count; ++k) {
    listed[k] = description->view_shifts[all->views[k]][axis] / description->turntable.pitch[axis];
    measured[k] = all->places[axis][k];
  }
  remove_terms(all, HARMONIC_TERMS, listed);
  remove_terms(all, HARMONIC_TERMS, measured);
  const double norm = dot(all, listed, listed);
  if (all->count < FEWEST_VIEWS || !(norm > 1e-6)) {
    return 0;
  }
  const double slope = dot(all, listed, measured) / norm;
  const double rest = fmax(dot(all, measured, measured) - slope * slope * norm, 0);
  const double standard_error = sqrt(rest / (double)(all->count - HARMONIC_TERMS - 1) / norm);
  const int is_told = fabs(slope) > fmax(LEAST_SLOPE, LEAST_SIGNIFICANCE * standard_error);
  return !is_told ? 0 : slope < 0 ? 1 : -1;
}

static void settle_drift(const survey *all, cone_io_description *description, int axis) {
  const int sign = find_sign(all, description, axis);
  double least = INFINITY, most = -INFINITY;
  for (int64_t view = 0; view < description->shift_count; ++view) {
    double *shift = &description->view_shifts[view][axis];
    *shift *= sign < 0 ? -1 : 1;
    least = fmin(least, *shift);
    most = fmax(most, *shift);
  }
  const double range = (most - least) / description->turntable.pitch[axis];
  const char *way = axis ? "vertical" : "horizontal";
  if (sign) {
    cone_notice(description->logger, "drift-applied",
                "%s: a %s drift of %.1f pixels is undone, with the sign that the views show",
                description->path, way, range);
  } else if (range > HARMLESS_RANGE) {
    cone_warn(description->logger, "drift-in-doubt",
              "%s: a %s drift of %.1f pixels is undone, but the views do not confirm its sign; "
              "compare a slice with one from `ignore` 'drift'",
              description->path, way, range);
  }
}

/* The centroid circles about the axis. */
static void settle_offset(const survey *all, cone_io_description *description) {
  cone_io_turntable *turntable = &description->turntable;
  double side = 0;
  for (int64_t k = 0; k < all->count; ++k) {
    const double shift = description->view_shifts ? description->view_shifts[all->views[k]][0] : 0;
    side += all->basis[2][k] * (all->places[0][k] + shift / turntable->pitch[0]);
  }
  const double offset = copysign(description->unsigned_offset, side);
  turntable->detector_shift[0] -= offset * turntable->pitch[0];
  cone_notice(description->logger, "axis-is-estimate",
              "%s: the search for the axis starts %+.1f pixels from the middle column, as the "
              "post-alignment says",
              description->path, offset);
}

static int has_drift(const cone_io_description *description) {
  int found = 0;
  for (int64_t k = 0; description->shifts_are_unsigned && k < description->shift_count; ++k) {
    found |= description->view_shifts[k][0] != 0 || description->view_shifts[k][1] != 0;
  }
  return found;
}

cone_status cone_io_description_settle_signs(cone_io_description *description, cone_error *error) {
  const cone_io_stack *stack = &description->scan->stack;
  const int has_offset = description->unsigned_offset != 0 && !description->options->growing &&
                         !description->options->axis_offset.given;
  int drifts = has_drift(description);
  if (drifts && (description->scan->is_helical || description->options->is_helical)) {
    cone_warn(
        description->logger, "metadata-ignored",
        "%s: ignoring the table of drifts, whose signs the views of a helical scan do not tell",
        description->path);
    free(description->view_shifts);
    description->view_shifts = NULL;
    drifts = 0;
  }
  if (!has_offset && !drifts) {
    return CONE_OK;
  }
  const int64_t views =
      drifts ? cone_min(stack->view_count, description->shift_count) : stack->view_count;
  survey all = {.size = stack->detector.size,
                .open_beam = description->open_beam,
                .count = cone_min(views, MOST_VIEWS)};
  for (int64_t k = 0; k < all.count; ++k) {
    all.views[k] = k * (views - 1) / cone_max(all.count - 1, 1);
  }
  if (!(all.row_sums = calloc((size_t)((all.count + 1) * all.size[1]), sizeof *all.row_sums))) {
    return cone_io_out_of_memory(error);
  }
  const cone_io_stack_pass pass = {
      .measure = measure_view, .user = &all, .count = all.count, .views = all.views};
  const cone_status status = cone_io_run_pass(stack, &pass, error);
  find_rows(&all);
  free(all.row_sums);
  CONE_TRY(status);
  make_basis(&all, description->angle_step);
  for (int axis = 0; drifts && axis < 2; ++axis) {
    settle_drift(&all, description, axis);
  }
  if (has_offset) {
    settle_offset(&all, description);
  }
  return CONE_OK;
}
