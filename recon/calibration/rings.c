#include "conebeam/rings.h"

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/calibration/view_pass.h"

/* The share of the progress that reading takes, and the rows in one task. */
#define READING_SHARE 0.98

enum { BAND_ROWS = 32 };

static const cone_ring_settings defaults = {.struct_size = sizeof defaults, .window = 9};

typedef struct estimate {
  const cone_view_pass *pass;
  const cone_view_batch *batch;
  double *sums;  /* of all views */
  int64_t reach; /* of the median, to each side */
  float *rings;
} estimate;

void cone_default_ring_settings_sized(cone_ring_settings *settings, size_t size) {
  if (settings && size >= sizeof size) {
    cone_hal_copy_out(settings, size, &defaults, sizeof defaults);
    settings->struct_size = size;
  }
}

static void add_band(void *user, int64_t band, int32_t worker) {
  (void)worker;
  const estimate *e = user;
  const int64_t pixels = e->pass->columns * e->pass->rows;
  const int64_t first = band * BAND_ROWS * e->pass->columns;
  const int64_t end = cone_min(first + BAND_ROWS * e->pass->columns, pixels);
  for (int64_t view = 0; view < e->batch->count; ++view) {
    for (int64_t pixel = first; pixel < end; ++pixel) {
      e->sums[pixel] += e->batch->pixels[view * pixels + pixel];
    }
  }
}

static void add_batch(void *user, const cone_view_batch *batch) {
  estimate *e = user;
  e->batch = batch;
  cone_view_pass_run_tasks(e->pass, cone_divide_up(e->pass->rows, BAND_ROWS), add_band, e);
}

/* Of centre[-reach] to centre[reach]. */
static double median(const double *centre, int64_t reach) {
  double sorted[CONE_MAX_RING_WINDOW];
  for (int64_t count = 0; count <= 2 * reach; ++count) {
    const double value = centre[count - reach];
    int64_t place = count;
    for (; place > 0 && sorted[place - 1] > value; --place) {
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = value;
  }
  return sorted[reach];
}

static void map_row(void *user, int64_t row, int32_t worker) {
  (void)worker;
  const estimate *e = user;
  const int64_t columns = e->pass->columns;
  const double views = (double)cone_geometry_view_count(e->pass->setup.geometry);
  for (int64_t column = 0; column < columns; ++column) {
    /* The window narrows at the ends: a lopsided one would take a slope for a stripe. */
    const int64_t reach = cone_min(e->reach, cone_min(column, columns - 1 - column));
    const double *sum = e->sums + row * columns + column;
    const int64_t pixel =
        e->pass->setup.across ? column * e->pass->rows + row : row * columns + column;
    e->rings[pixel] = (float)((*sum - median(sum, reach)) / views);
  }
}

static cone_status make_map(cone_view_pass *pass, int32_t window, float *rings, cone_error *error) {
  estimate e = {.pass = pass, .reach = window / 2, .rings = rings};
  e.sums = cone_view_pass_allocate(pass, pass->columns * pass->rows, sizeof *e.sums, error);
  if (!e.sums) {
    return CONE_OUT_OF_MEMORY;
  }
  CONE_TRY(cone_view_pass_read(pass, NULL, cone_geometry_view_count(pass->setup.geometry),
                               READING_SHARE, add_batch, &e, error));
  cone_view_pass_run_tasks(pass, pass->rows, map_row, &e);
  (void)cone_view_pass_report(pass, 1, NULL); /* too late to cancel */
  return CONE_OK;
}

static cone_status check(const cone_ring_settings *settings, const float *rings,
                         cone_error *error) {
  if (settings->window < 3 || settings->window > CONE_MAX_RING_WINDOW ||
      settings->window % 2 == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the ring window is %d pixels; it must be odd, from 3 to %d",
                          settings->window, CONE_MAX_RING_WINDOW);
  }
  return rings ? CONE_OK
               : cone_error_set(error, CONE_INVALID_ARGUMENT, "the place for the ring map is NULL");
}

cone_status cone_estimate_rings(const cone_geometry *geometry, const cone_detector *detector,
                                const cone_source *source, const cone_ring_settings *settings,
                                float *rings, cone_error *error) {
  cone_ring_settings copy = defaults;
  CONE_TRY(cone_hal_copy_in(&copy, sizeof copy, settings ? settings : &defaults,
                            CONE_SIZE_THROUGH(cone_ring_settings, progress), "cone_ring_settings",
                            error));
  settings = &copy;
  CONE_TRY(check(settings, rings, error));
  cone_corrections early;
  CONE_TRY(cone_corrections_copy_in(settings->corrections, &early, error));
  early.rings = NULL;
  early.polynomial_terms = 0;
  const cone_view_pass_settings common = {&early, settings->threads, settings->host_memory,
                                          settings->allocator, settings->progress};
  cone_view_pass pass;
  cone_status status = cone_view_pass_open(&pass, geometry, detector, source, &common, error);
  if (status == CONE_OK) {
    status = make_map(&pass, settings->window, rings, error);
  }
  cone_view_pass_close(&pass);
  return status;
}
