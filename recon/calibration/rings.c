/* The ring map, row by row:
 * 1. Reading sums the views, and the variance of how far each pixel stands out from its neighbours.
 * 2. A pixel is erratic if that variance is far above its neighbours'. No fixed offset corrects it.
 * 3. The map is the mean less its running median. Erratic pixels and strong stripes are bridged
 *    first, since on a slope they would shift the median and so make new rings beside them.
 */
#include "conebeam/rings.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/calibration/ring_estimate.h"
#include "recon/calibration/view_pass.h"

/* The share of the progress that reading takes, and the rows in one task. */
#define READING_SHARE 0.98

/* The variance of an erratic pixel is above this floor, in line integrals squared, and this many
 * times the usual one on each side. A bead that dwells at the end of its track reaches about 5. */
#define ERRATIC_FLOOR 1e-4
#define ERRATIC_RATIO 25.0
/* A variance below this share of a nearby one may be a mere effect of that one. */
#define NEARBY_SHARE 0.2
/* An erratic pixel that stays is corrected by its mean offset less this many deviations. */
#define SPARED_DEVIATIONS 2.0
/* A strong stripe is this many times the usual difference between neighbours. */
#define STRONG_RATIO 6.0

/* In fewer views, one sharp edge that passes a pixel gives it such a variance. */
enum { LEAST_VIEWS = 40 };

enum { BAND_ROWS = 8, USUAL_PIXELS = 17 };

typedef enum pixel_kind {
  STEADY = 0,
  STRONG,  /* steady, and a strong stripe */
  ERRATIC, /* to be interpolated in every view */
  SPARED   /* erratic, but it may be the object, or the caller takes no list of such pixels */
} pixel_kind;

static const cone_ring_settings defaults = {.struct_size = sizeof defaults, .window = 9};

typedef struct cone_ring_estimate {
  cone_view_pass *pass, own_pass; /* the first points to the second */
  const cone_view_batch *batch;
  int64_t views_left;     /* that have not been added */
  double *sums;           /* of all views */
  float *means, *squares; /* of how far a pixel stands out */
  int64_t reach;          /* of the median, to each side */
  double axis;            /* its column */
  double *lines;          /* two rows for each worker */
  uint8_t *kinds;         /* a row of pixel_kind for each worker */
  float *rings;
  uint8_t *erratic;
} estimate;

void cone_default_ring_settings_sized(cone_ring_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, &defaults, sizeof defaults);
    settings->struct_size = size;
  }
}

/* The window narrows at the ends: a lopsided one would take a slope for a stripe. */
static int64_t reach_at(const estimate *e, int64_t column) {
  return cone_min(e->reach, cone_min(column, e->pass->columns - 1 - column));
}

/* How far a pixel lies outside the range of the two that are `reach` away. An edge gives 0. */
static float prominence_of(const float *pixel, int64_t reach) {
  const float left = pixel[-reach], right = pixel[reach];
  const float low = left < right ? left : right, high = left > right ? left : right;
  const float raised = *pixel > low ? *pixel : low;
  return *pixel - (raised < high ? raised : high);
}

/* Adds `count` pixels of one view, which all have the same reach. `share` is one over the number of
 * views so far. Welford's method keeps the means and the sums of squared deviations. */
static void add_pixels(const float *restrict pixels, int64_t count, int64_t reach, float share,
                       float *restrict means, float *restrict squares, double *restrict sums) {
  for (int64_t k = 0; k < count; ++k) {
    const float value = prominence_of(pixels + k, reach);
    const float deviation = value - means[k];
    means[k] += share * deviation;
    squares[k] += deviation * (value - means[k]);
    sums[k] += pixels[k];
  }
}

/* A row's sums stay in the cache while the views of the batch are added to them. */
static void add_band(void *user, int64_t band, int32_t worker) {
  (void)worker;
  const estimate *e = user;
  const int64_t columns = e->pass->columns, rows = e->pass->rows;
  for (int64_t row = band * BAND_ROWS; row < cone_min((band + 1) * BAND_ROWS, rows); ++row) {
    for (int64_t view = 0; view < e->batch->count; ++view) {
      const float share = 1 / (float)(e->batch->first + view + 1);
      for (int64_t column = 0, count; column < columns; column += count) {
        const int64_t reach = reach_at(e, column), at = row * columns + column;
        count = reach == e->reach ? columns - 2 * reach : 1;
        add_pixels(e->batch->pixels + view * rows * columns + at, count, reach, share,
                   e->means + at, e->squares + at, e->sums + at);
      }
    }
  }
}

static void add_batch(void *user, const cone_view_batch *batch) {
  estimate *e = user;
  e->batch = batch;
  e->views_left -= batch->count;
  cone_view_pass_run_tasks(batch->pass, cone_divide_up(e->pass->rows, BAND_ROWS), add_band, e);
}

