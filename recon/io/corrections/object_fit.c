/* Rows that are continued wrongly add a smooth bowl or dome to a slice, while an object's own
 * changes are at its edges. So the best object is that which leaves most of the slice flat.
 *
 * The residuals are the differences between neighbouring voxels and, with a small weight, those
 * between the outer voxels and the object's attenuation. Gauss-Newton steps lower their Cauchy
 * cost, under which edges count for little. The constants were tuned on cylinders, ellipses, boxes
 * and head phantoms of 1.1 to 4 times the field's width, with and without inserts.
 */
#include "recon/io/corrections/object_fit.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/least_squares.h"
#include "recon/checks/digest.h"

/* The logarithm of the attenuation over its guess, the centre in radii, and the logarithm of the
 * aspect's root as a vector at twice the object's angle. */
enum { DENSITY, CENTRE_X, CENTRE_Y, STRETCH_0, STRETCH_45, UNKNOWNS };

static const double bounds[UNKNOWNS] = {5, 3, 3, 0.8, 0.8};

enum { VOXELS = CONE_FIT_SIDE * CONE_FIT_SIDE, RESIDUALS = 3 * VOXELS };

enum { MOST_STEPS = 16, REWEIGHTINGS = 8, HALVINGS = 4 };

/* The shares of the radius between which the level counts. Flatness counts up to the second. */
#define INNER 0.6
#define OUTER 0.96
#define LEVEL_WEIGHT 0.02
#define LEAST_SCALE 0.001 /* of the Cauchy cost, as a share of the attenuation */
#define SCALE_MEDIANS 2.0 /* and otherwise, in median residuals */
#define PROBE 0.02        /* the step of the derivatives */
#define LONGEST_STEP 0.4
#define SETTLED_STEP 0.003
#define DAMPING 1e-4
#define NO_CHANGE 0.001 /* between two slices, as a share of the attenuation */

typedef struct workspace {
  cone_object_fit *fit;
  int64_t count; /* of the residuals */
  uint8_t counts[VOXELS], is_outer[VOXELS];
  float slice[VOXELS], longest[VOXELS];
  float residuals[RESIDUALS], trial[RESIDUALS], slopes[UNKNOWNS][RESIDUALS];
} workspace;

static cone_padding_object object_of(const cone_object_fit *fit, const double unknowns[UNKNOWNS]) {
  return (cone_padding_object){fit->attenuation * exp(unknowns[DENSITY]),
                               fit->radius * unknowns[CENTRE_X], fit->radius * unknowns[CENTRE_Y],
                               exp(2 * hypot(unknowns[STRETCH_0], unknowns[STRETCH_45])),
                               atan2(unknowns[STRETCH_45], unknowns[STRETCH_0]) / 2};
}

static cone_status reconstruct(const cone_object_fit *fit, float *slice, cone_error *error) {
  const cone_image volume =
      cone_image_packed(slice, CONE_FLOAT32, fit->grid.size[0], fit->grid.size[1], 1);
  cone_fdk *filter;
  CONE_TRY(
      cone_fdk_create(fit->geometry, &fit->detector, &fit->grid, &fit->settings, &filter, error));
  const cone_status status = cone_fdk_update(filter, &fit->views, &volume, error);
  cone_fdk_destroy(filter);
  return status;
}

/* Far from the plane of the orbit the field narrows. The filter's mask shows how far. */
static cone_status choose_voxels(workspace *work, cone_error *error) {
  cone_object_fit masked = *work->fit;
  masked.settings.mask_field_of_view = 1;
  CONE_TRY(reconstruct(&masked, work->slice, error));
  const int64_t side = masked.grid.size[0];
  const double middle = (double)(side - 1) / 2;
  const int is_masked = work->slice[side / 2 * side + side / 2] != 0;
  for (int64_t b = 0, at = 0; b < side; ++b) {
    for (int64_t a = 0; a < side; ++a, ++at) {
      const double radius =
          hypot((double)a - middle, (double)b - middle) * masked.grid.spacing[0] / masked.radius;
      work->counts[at] = radius < OUTER && (work->slice[at] != 0 || !is_masked);
      work->is_outer[at] = radius > INNER;
    }
  }
  return CONE_OK;
}

static cone_status evaluate(workspace *work, const double unknowns[UNKNOWNS], float *residuals,
                            cone_error *error) {
  cone_object_fit *fit = work->fit;
  fit->settings.padding_object = object_of(fit, unknowns);
  CONE_TRY(reconstruct(fit, work->slice, error));
  const int64_t side = fit->grid.size[0];
  const float *slice = work->slice;
  work->count = 0;
  for (int64_t at = 0; at < side * (side - 1); ++at) {
    if (work->counts[at] && work->counts[at + 1]) {
      residuals[work->count++] = slice[at + 1] - slice[at];
    }
    if (work->counts[at] && work->counts[at + side]) {
      residuals[work->count++] = slice[at + side] - slice[at];
    }
    if (work->counts[at] && work->is_outer[at]) {
      residuals[work->count++] =
          (float)(LEVEL_WEIGHT * (slice[at] - fit->settings.padding_object.attenuation));
    }
  }
  return CONE_OK;
}

static double scale_of(workspace *work, double attenuation) {
  for (int64_t k = 0; k < work->count; ++k) {
    work->trial[k] = fabsf(work->residuals[k]);
  }
  return fmax(SCALE_MEDIANS * cone_quantile(work->trial, work->count, 0.5),
              LEAST_SCALE * attenuation);
}

