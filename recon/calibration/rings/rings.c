/* The sums over all views from which stripes/map.c makes the ring map: of each pixel, of its
 * square, and of how far it stands out from its neighbours. */
#include "conebeam/rings.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/calibration/rings/ring_estimate.h"
#include "recon/calibration/rings/stripes.h"

/* The share of the progress that reading takes. */
#define READING_SHARE 0.98

enum { BAND_ROWS = 8 };

static const cone_ring_settings defaults = {.struct_size = sizeof defaults, .window = 9};

typedef struct cone_ring_estimate {
  cone_view_pass *pass, own_pass; /* the first points to the second */
  const cone_view_batch *batch;
  int64_t views_left; /* that have not been added */
  cone_stripes stripes;
} estimate;

void cone_default_ring_settings_sized(cone_ring_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, &defaults, sizeof defaults);
    settings->struct_size = size;
  }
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
                       float *restrict means, float *restrict squares, double *restrict sums,
                       float *restrict powers) {
  for (int64_t k = 0; k < count; ++k) {
    const float value = prominence_of(pixels + k, reach);
    const float deviation = value - means[k];
    means[k] += share * deviation;
    squares[k] += deviation * (value - means[k]);
    sums[k] += pixels[k];
    powers[k] += pixels[k] * pixels[k];
  }
}

/* A row's sums stay in the cache while the views of the batch are added to them. */
static void add_band(void *user, int64_t band, int32_t worker) {
  (void)worker;
  const estimate *e = user;
  const cone_stripes *s = &e->stripes;
  const int64_t columns = e->pass->columns, rows = e->pass->rows;
  for (int64_t row = band * BAND_ROWS; row < cone_min((band + 1) * BAND_ROWS, rows); ++row) {
    for (int64_t view = 0; view < e->batch->count; ++view) {
      const float share = 1 / (float)(e->batch->first + view + 1);
      for (int64_t column = 0, count; column < columns; column += count) {
        const int64_t reach = cone_reach_at(s->reach, columns, column), at = row * columns + column;
        count = reach == s->reach ? columns - 2 * reach : 1;
        add_pixels(e->batch->pixels + view * rows * columns + at, count, reach, share,
                   s->means + at, s->squares + at, s->sums + at, s->powers + at);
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

static cone_status allocate_sums(estimate *e, cone_error *error) {
  cone_view_pass *pass = e->pass;
  cone_stripes *s = &e->stripes;
  const int64_t pixels = pass->columns * pass->rows, lines = pass->columns * pass->settings.threads;
  if (!(s->sums = cone_view_pass_allocate(pass, pixels, sizeof *s->sums, error)) ||
      !(s->powers = cone_view_pass_allocate(pass, pixels, sizeof *s->powers, error)) ||
      !(s->means = cone_view_pass_allocate(pass, pixels, sizeof *s->means, error)) ||
      !(s->squares = cone_view_pass_allocate(pass, pixels, sizeof *s->squares, error)) ||
      !(s->lines =
            cone_view_pass_allocate(pass, CONE_STRIPE_LINES * lines, sizeof *s->lines, error)) ||
      !(s->kinds = cone_view_pass_allocate(pass, lines, sizeof *s->kinds, error))) {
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
                  .stripes = {.pass = &e->own_pass, .reach = settings->window / 2}};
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
  sums->stripes.rings = rings;
  sums->stripes.erratic = settings->erratic;
  pass->settings.progress = settings->progress;
  CONE_TRY(cone_view_pass_report(pass, READING_SHARE, error));
  cone_map_stripes(&sums->stripes);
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
