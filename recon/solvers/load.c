/* Reads the scan, some views at a time and each on a thread: corrects it, weights it, samples it
 * for TV's defaults, and keeps the band that the solver fits. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/solvers/solver.h"

/* A line integral below this is weighted as this one is, so that exp(-p) stays finite. */
#define LEAST_WEIGHTED (-10.0F)

/* The views from `first` on. Each has a slot of one whole view in both staging buffers. */
typedef struct chunk {
  cone_solver *solver;
  int64_t first;
  cone_source source;
  int64_t first_of_source; /* the view that the source numbers 0 */
  cone_image weights;      /* of these views, if they are given */
} chunk;

static int64_t pixels_of(const cone_solver *solver) {
  return solver->detector.size[0] * solver->detector.size[1];
}

static cone_status read_line_integrals(const chunk *work, int64_t view, float *values,
                                       void *scratch, cone_error *error) {
  cone_solver *solver = work->solver;
  const cone_corrector *corrector = &solver->corrector;
  const hal_range rows = {0, corrector->hal.rows};
  const cone_region region = cone_corrector_region(corrector, view - work->first_of_source, rows);
  CONE_TRY(work->source.read(work->source.user, &region, scratch, error));
  const hal_raw raw = cone_corrector_packed(corrector, scratch, work->source.type, rows);
  solver->view_sums[view].counts = cone_corrector_apply(corrector, &raw, view, rows, values);
  return CONE_OK;
}

static cone_status read_weights(const chunk *work, int64_t view, const float *values,
                                float *weights, void *scratch, cone_error *error) {
  const cone_solver *solver = work->solver;
  const cone_weighting weighting = solver->settings.weighting;
  if (weighting == CONE_WEIGHTING_GIVEN) {
    cone_read_plane(&work->weights, view - work->first, weights, scratch);
  }
  for (int64_t k = 0; k < pixels_of(solver); ++k) {
    if (weighting != CONE_WEIGHTING_GIVEN) {
      weights[k] = weighting == CONE_WEIGHTING_COUNTS ? expf(-fmaxf(values[k], LEAST_WEIGHTED)) : 1;
    } else if (!(weights[k] >= 0 && weights[k] <= FLT_MAX)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "pixel (%" PRId64 ", %" PRId64 ") of view %" PRId64
                            " of `weights` is %g; it must be finite and not negative",
                            k % solver->detector.size[0], k / solver->detector.size[0], view,
                            weights[k]);
    }
  }
  return CONE_OK;
}

static void weight_half_fan(const cone_solver *solver, int64_t view, float *weights) {
  const float *across = solver->half_fan + view * cone_stored_columns(solver);
  for (int64_t j = 0; j < solver->detector.size[1]; ++j) {
    for (int64_t i = 0; i < solver->detector.size[0]; ++i) {
      *weights++ *= across[solver->acquisition.turned ? j : i];
    }
  }
}

/* A pixel with no weight is sampled as air, whatever it holds. The few second differences that span
 * two rows do not move their median. */
static void take_samples(const cone_solver *solver, int64_t view, const float *values,
                         const float *weights) {
  const int64_t stride = solver->sample_stride;
  const int64_t first = view * pixels_of(solver);
  for (int64_t n = cone_divide_up(first, stride); n * stride < first + pixels_of(solver); ++n) {
    const int64_t at = n * stride - first;
    const float weight = weights ? weights[at] : 1;
    const float *middle = values + cone_min(cone_max(at, 1), pixels_of(solver) - 2);
    const float bend = pixels_of(solver) > 2 ? middle[-1] - 2 * middle[0] + middle[1] : 0;
    solver->samples[n] = (cone_sample){weight > 0 ? values[at] : 0, weight, weight * fabsf(bend)};
  }
}

/* Stores the band of a whole view, packed, and adds it to the hash. */
static void keep_band(const cone_solver *solver, const float *whole, float *band, uint64_t *hash) {
  const cone_extent *extent = &solver->extent;
  const int64_t *size = extent->detector.size;
  for (int64_t j = 0; j < size[1]; ++j) {
    memcpy(band + j * size[0],
           whole + (extent->first_pixel[1] + j) * solver->detector.size[0] + extent->first_pixel[0],
           (size_t)size[0] * sizeof *band);
  }
  *hash = cone_hash(*hash, band, (size_t)(size[0] * size[1]) * sizeof *band);
}

static void sum_band(const float *values, const float *weights, int64_t count,
                     cone_view_sums *sums) {
  double squares = 0;
  double total = 0;
  for (int64_t k = 0; k < count; ++k) {
    const double weight = weights ? weights[k] : 1;
    squares += weight * values[k] * values[k];
    total += weight;
  }
  sums->squares = squares;
  sums->weights = total;
}

