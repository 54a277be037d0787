/* The ring map is what the mean view has that is not the object's. Each step runs over all rows.
 *
 * 1. Erratic pixels are found and bridged, and wide stripes with sharp sides are taken out.
 * 2. In a full turn, so are wide stripes of any shape.
 * 3. What is left is smoothed across the axis: by a running median, which keeps edges, and then by
 * a running mean, as far as that changes it by no more than the detector's pattern.
 * 4. What the smoothing took away is added to the map, but for features that stand out from the
 *    pattern at the same distance on both sides of the axis. Those are the object's.
 *
 * The constants were tuned on the measured cylinder and neutron sinogram, and on simulated tubes.
 */
#include <string.h>

#include "recon/calibration/rings/stripes.h"

/* An erratic pixel that stays is corrected by its mean offset less this many deviations. */
#define SPARED_DEVIATIONS 2.0
/* A strong stripe is this many times the usual difference between neighbours. */
#define STRONG_RATIO 6.0
/* A turn is full if it has at most this many views too few or too many. */
#define FULL_TURN_STEPS 2.5
/* The image of a pixel is sought this far from the axis at least, so that it is another pixel. */
#define LEAST_DISTANCE 1.5

/* The rows to each side that are averaged to tell a feature from the pattern. */
enum { FEATURE_ROWS = 3, NOISE_BLOCK = 16 };

/* Each is a range over which a weight goes from 0 to 1. The first two are in deviations of the
 * pattern, and the third is a feature's image over the feature. */
static const double beyond_pattern[2] = {2, 3}, stands_out[2] = {2.5, 4},
                    has_image[2] = {0.25, 0.5};

static double rise(double value, double unit, const double range[2]) {
  return value >= range[1] * unit   ? 1
         : value <= range[0] * unit ? 0
                                    : (value / unit - range[0]) / (range[1] - range[0]);
}

static double *line_of(const cone_stripes *s, int32_t worker, int64_t line) {
  return s->lines + ((int64_t)worker * CONE_STRIPE_LINES + line) * s->pass->columns;
}

static int64_t stored_at(const cone_stripes *s, int64_t column, int64_t row) {
  return s->pass->setup.across ? column * s->pass->rows + row : row * s->pass->columns + column;
}

/* Replaces each run of pixels of one kind by the line between its neighbours. */
static void bridge(double *values, const uint8_t *kinds, cone_pixel_kind kind, int64_t columns) {
  for (int64_t column = 1, before = 0; column < columns; ++column) {
    if (kinds[column] != kind) {
      for (int64_t k = before + 1; k < column; ++k) {
        values[k] = values[before] + (values[column] - values[before]) * (double)(k - before) /
                                         (double)(column - before);
      }
      before = column;
    }
  }
}

/* Step 1. It turns the sums into the mean view, and the powers into each pixel's allowance: what
 * stays of its offset. */
static void take_out_erratic_and_sharp(void *user, int64_t row, int32_t worker) {
  const cone_stripes *s = user;
  const int64_t columns = s->pass->columns;
  double *mean = s->sums + row * columns, *variances = line_of(s, worker, 0);
  double *stripes = line_of(s, worker, 1), *work = line_of(s, worker, 2);
  uint8_t *kinds = s->kinds + columns * worker;
  for (int64_t column = 0; column < columns; ++column) {
    mean[column] /= s->views;
    variances[column] = s->squares[row * columns + column] / s->views;
    stripes[column] = 0;
  }
  cone_find_erratic(s, row, variances, work, kinds);
  /* An erratic pixel will be interpolated between its neighbours, stripes and all. */
  bridge(mean, kinds, CONE_PIXEL_ERRATIC, columns);
  cone_find_sharp_stripes(s, row, work, stripes);
  for (int64_t column = 0; column < columns; ++column) {
    const int is_spared = kinds[column] == CONE_PIXEL_SPARED;
    s->powers[row * columns + column] =
        is_spared ? (float)(SPARED_DEVIATIONS * sqrt(variances[column])) : 0;
    stripes[column] = is_spared ? 0 : stripes[column];
    mean[column] -= stripes[column];
    s->rings[stored_at(s, column, row)] = (float)stripes[column];
    if (s->erratic) {
      s->erratic[stored_at(s, column, row)] = kinds[column] == CONE_PIXEL_ERRATIC;
    }
  }
}

