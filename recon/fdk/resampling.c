#include "recon/fdk/resampling.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/fdk/problem.h"
#include "recon/geometry/orbits/virtual_detector.h"

/* Along the axis, knots are at most this share of the detector's height apart. Shares that are
 * interpolated in this direction still add up to 1, so it only keeps them near the window. */
#define KNOT_HEIGHT (1.0 / 16)
/* Across the axis, they are at most this far apart, in units of the radius, for each detector
 * height over which a share passes from a view to its opposite. Tuned on simulated balls and rods,
 * to stay within 1e-3 of the exact shares' result. */
#define KNOT_WIDTH 0.12
/* Knots that are weighed together are taken to lie along the axis. They may lean by this angle,
 * which moves none by as much as a hundredth of a slice. */
#define GREATEST_LEAN 5e-5
/* A slab of a helix is at most this many detector heights thick. Each view is then read about one
 * and a half times, and the memory does not grow with the scan's length. */
#define SLAB_HEIGHTS 2

enum {
  SAMPLED_PARTS = 8,     /* of a virtual row, at whose ends the stored rows are looked up */
  LEAST_SLAB_SLICES = 64 /* a whole tile of any back end */
};

static void find_reach(cone_problem *problem) {
  cone_resampling *resampling = &problem->resampling;
  const cone_acquisition *acquisition = &problem->acquisition;
  double least = INFINITY, greatest = -INFINITY;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    for (int point = 0; point < 2 * (SAMPLED_PARTS + 1); ++point) {
      const int part = point / 2, row = point % 2 * (acquisition->rows - 1);
      double stored[2];
      cone_hal_meet_detector(&resampling->maps[k],
                             (acquisition->columns - 1.0) * part / SAMPLED_PARTS, row, 1, stored);
      least = fmin(least, row - stored[1]);
      greatest = fmax(greatest, row - stored[1]);
    }
  }
  /* A sixteenth more is for what bulges between the samples. */
  const double reach = ceil((greatest - least) * (0.5 + 1.0 / 16)) + HAL_RESAMPLING_REACH + 1;
  resampling->reach = (int32_t)fmin(reach, CONE_MAX_DETECTOR_SIZE);
  resampling->offset =
      resampling->reach < CONE_MAX_DETECTOR_SIZE ? (int32_t)round((least + greatest) / 2) : 0;
}

/* The field's rows take a voxel to the axis in mm. The helix's are in its own unit and angle. */
static void place_voxels(cone_problem *problem) {
  const cone_helix *helix = &problem->acquisition.helix;
  const double *from = problem->field.to_axis;
  const double sine = sin(helix->first_angle), cosine = cos(helix->first_angle);
  float *to = problem->resampling.helix.to_axis;
  for (int k = 0; k < 4; ++k) {
    to[k] = (float)((from[k] * cosine - from[8 + k] * sine) / helix->radius);
    to[4 + k] = (float)(from[4 + k] / helix->radius);
    to[8 + k] = (float)((from[k] * sine + from[8 + k] * cosine) / helix->radius);
  }
  problem->resampling.helix.is_square = hypotf(to[2], to[10]) <= GREATEST_LEAN * fabsf(to[6]);
}

/* The widest spacing of knots along an index, in steps of `factor`, that keeps within both bounds.
 */
static int32_t knot_spacing(const hal_helix *helix, int index, double width, double height,
                            int32_t factor) {
  const float *steps = helix->to_axis + index;
  const double most = fmin(width / hypotf(steps[0], steps[8]), height / fabsf(steps[4]));
  int32_t spacing = HAL_HELIX_WIDEST_KNOTS;
  while (spacing > 1 && spacing > most) {
    spacing /= factor;
  }
  return spacing;
}

static void choose_knots(cone_problem *problem) {
  const cone_helix *helix = &problem->acquisition.helix;
  hal_helix *model = &problem->resampling.helix;
  const double window = cone_helix_edge(helix, 1, 0) - cone_helix_edge(helix, 0, 0);
  const double width = KNOT_WIDTH * fmin(helix->overlap, HAL_HELIX_TAPER);
  /* A little more, so that a height of just 64 or 256 voxels is not decided by rounding. */
  const double height = 1.02 * KNOT_HEIGHT * window;
  model->knots[0] = (int32_t)cone_min(knot_spacing(model, 0, width, height, 2),
                                      knot_spacing(model, 1, width, height, 2));
  model->knots[1] =
      knot_spacing(model, 2, width, height, HAL_HELIX_WIDEST_KNOTS / HAL_HELIX_CLOSE_KNOTS);
  const double slices = fmin(SLAB_HEIGHTS * window / fabsf(model->to_axis[6]), CONE_MAX_GRID_SIZE);
  problem->resampling.most_slices = (int32_t)cone_round_up((int64_t)slices + 1, LEAST_SLAB_SLICES);
}

