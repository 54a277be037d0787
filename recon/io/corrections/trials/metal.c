/* `metal`, by normalised metal artefact reduction (NMAR). In order: find the metal in a trial
 * volume, keep its voxels, and project it to get its trace. Then, twice: bridge the trace,
 * reconstruct, flatten the air and the main material into a prior, and project that. The scan's
 * views are bridged with the last prior as they are read, and a job puts the voxels back.
 */
#include <math.h>
#include <string.h>

#include "conebeam/io/text.h"
#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/corrections/trials/metal_trace.h"
#include "recon/io/corrections/trials/metal_voxels.h"
#include "recon/io/corrections/trials/voxels.h"
#include "recon/io/files/files.h"
#include "recon/io/writers/format.h"

enum { WIDTH = 384, PRIOR_ROUNDS = 2, DIGITS = 3, NUMBER_SIZE = 32 };

/* The quantile of the attenuation that gives the main material's level. It is low, because the
 * metal may hold most of the attenuation. */
#define LEVEL_MASS 0.2

/* These are multiples of that level. Beside water, dense bone reaches 3.5 and titanium 10. */
#define LEAST_THRESHOLD 3.5
#define AIR_BELOW 0.5
#define KEPT_ABOVE 1.4

/* These were set on the measured cylinder, whose wall is five times as dense as its blurred
 * lattice, and on the phantoms of tests/corrections. */
#define GREATEST_SHARE 0.6 /* of the peak, for a threshold */
#define GAP_STEP 1.25
#define GAP_GROWTH 1.6
#define MOST_HIDDEN 0.5 /* of the object's shadow in one row, over all views, without a warning */

#define FLOOR_SHARE 0.1 /* of the line integral of the main material over the field's radius */

/* What all ranks learn besides the two blocks. */
typedef struct outcome {
  double threshold, peak, level;
  double hidden; /* the largest share of the object that the trace hides in a row */
  int64_t trace_bytes, voxel_bytes; /* 0 if there is no metal */
} outcome;

typedef struct search {
  cone_trial trial;
  float *volume, *priors;
  float floor;
  cone_metal_trace *trace;
  cone_metal_voxels *voxels;
} search;

static double count_above(const search *work, double value) {
  int64_t count = 0;
  for (int64_t index = 0; index < work->trial.voxel_count; ++index) {
    count += work->volume[index] >= value;
  }
  return (double)count;
}

/* The geometric mean of the peak and the level lies above the streaks, and below a lighter metal.
 * From there the threshold rises until it cuts through no other material, which shows in that a
 * lower one would add few voxels. Returns 0 if there is no such gap. */
static double find_gap(const search *work, double peak, double level) {
  double threshold = fmax(sqrt(peak * level), LEAST_THRESHOLD * level);
  while (threshold <= GREATEST_SHARE * peak &&
         count_above(work, threshold / GAP_STEP) > GAP_GROWTH * count_above(work, threshold)) {
    threshold *= GAP_STEP;
  }
  return threshold <= GREATEST_SHARE * peak ? threshold : 0;
}

static void choose_threshold(const search *work, outcome *found) {
  const cone_setting *given = &work->trial.scan->options->metal_threshold;
  for (int64_t index = 0; index < work->trial.voxel_count; ++index) {
    found->peak = fmax(found->peak, work->volume[index]);
  }
  found->level = cone_mass_quantile(work->volume, work->trial.voxel_count, INFINITY, LEVEL_MASS);
  found->threshold = given->value;
  if (!given->given && found->level > 0) {
    char text[NUMBER_SIZE]; /* it is used as it is printed, so that typing it changes nothing */
    cone_io_print(text, sizeof text, "%.*g", DIGITS, find_gap(work, found->peak, found->level));
    (void)cone_text_to_number(text, CONE_NUMBER_FINITE, &found->threshold, NULL);
  }
}

static void take_trace(void *user, int64_t view, const float *pixels) {
  const search *work = user;
  float *prior = work->priors + view * work->trial.view_pixels;
  const float grazing = 1e-3F * (float)work->trial.grid.spacing[0]; /* less is rounding */
  for (int64_t index = 0; index < work->trial.view_pixels; ++index) {
    prior[index] = pixels[index] > grazing ? -work->floor : work->floor;
  }
}