static double cost_of(const float *residuals, int64_t count, double scale) {
  double sum = 0;
  for (int64_t k = 0; k < count; ++k) {
    sum += log1p(residuals[k] / scale * (residuals[k] / scale));
  }
  return sum;
}

static cone_status differentiate(workspace *work, const double unknowns[UNKNOWNS],
                                 cone_error *error) {
  for (int m = 0; m < UNKNOWNS; ++m) {
    double probed[UNKNOWNS];
    memcpy(probed, unknowns, sizeof probed);
    probed[m] += PROBE;
    CONE_TRY(evaluate(work, probed, work->slopes[m], error));
    for (int64_t k = 0; k < work->count; ++k) {
      work->slopes[m][k] = (work->slopes[m][k] - work->residuals[k]) / (float)PROBE;
    }
  }
  return CONE_OK;
}

/* One round of reweighted least squares on the linear model, from `step` to a better one. */
static void improve_step(const workspace *work, double scale, double step[UNKNOWNS]) {
  cone_least_squares equations = {.unknowns = UNKNOWNS};
  for (int64_t k = 0; k < work->count; ++k) {
    double factors[UNKNOWNS], left = work->residuals[k], trace = 0;
    for (int m = 0; m < UNKNOWNS; ++m) {
      left += work->slopes[m][k] * step[m];
    }
    const double weight = 1 / sqrt(left * left + scale * scale);
    for (int m = 0; m < UNKNOWNS; ++m) {
      factors[m] = weight * work->slopes[m][k];
      trace += factors[m] * factors[m];
    }
    cone_least_squares_add(&equations, factors, -weight * work->residuals[k]);
    for (int m = 0; m < UNKNOWNS; ++m) {
      equations.normal[m][m] += DAMPING * trace;
    }
  }
  (void)cone_least_squares_solve(&equations, step);
}

/* Sets *moved to the largest change of an unknown, which is 0 if no step lowers the cost. */
static cone_status take_step(workspace *work, double unknowns[UNKNOWNS], double *moved,
                             cone_error *error) {
  const double scale = scale_of(work, object_of(work->fit, unknowns).attenuation);
  const double cost = cost_of(work->residuals, work->count, scale);
  CONE_TRY(differentiate(work, unknowns, error));
  double step[UNKNOWNS] = {0}, length = 0;
  for (int round = 0; round < REWEIGHTINGS; ++round) {
    improve_step(work, scale, step);
  }
  for (int m = 0; m < UNKNOWNS; ++m) {
    length = fmax(length, fabs(step[m]));
  }
  *moved = 0;
  for (int halving = 0; halving < HALVINGS && *moved == 0 && length > 0; ++halving) {
    const double share = ldexp(fmin(LONGEST_STEP / length, 1), -halving);
    double next[UNKNOWNS];
    for (int m = 0; m < UNKNOWNS; ++m) {
      next[m] = fmin(fmax(unknowns[m] + share * step[m], -bounds[m]), bounds[m]);
    }
    CONE_TRY(evaluate(work, next, work->trial, error));
    if (cost_of(work->trial, work->count, scale) < cost) {
      memcpy(unknowns, next, sizeof next);
      memcpy(work->residuals, work->trial, sizeof work->residuals);
      *moved = share * length;
    }
  }
  return CONE_OK;
}

static int is_like_longest(const workspace *work) {
  double most = 0;
  for (int64_t at = 0; at < VOXELS; ++at) {
    most = fmax(most, work->counts[at] ? fabsf(work->slice[at] - work->longest[at]) : 0);
  }
  return most < NO_CHANGE * work->fit->attenuation;
}

/* Padding costs time, so this takes the least that gives the same slice as the longest, and one
 * step more for the slices where the object is wider. */
static cone_status shorten(workspace *work, cone_error *error) {
  static const double lengths[] = {0, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, CONE_MAX_OBJECT_PADDING};
  cone_fdk_settings *settings = &work->fit->settings;
  settings->window = CONE_WINDOW_RAM_LAK; /* the others change a little with the rows' length */
  CONE_TRY(reconstruct(work->fit, work->longest, error));
  for (size_t k = 0; k + 1 < sizeof lengths / sizeof *lengths; ++k) {
    settings->padding = lengths[k];
    CONE_TRY(reconstruct(work->fit, work->slice, error));
    if (is_like_longest(work)) {
      settings->padding = k ? lengths[k + 1] : 0;
      settings->padding_object = k ? settings->padding_object : (cone_padding_object){0};
      return CONE_OK;
    }
  }
  settings->padding = CONE_MAX_OBJECT_PADDING;
  return CONE_OK;
}

static cone_status search(workspace *work, cone_error *error) {
  double unknowns[UNKNOWNS] = {0}, moved = INFINITY;
  work->fit->settings.padding = CONE_MAX_OBJECT_PADDING;
  CONE_TRY(choose_voxels(work, error));
  CONE_TRY(evaluate(work, unknowns, work->residuals, error));
  for (int step = 0; step < MOST_STEPS && moved > SETTLED_STEP && work->count > 0; ++step) {
    CONE_TRY(take_step(work, unknowns, &moved, error));
  }
  work->fit->settings.padding_object = object_of(work->fit, unknowns);
  return shorten(work, error);
}

cone_status cone_fit_object(cone_object_fit *fit, cone_error *error) {
  workspace *work = cone_hal_allocate_zeros(&fit->settings.allocator, sizeof *work, error);
  if (!work) {
    return CONE_OUT_OF_MEMORY;
  }
  work->fit = fit;
  const cone_status status = search(work, error);
  cone_hal_release(&fit->settings.allocator, work);
  return status;
}