static int64_t count_taps(const cone_problem *problem) {
  return (int64_t)problem->columns + problem->ramp.padding;
}

/* The ramp's taps times their distance are -1 / (2 pi^2 k) on average, and these are the integral
 * of that. The value at 0 is the one that makes a sum over a logarithm's pole exact. */
static cone_status make_logarithm(cone_problem *problem, cone_error *error) {
  const int64_t count = count_taps(problem);
  double *taps = problem->resampling.logarithm =
      cone_hal_allocate(&problem->settings.allocator, (size_t)count * sizeof *taps, error);
  if (!taps) {
    return CONE_OUT_OF_MEMORY;
  }
  /* Any length will do. This one keeps the results small, and so their rounding. */
  const double unit = problem->columns / 4.0;
  for (int64_t k = 0; k < count; ++k) {
    taps[k] = -log((k ? (double)k : 1 / (2 * CONE_PI)) / unit) / (2 * CONE_PI * CONE_PI);
  }
  return CONE_OK;
}

static cone_status open_helix(cone_problem *problem, cone_error *error) {
  cone_resampling *resampling = &problem->resampling;
  if (problem->settings.motion) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "`motion` cannot be compensated in a helical scan");
  }
  resampling->helix = problem->acquisition.helix.model;
  place_voxels(problem);
  choose_knots(problem);
  if (!resampling->helix.has_opposites) {
    return CONE_OK; /* whole turns share the same rays, so their second terms cancel */
  }
  resampling->views_a_transform = cone_helix_views_a_transform(&problem->acquisition);
  return make_logarithm(problem, error);
}

cone_status cone_resampling_open(cone_problem *problem, const cone_geometry *geometry,
                                 cone_error *error) {
  const cone_acquisition *acquisition = &problem->acquisition;
  if (!acquisition->is_resampled) {
    return CONE_OK;
  }
  hal_resampling_map *maps = problem->resampling.maps = cone_hal_allocate(
      &problem->settings.allocator, (size_t)acquisition->view_count * sizeof *maps, error);
  if (!maps) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    maps[k] = cone_resampling_map(acquisition, geometry, k, &acquisition->views[k].pose);
  }
  find_reach(problem);
  return cone_is_helical(acquisition) ? open_helix(problem, error) : CONE_OK;
}

void cone_resampling_close(cone_problem *problem) {
  cone_hal_release(&problem->settings.allocator, problem->resampling.maps);
  cone_hal_release(&problem->settings.allocator, problem->resampling.logarithm);
  problem->resampling = (cone_resampling){0};
}

int64_t cone_resampling_bytes(const cone_problem *problem) {
  const int64_t per_view = sizeof(hal_resampling_map) + sizeof(double);
  const int64_t stations = problem->resampling.helix.station_count;
  return problem->resampling.maps ? problem->acquisition.view_count * per_view +
                                        stations * (int64_t)sizeof(hal_helix_station) +
                                        count_taps(problem) * (int64_t)sizeof(double)
                                  : 0;
}

/* A view's matrix measures depth in its own source's distance from the axis. */
static double distance_factor(const cone_acquisition *acquisition, int64_t view) {
  return acquisition->helix.radius / acquisition->views[view].sid;
}

hal_helix_layer cone_ramp_layer(const cone_problem *problem, int64_t view) {
  const cone_acquisition *acquisition = &problem->acquisition;
  const float place = (float)acquisition->helix.places[view];
  return (hal_helix_layer){
      .stations = {place, place},
      .factor = (float)(acquisition->views[view].gap * distance_factor(acquisition, view))};
}

int cone_hilbert_layer(const cone_problem *problem, int64_t view, hal_helix_layer *layer) {
  const cone_acquisition *acquisition = &problem->acquisition;
  const int64_t step = problem->resampling.views_a_transform, last = acquisition->view_count - 1;
  if (!step || view % step != step / 2) {
    return 0;
  }
  const double *places = acquisition->helix.places;
  const double from = view >= step ? (places[view - step] + places[view]) / 2 : places[0];
  const double to = view + step <= last ? (places[view] + places[view + step]) / 2 : places[last];
  *layer = (hal_helix_layer){
      .is_hilbert = 1,
      .stations = {(float)fmin(from, to), (float)fmax(from, to)},
      .factor = (float)(acquisition->helix.step[0] * distance_factor(acquisition, view))};
  return 1;
}