/* Whether a value stands out from its running median by far more than the slope and the noise. */
static int is_strong(const double *value, int64_t reach) {
  double steps[CONE_MAX_RING_WINDOW];
  for (int64_t k = 0; k < 2 * reach; ++k) {
    steps[k] = fabs(value[k - reach + 1] - value[k - reach]);
  }
  return fabs(*value - cone_row_median(value - reach, 2 * reach + 1)) >
         STRONG_RATIO * cone_row_median(steps, 2 * reach);
}

static void running_mean(const double *values, int64_t columns, int64_t reach, double *means) {
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t own = cone_reach_at(reach, columns, column);
    double sum = 0;
    for (int64_t k = column - own; k <= column + own; ++k) {
      sum += values[k];
    }
    means[column] = sum / (double)(2 * own + 1);
  }
}

/* Steps 2 and 3. It leaves what the median takes away in the means, and what the running mean then
 * would in the squares. Strong stripes are bridged first, since on a slope they would shift the
 * median and so make new rings beside them. */
static void smooth_row(void *user, int64_t row, int32_t worker) {
  const cone_stripes *s = user;
  const int64_t columns = s->pass->columns, start = row * columns;
  double *mean = line_of(s, worker, 0), *bridged = line_of(s, worker, 1);
  double *medians = line_of(s, worker, 2), *smooth = line_of(s, worker, 3);
  uint8_t *kinds = s->kinds + columns * worker;
  memset(bridged, 0, (size_t)columns * sizeof *bridged);
  if (s->is_full_turn) {
    cone_find_lopsided_stripes(s, row, medians, bridged);
  }
  for (int64_t column = 0; column < columns; ++column) {
    s->rings[stored_at(s, column, row)] += (float)bridged[column];
    bridged[column] = mean[column] = s->sums[start + column] - bridged[column];
  }
  for (int64_t column = 0; column < columns; ++column) {
    const int stands = s->powers[start + column] > 0 ||
                       is_strong(mean + column, cone_reach_at(s->reach, columns, column));
    kinds[column] = stands ? CONE_PIXEL_STRONG : CONE_PIXEL_STEADY;
  }
  bridge(bridged, kinds, CONE_PIXEL_STRONG, columns);
  for (int64_t column = 0; column < columns; ++column) {
    medians[column] = cone_running_median(bridged, columns, column, s->reach);
  }
  running_mean(medians, columns, (3 * s->reach + 1) / 4, bridged);
  running_mean(bridged, columns, (3 * s->reach + 1) / 4, smooth);
  for (int64_t column = 0; column < columns; ++column) {
    s->means[start + column] = (float)(mean[column] - medians[column]);
    s->squares[start + column] = (float)(medians[column] - smooth[column]);
  }
}

/* Of a place on the detector, which is not negative. llround would be a call. */
static int64_t nearest(double place) {
  return ((int64_t)(2 * place) + 1) / 2;
}

/* The mean of an image over the rows about a pixel. */
static double along_axis(const cone_stripes *s, const float *image, int64_t column, int64_t row) {
  const int64_t first = cone_max(row - FEATURE_ROWS, 0);
  const int64_t last = cone_min(row + FEATURE_ROWS, s->pass->rows - 1);
  float sum = 0;
  for (int64_t k = first; k <= last; ++k) {
    sum += image[k * s->pass->columns + column];
  }
  return sum / (double)(last - first + 1);
}

/* The larger of the two features, times `sign`, that lie about `distance` from the axis. */
static double feature_at(const cone_stripes *s, const float *features, int64_t column, int64_t row,
                         double distance, double sign) {
  double point[2];
  if (!cone_across_axis(s, column, row, distance, point)) {
    return 0;
  }
  return fmax(sign * along_axis(s, features, (int64_t)floor(point[0]), nearest(point[1])),
              sign * along_axis(s, features, (int64_t)ceil(point[0]), nearest(point[1])));
}

/* From 0 for the detector's pattern to 1 for the object. `noise` is that of a feature. */
static double object_share(const cone_stripes *s, const float *features, int64_t column,
                           int64_t row, double noise) {
  const double feature = along_axis(s, features, column, row), size = fabs(feature);
  if (size <= stands_out[0] * noise) {
    return 0;
  }
  const double own = (double)column - cone_axis_column(s, row), sign = copysign(1, feature);
  const double distance = copysign(fmax(fabs(own), LEAST_DISTANCE), own);
  double image = fmin(size, feature_at(s, features, column, row, -distance, sign));
  if (distance != own) {
    image = fmin(image, feature_at(s, features, column, row, distance, sign));
  }
  return rise(image, noise, stands_out) * rise(image, size, has_image);
}