/* Of at most CONE_MAX_RING_WINDOW values; 0 of none. */
static double median(const double *values, int64_t count) {
  double sorted[CONE_MAX_RING_WINDOW];
  for (int64_t k = 0; k < count; ++k) {
    int64_t place = k;
    for (; place > 0 && sorted[place - 1] > values[k]; --place) {
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = values[k];
  }
  return count > 0 ? sorted[count / 2] : 0;
}

/* Of the values from `first` to `last` that the row has. */
static double largest(const double *values, int64_t columns, int64_t first, int64_t last) {
  double most = 0;
  for (int64_t k = cone_max(first, 0); k <= cone_min(last, columns - 1); ++k) {
    most = fmax(most, values[k]);
  }
  return most;
}

/* A thin wall or a wire that circles close about the axis varies as an erratic pixel does, but it
 * does so on both sides of the axis. */
static pixel_kind classify(const estimate *e, const double *variances, int64_t column) {
  const int64_t columns = e->pass->columns, near = 2 * e->reach;
  const double own = variances[column];
  if (!(own > ERRATIC_FLOOR)) {
    return STEADY;
  }
  const int64_t side = cone_min(cone_max(USUAL_PIXELS, 2 * near), CONE_MAX_RING_WINDOW);
  const int64_t left = cone_min(side, column), right = cone_min(side, columns - 1 - column);
  const double usual =
      fmax(median(variances + column - left, left), median(variances + column + 1, right));
  if (own < ERRATIC_RATIO * usual ||
      own < NEARBY_SHARE * largest(variances, columns, column - near, column + near)) {
    return STEADY;
  }
  const int64_t mirror = llround(2 * e->axis) - column;
  const int is_mirrored =
      largest(variances, columns, mirror - near, mirror + near) > NEARBY_SHARE * own;
  const int has_views = cone_geometry_view_count(e->pass->setup.geometry) >= LEAST_VIEWS;
  return e->erratic && !is_mirrored && has_views ? ERRATIC : SPARED;
}

/* Replaces each run of pixels that are not steady by the line between its neighbours. */
static void bridge(double *values, const uint8_t *kinds, int64_t columns) {
  for (int64_t column = 1, before = 0; column < columns; ++column) {
    if (kinds[column] == STEADY) {
      for (int64_t k = before + 1; k < column; ++k) {
        values[k] = values[before] + (values[column] - values[before]) * (double)(k - before) /
                                         (double)(column - before);
      }
      before = column;
    }
  }
}

/* Whether a sum stands out from its running median by far more than the slope and the noise. */
static int is_strong(const double *sum, int64_t reach) {
  double steps[CONE_MAX_RING_WINDOW];
  for (int64_t k = 0; k < 2 * reach; ++k) {
    steps[k] = fabs(sum[k - reach + 1] - sum[k - reach]);
  }
  return fabs(*sum - median(sum - reach, 2 * reach + 1)) > STRONG_RATIO * median(steps, 2 * reach);
}

static void map_row(void *user, int64_t row, int32_t worker) {
  const estimate *e = user;
  const int64_t columns = e->pass->columns;
  const double views = (double)cone_geometry_view_count(e->pass->setup.geometry);
  const double *sums = e->sums + row * columns;
  double *variances = e->lines + 2 * columns * worker, *bridged = variances + columns;
  uint8_t *kinds = e->kinds + columns * worker;
  for (int64_t column = 0; column < columns; ++column) {
    variances[column] = e->squares[row * columns + column] / views;
    bridged[column] = sums[column];
  }
  for (int64_t column = 0; column < columns; ++column) {
    const pixel_kind kind = classify(e, variances, column);
    kinds[column] =
        (uint8_t)(kind == STEADY && is_strong(sums + column, reach_at(e, column)) ? STRONG : kind);
  }
  bridge(bridged, kinds, columns);
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t reach = reach_at(e, column);
    const int64_t pixel =
        e->pass->setup.across ? column * e->pass->rows + row : row * columns + column;
    /* An erratic pixel will be interpolated between its neighbours, stripes and all. */
    const double sum = kinds[column] == ERRATIC ? bridged[column] : sums[column];
    const double offset = (sum - median(bridged + column - reach, 2 * reach + 1)) / views;
    const double spared = kinds[column] == SPARED ? SPARED_DEVIATIONS * sqrt(variances[column]) : 0;
    e->rings[pixel] = (float)copysign(fmax(fabs(offset) - spared, 0), offset);
    if (e->erratic) {
      e->erratic[pixel] = kinds[column] == ERRATIC;
    }
  }
}