static void take_prior(void *user, int64_t view, const float *pixels) {
  const search *work = user;
  float *prior = work->priors + view * work->trial.view_pixels;
  for (int64_t index = 0; index < work->trial.view_pixels; ++index) {
    prior[index] = copysignf(fmaxf(pixels[index], 0) + work->floor, prior[index]);
  }
}

static double most_hidden(const search *work) {
  const cone_trial *trial = &work->trial;
  const int64_t columns = trial->detector.size[0];
  double most = 0;
  for (int64_t row = 0; row < trial->detector.size[1]; ++row) {
    double hidden = 0, seen = 1;
    for (int64_t k = 0; k < trial->view_count * columns; ++k) {
      const int64_t index = k / columns * trial->view_pixels + row * columns + k % columns;
      hidden += work->priors[index] < 0;
      seen += work->priors[index] > 0 && trial->views[index] > work->floor;
    }
    most = fmax(most, hidden / (hidden + seen));
  }
  return most;
}

/* Bridging reads only the pixels outside the trace, so the views can be bridged again in place. */
static cone_status improve_prior(search *work, double threshold, cone_error *error) {
  cone_trial *trial = &work->trial;
  const int64_t columns = trial->detector.size[0];
  for (int64_t first = 0; first < trial->view_count * trial->view_pixels; first += columns) {
    cone_bridge_trace(trial->views + first, work->priors + first, columns, work->floor);
  }
  CONE_TRY(cone_trial_reconstruct(trial, work->volume, error));
  const double level = cone_mass_quantile(work->volume, trial->voxel_count, threshold, 0.5);
  for (int64_t index = 0; index < trial->voxel_count; ++index) {
    const float value = work->volume[index];
    work->volume[index] = value < AIR_BELOW * level    ? 0
                          : value < KEPT_ABOVE * level ? (float)level
                                                       : value;
  }
  return cone_trial_project(trial, work->volume, take_prior, work, error);
}