/* Sets samples of the pattern in one row, and in the mean of the rows about it. The object nearly
 * drops out of third differences, and out of the difference between a pixel and its image. */
static void sample_pattern(const cone_stripes *s, int64_t row, double *single, double *averaged) {
  const int64_t columns = s->pass->columns;
  const double axis = cone_axis_column(s, row);
  for (int64_t column = 0; column < columns; ++column) {
    const double *mean = s->sums + row * columns + cone_min(column, columns - 4);
    single[column] = columns < 4 ? 0 : (mean[3] - mean[0] - 3 * (mean[2] - mean[1])) / sqrt(20);
    averaged[column] = along_axis(s, s->means, column, row);
    double point[2];
    if (cone_across_axis(s, column, row, axis - (double)column, point)) {
      const int64_t i = nearest(point[0]), j = nearest(point[1]);
      averaged[column] += along_axis(s, s->squares, column, row) - along_axis(s, s->squares, i, j);
      averaged[column] = (averaged[column] - along_axis(s, s->means, i, j)) / sqrt(2);
    }
  }
}

/* Step 4. */
static void map_row(void *user, int64_t row, int32_t worker) {
  const cone_stripes *s = user;
  const int64_t columns = s->pass->columns;
  double *single = line_of(s, worker, 0), *averaged = line_of(s, worker, 1);
  sample_pattern(s, row, single, averaged);
  double pattern = 0, noise = 0;
  for (int64_t column = 0, at = row * columns; column < columns; ++column, ++at) {
    if (column % NOISE_BLOCK == 0) {
      pattern = cone_row_noise(single, columns, column + NOISE_BLOCK / 2);
      noise = cone_row_noise(averaged, columns, column + NOISE_BLOCK / 2);
    }
    const double kept = fmax(rise(fabsf(s->squares[at]), pattern, beyond_pattern),
                             object_share(s, s->squares, column, row, noise));
    const double offset = (s->means[at] + s->squares[at] * (1 - kept)) *
                          (1 - object_share(s, s->means, column, row, noise));
    s->rings[stored_at(s, column, row)] +=
        (float)copysign(fmax(fabs(offset) - s->powers[at], 0), offset);
  }
}

static double within_reason(double pixels) {
  return fmin(fmax(pixels, -CONE_MAX_DETECTOR_SIZE), CONE_MAX_DETECTOR_SIZE);
}

static void find_axis(cone_stripes *s) {
  const cone_detector_pose *setup = &s->pass->setup;
  const int across = setup->across;
  const cone_pose pose = cone_detector_pose_in_view(setup, 0, (cone_pose_change){0});
  const cone_vector higher = cone_step(setup->isocentre, cone_length(pose.along), setup->frame.z);
  double centre[2], above[2];
  cone_detector_pose_project(setup, &pose, setup->isocentre, centre);
  cone_detector_pose_project(setup, &pose, higher, above);
  s->axis[0] = within_reason(centre[across]);
  s->axis[1] = within_reason(centre[1 - across]);
  s->slant =
      within_reason((above[across] - centre[across]) / (above[1 - across] - centre[1 - across]));
  s->aspect = setup->detector.spacing[across] / setup->detector.spacing[1 - across];
}

/* Whether the views cover every side alike, as far as the mean of their directions tells. One view
 * too many or too few leaves a mean of about one over their number. */
static int is_full_turn(const cone_stripes *s) {
  double x = 0, y = 0;
  for (int64_t view = 0; view < (int64_t)s->views; ++view) {
    x += cos(cone_detector_pose_angle(&s->pass->setup, view));
    y += sin(cone_detector_pose_angle(&s->pass->setup, view));
  }
  return hypot(x, y) < fmin(FULL_TURN_STEPS, s->views / 100);
}

void cone_map_stripes(cone_stripes *stripes) {
  const cone_view_pass *pass = stripes->pass;
  stripes->views = (double)cone_geometry_view_count(pass->setup.geometry);
  stripes->is_full_turn = is_full_turn(stripes) && !pass->setup.is_helical;
  find_axis(stripes);
  cone_view_pass_run_tasks(pass, pass->rows, take_out_erratic_and_sharp, stripes);
  cone_view_pass_run_tasks(pass, pass->rows, smooth_row, stripes);
  cone_view_pass_run_tasks(pass, pass->rows, map_row, stripes);
}