static cone_status allocate_sums(estimate *e, cone_error *error) {
  cone_view_pass *pass = e->pass;
  const int64_t pixels = pass->columns * pass->rows, lines = pass->columns * pass->settings.threads;
  if (!(e->sums = cone_view_pass_allocate(pass, pixels, sizeof *e->sums, error)) ||
      !(e->means = cone_view_pass_allocate(pass, pixels, sizeof *e->means, error)) ||
      !(e->squares = cone_view_pass_allocate(pass, pixels, sizeof *e->squares, error)) ||
      !(e->lines = cone_view_pass_allocate(pass, 2 * lines, sizeof *e->lines, error)) ||
      !(e->kinds = cone_view_pass_allocate(pass, lines, sizeof *e->kinds, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  return CONE_OK;
}

static cone_status check(const cone_ring_settings *settings, cone_error *error) {
  if (settings->window < 3 || settings->window > CONE_MAX_RING_WINDOW ||
      settings->window % 2 == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the ring window is %d pixels; it must be odd, from 3 to %d",
                          settings->window, CONE_MAX_RING_WINDOW);
  }
  return CONE_OK;
}

cone_status cone_ring_estimate_open(const cone_geometry *geometry, const cone_detector *detector,
                                    const cone_source *source, const cone_ring_settings *settings,
                                    cone_ring_estimate **opened, cone_error *error) {
  *opened = NULL;
  CONE_TRY(check(settings, error));
  cone_corrections early;
  CONE_TRY(cone_corrections_copy_in(settings->corrections, &early, error));
  early.rings = NULL;
  early.polynomial_terms = 0;
  const cone_view_pass_settings common = {&early, settings->threads, settings->host_memory,
                                          settings->allocator, settings->progress};
  cone_view_pass pass;
  const cone_status status = cone_view_pass_open(&pass, geometry, detector, source, &common, error);
  estimate *e = status == CONE_OK ? cone_view_pass_allocate(&pass, 1, sizeof *e, error) : NULL;
  if (!e) {
    cone_view_pass_close(&pass);
    return status == CONE_OK ? CONE_OUT_OF_MEMORY : status;
  }
  *e = (estimate){.pass = &e->own_pass,
                  .own_pass = pass,
                  .views_left = cone_geometry_view_count(geometry),
                  .reach = settings->window / 2};
  *opened = e;
  return allocate_sums(e, error);
}

cone_batch_observer cone_ring_estimate_observer(cone_ring_estimate *sums) {
  return (cone_batch_observer){sums, add_batch};
}

int cone_ring_estimate_is_fed(const cone_ring_estimate *sums) {
  return sums->views_left == 0;
}

int64_t cone_ring_estimate_bytes(const cone_ring_estimate *sums) {
  return sums->pass->bytes;
}

cone_status cone_ring_estimate_map(cone_ring_estimate *sums, const cone_geometry *geometry,
                                   const cone_ring_settings *settings, float *rings,
                                   cone_error *error) {
  cone_view_pass *pass = sums->pass;
  const cone_detector detector = pass->setup.detector;
  const int across = pass->setup.across;
  CONE_TRY(
      cone_detector_pose_find(geometry, &detector, &pass->settings.allocator, &pass->setup, error));
  pass->setup.across = across; /* the sums were taken that way round */
  double axis[2];
  cone_detector_pose_axis_pixel(&pass->setup, 0, (cone_pose_change){0}, axis);
  sums->axis = fmin(fmax(axis[across], -CONE_MAX_DETECTOR_SIZE), CONE_MAX_DETECTOR_SIZE);
  sums->rings = rings;
  sums->erratic = settings->erratic;
  pass->settings.progress = settings->progress;
  CONE_TRY(cone_view_pass_report(pass, READING_SHARE, error));
  cone_view_pass_run_tasks(pass, pass->rows, map_row, sums);
  (void)cone_view_pass_report(pass, 1, NULL); /* too late to cancel */
  return CONE_OK;
}

void cone_ring_estimate_close(cone_ring_estimate *sums) {
  if (sums) {
    cone_view_pass pass = sums->own_pass; /* a copy, since closing it frees `sums` */
    cone_view_pass_close(&pass);
  }
}

cone_status cone_estimate_rings(const cone_geometry *geometry, const cone_detector *detector,
                                const cone_source *source, const cone_ring_settings *settings,
                                float *rings, cone_error *error) {
  cone_ring_settings copy = defaults;
  CONE_TRY(cone_hal_copy_in(&copy, sizeof copy, settings ? settings : &defaults,
                            CONE_SIZE_THROUGH(cone_ring_settings, progress), "cone_ring_settings",
                            error));
  if (!rings) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the ring map is NULL");
  }
  estimate *e;
  cone_status status = cone_ring_estimate_open(geometry, detector, source, &copy, &e, error);
  if (status == CONE_OK) {
    status = cone_view_pass_read(e->pass, NULL, e->views_left, READING_SHARE, add_batch, e, error);
  }
  if (status == CONE_OK) {
    status = cone_ring_estimate_map(e, geometry, &copy, rings, error);
  }
  cone_ring_estimate_close(e);
  return status;
}