/* Keeps the band of the priors' rows that the trace touches in any view. */
static cone_status keep_trace(search *work, cone_error *error) {
  cone_trial *trial = &work->trial;
  const int64_t columns = trial->detector.size[0], all = trial->detector.size[1];
  int64_t first = all - 1, last = 0;
  for (int64_t index = 0; index < trial->view_count * trial->view_pixels; ++index) {
    if (work->priors[index] < 0) {
      first = cone_min(first, index / columns % all);
      last = cone_max(last, index / columns % all);
    }
  }
  const int64_t rows = cone_max(last + 1 - first, 1), band = rows * columns;
  const int64_t count = (int64_t)(sizeof *work->trace / sizeof(float)) + trial->view_count * band;
  cone_trial_drop_views(trial);
  if (!(work->trace = (void *)cone_trial_allocate(trial, count, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  *work->trace = (cone_metal_trace){.bytes = count * (int64_t)sizeof(float),
                                    .turned = trial->turned,
                                    .factors = {trial->factors[0], trial->factors[1]},
                                    .columns = columns,
                                    .first_row = first,
                                    .rows = rows,
                                    .floor = work->floor};
  for (int64_t view = 0; view < trial->view_count; ++view) {
    memcpy(work->trace->priors + view * band, work->priors + (view * all + first) * columns,
           (size_t)band * sizeof(float));
  }
  return CONE_OK;
}

static cone_status find_metal(cone_scan *scan, search *work, outcome *found, cone_error *error) {
  cone_trial *trial = &work->trial;
  const cone_trial_request request = {.stage = "finding the metal",
                                      .steps = 3 + 2 * PRIOR_ROUNDS,
                                      .corrections = &scan->data.corrections,
                                      .width = WIDTH,
                                      .stacks = 1,
                                      .volumes = 1};
  CONE_TRY(cone_trial_open(trial, scan, &request, error));
  if (!(work->volume = cone_trial_allocate(trial, trial->voxel_count, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  CONE_TRY(cone_trial_reconstruct(trial, work->volume, error));
  choose_threshold(work, found);
  if (!(found->threshold > 0 && found->threshold <= found->peak)) {
    return CONE_OK;
  }
  work->floor = (float)(FLOOR_SHARE * trial->orbit.field_radius *
                        fmin(found->level > 0 ? found->level : INFINITY, found->threshold));
  cone_mask_above(work->volume, trial->grid.size, found->threshold, work->volume);
  CONE_TRY(cone_find_metal_voxels(trial, work->volume, found->threshold, &work->voxels, error));
  if (!(work->priors = cone_trial_allocate(trial, trial->view_count * trial->view_pixels, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  CONE_TRY(cone_trial_project(trial, work->volume, take_trace, work, error));
  found->hidden = most_hidden(work);
  for (int round = 0; round < PRIOR_ROUNDS; ++round) {
    CONE_TRY(improve_prior(work, found->threshold, error));
  }
  CONE_TRY(keep_trace(work, error));
  found->trace_bytes = work->trace->bytes;
  found->voxel_bytes = work->voxels->bytes;
  cone_trial_keep(trial, work->trace);
  cone_trial_keep(trial, work->voxels);
  return CONE_OK;
}

/* Gives each rank's scan the voxels and the trace, which the first rank has in `work`. */
static cone_status apply(cone_scan *scan, search *work, const outcome *found, cone_error *error) {
  cone_io_scan *data = &scan->data;
  if (!cone_io_is_first(&scan->host)) {
    work->voxels = cone_io_scan_allocate(data, found->voxel_bytes, 1, error);
    work->trace = cone_io_scan_allocate(data, found->trace_bytes, 1, error);
  }
  scan->metal = work->voxels;
  data->cache_bytes += found->voxel_bytes;
  cone_status status =
      cone_io_share(&scan->host, work->voxels && work->trace ? CONE_OK : CONE_OUT_OF_MEMORY,
                    work->voxels, found->voxel_bytes, error);
  if (status == CONE_OK) {
    status = cone_io_share(&scan->host, status, work->trace, found->trace_bytes, error);
  }
  if (status != CONE_OK) {
    cone_io_scan_release(data, work->trace);
    return status;
  }
  return cone_io_agree(&scan->host, cone_io_scan_bridge_trace(data, work->trace, error), error);
}

static cone_status tell(cone_scan *scan, outcome *found, cone_error *error) {
  const int is_typed = scan->options->metal_threshold.given;
  cone_log(&scan->host.logger, CONE_LOG_NOTICE,
           "metal: the densest voxel has %.3g /mm and the main material %.3g /mm%s", found->peak,
           found->level,
           found->trace_bytes ? ""
           : is_typed         ? "; nothing reaches `metal_threshold`, so the scan is left as it is"
                              : ", so the scan is left as it is; `metal_threshold` overrules this");
  if (found->hidden > MOST_HIDDEN) {
    cone_warn(&scan->host.logger, "metal-hides-object",
              "in some slices the metal hides %.0f %% of the rays through the object, so little of "
              "the rest can be restored there; a higher `metal_threshold` takes less for metal",
              100 * found->hidden);
  }
  if (is_typed) {
    return CONE_OK;
  }
  return found->trace_bytes
             ? cone_scan_tell_numbers(scan, "metal_threshold", &found->threshold, 1, DIGITS, error)
             : cone_scan_keep_estimate(scan, "metal_threshold", json_null(), error);
}

cone_status cone_scan_reduce_metal(cone_scan *scan, cone_error *error) {
  if (!scan->options->metal.given) {
    return CONE_OK;
  }
  search work = {0};
  outcome found = {0};
  cone_status status = scan->later_count
                           ? cone_error_set(error, CONE_UNSUPPORTED,
                                            "it takes one part of a connected scan at a time; give "
                                            "the path of that part's metadata")
                       : cone_io_is_first(&scan->host) ? find_metal(scan, &work, &found, error)
                                                       : CONE_OK;
  cone_trial_close(&work.trial);
  status = cone_io_share(&scan->host, status, &found, sizeof found, error);
  if (status == CONE_OK && found.trace_bytes > 0) {
    status = apply(scan, &work, &found, error);
  }
  return status == CONE_OK ? tell(scan, &found, error) : cone_io_blame("`metal`", status, error);
}