static cone_status load_view(void *user, int64_t slot, int32_t reader, cone_error *error) {
  const chunk *work = user;
  cone_solver *solver = work->solver;
  const cone_workspace *space = &solver->space;
  const int64_t view = work->first + slot;
  float *scratch = space->scratch + 3 * space->scratch_floats * reader;
  float *values = scratch + space->scratch_floats;
  float *weights = space->staging[1] ? values + space->scratch_floats : NULL;
  CONE_TRY(read_line_integrals(work, view, values, scratch, error));
  CONE_TRY(weights ? read_weights(work, view, values, weights, scratch, error) : CONE_OK);
  if (solver->samples) {
    take_samples(solver, view, values, weights);
  }
  if (weights && solver->half_fan) {
    weight_half_fan(solver, view, weights);
  }

  cone_view_sums *sums = &solver->view_sums[view];
  float *band = space->staging[0] + slot * pixels_of(solver);
  float *band_weights = weights ? space->staging[1] + slot * pixels_of(solver) : NULL;
  sums->hash = 0;
  keep_band(solver, values, band, &sums->hash);
  if (weights) {
    keep_band(solver, weights, band_weights, &sums->hash);
  }
  sum_band(band, band_weights, cone_solver_band_pixels(solver), sums);
  return CONE_OK;
}

static cone_status store(cone_solver *solver, cone_array_name name, const float *staged,
                         int64_t first, int64_t count, cone_error *error) {
  const int64_t band = cone_solver_band_pixels(solver);
  const int64_t run = band == pixels_of(solver) ? count : 1;
  for (int64_t k = 0; staged && k < count; k += run) {
    CONE_TRY(cone_solver_copy(solver, HAL_TO_DEVICE,
                              solver->space.arrays[name] + (first + k) * band,
                              staged + k * pixels_of(solver), run * band, error));
  }
  return CONE_OK;
}

static cone_status add_up(cone_solver *solver, cone_error *error) {
  for (int64_t view = 0; view < solver->view_count; ++view) {
    const cone_view_sums *sums = &solver->view_sums[view];
    solver->run_hash = cone_hash(solver->run_hash, &sums->hash, sizeof sums->hash);
    solver->report.replaced_pixels += (int64_t)sums->counts.replaced;
    solver->report.clamped_pixels += (int64_t)sums->counts.clamped;
  }
  const cone_subsets *subsets = &solver->subsets;
  const double rays = (double)subsets->view_count * (double)cone_solver_band_pixels(solver);
  solver->data_squares = solver->mean_weight = 0;
  for (int64_t k = 0; k < subsets->view_count; ++k) {
    solver->data_squares += solver->view_sums[subsets->views[k]].squares;
    solver->mean_weight += solver->view_sums[subsets->views[k]].weights / rays;
  }
  if (!(solver->mean_weight > 0)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "every ray has a weight of 0%s",
                          solver->settings.weighting == CONE_WEIGHTING_COUNTS
                              ? "; the projections may be readings, and not line integrals"
                              : " in `weights`");
  }
  return CONE_OK;
}

cone_status cone_solver_load(cone_solver *solver, const cone_image *projections,
                             const cone_source *source, const cone_image *weights,
                             cone_error *error) {
  const cone_workspace *space = &solver->space;
  const int64_t most = space->staged_floats / pixels_of(solver);
  for (int64_t first = 0; first < solver->view_count; first += most) {
    const int64_t count = cone_min(most, solver->view_count - first);
    chunk work = {.solver = solver, .first = first, .first_of_source = projections ? first : 0};
    cone_image views;
    if (projections) {
      CONE_TRY(
          cone_solver_fetch(solver, projections, first, count, space->staging[0], &views, error));
    }
    work.source = projections ? cone_image_source(&views) : *source;
    if (weights) {
      CONE_TRY(cone_solver_fetch(solver, weights, first, count, space->staging[1], &work.weights,
                                 error));
    }
    cone_hal_pool_start(space->readers, count, work.source.serial ? 1 : space->reader_count,
                        load_view, &work);
    CONE_TRY(cone_hal_pool_finish(space->readers, error));
    CONE_TRY(store(solver, CONE_ARRAY_DATA, space->staging[0], first, count, error));
    CONE_TRY(store(solver, CONE_ARRAY_WEIGHTS, space->staging[1], first, count, error));
    CONE_TRY(cone_solver_advance(solver, (double)count / (double)solver->view_count, error));
  }
  return add_up(solver, error);
}
