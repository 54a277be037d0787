#include "recon/checks/view_check.h"

#include <math.h>

#include "hal/base.h"
#include "hal/os/memory.h"

enum {
  MOST_WHOLE_VIEWS = 720, /* that it reads for itself */
  BAND_ROWS = 8,
  TYPICAL_VIEWS = 5,
  LEAST_COLUMNS = 16 /* a narrower view has no margins to speak of */
};

/* An axis further than this share of the width from the middle makes a half-fan scan. */
#define LEAST_OFFSET 0.01

cone_view_pass_settings cone_pass_settings_of(const cone_fdk_settings *settings) {
  return (cone_view_pass_settings){settings->corrections, settings->threads, settings->host_memory,
                                   settings->allocator, settings->progress};
}

static void digest(const cone_view_check *check, const void *readings, const float *line_integrals,
                   int64_t rows, int64_t read_rows, cone_digest *result) {
  const cone_view_pass *pass = &check->pass;
  cone_digest_readings(readings, pass->source.type, pass->columns * read_rows, result);
  cone_digest_line_integrals(line_integrals, pass->columns, rows, result);
  result->is_taken = 1;
}

static int see(void *user, const cone_seen_view *view) {
  cone_view_check *check = user;
  cone_digest *whole = &check->wholes[view->index];
  digest(check, view->readings, view->line_integrals, view->rows, view->rows, whole);
  cone_measure_margins(view->line_integrals, view->columns, view->rows,
                       &check->margins[view->index]);
  return check->typical.is_taken && cone_view_is_useless(whole, &check->typical);
}

void cone_view_check_lend(cone_view_check *check, cone_view_pass_settings *settings,
                          cone_view_observer *observer) {
  *settings = check->pass.settings;
  settings->host_memory = cone_max(settings->host_memory - check->pass.bytes, 1);
  *observer = (cone_view_observer){.user = check, .see = see};
}

typedef struct reading {
  cone_view_check *check;
  hal_range rows, read_rows;
  int64_t first, slot_size; /* each worker has its line integrals, then its readings */
  float *slots;
} reading;

static cone_status read_one(void *user, int64_t index, int32_t worker, cone_error *error) {
  const reading *work = user;
  cone_view_check *check = work->check;
  const cone_view_pass *pass = &check->pass;
  const int64_t view = check->views[work->first + index];
  float *pixels = work->slots + 2 * work->slot_size * worker, *readings = pixels + work->slot_size;
  CONE_TRY(cone_corrector_read(&pass->corrector, &pass->source, view, work->rows, readings, pixels,
                               error));
  if (work->rows.count == pass->rows) {
    see(check, &(cone_seen_view){.index = view,
                                 .readings = readings,
                                 .line_integrals = pixels,
                                 .columns = pass->columns,
                                 .rows = pass->rows});
  } else {
    digest(check, readings, pixels, work->rows.count, work->read_rows.count, &check->bands[view]);
  }
  return CONE_OK;
}

/* Digests the central `rows` of the first `count` of check->views. The buffers are given back,
 * since the pass that the observer is lent to needs the same budget. */
static cone_status read_views(cone_view_check *check, int64_t count, int64_t rows,
                              cone_error *error) {
  cone_view_pass *pass = &check->pass;
  reading work = {.check = check, .rows = {(int32_t)((pass->rows - rows) / 2), (int32_t)rows}};
  work.read_rows = cone_corrector_widen(&pass->corrector, work.rows, pass->corrector.halo);
  work.slot_size = pass->columns * work.read_rows.count;
  const int64_t view_bytes = 2 * work.slot_size * (int64_t)sizeof(float);
  const int64_t fitting = (pass->settings.host_memory - pass->bytes) / view_bytes;
  const int64_t at_once =
      pass->source.serial ? 1 : cone_max(cone_min(fitting, pass->settings.threads), 1);
  if (!(work.slots = cone_hal_allocate(&pass->settings.allocator, at_once * view_bytes, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_status status = CONE_OK;
  const int64_t round = cone_view_pass_round(at_once, count);
  for (; status == CONE_OK && work.first < count; work.first += round) {
    const double fraction = check->typical.is_taken ? (double)work.first / (double)count : 0;
    if ((status = cone_view_pass_report(pass, fraction, error)) == CONE_OK) {
      cone_hal_pool_start(pass->pool, cone_min(round, count - work.first), (int32_t)at_once,
                          read_one, &work);
      status = cone_hal_pool_finish(pass->pool, error);
    }
  }
  cone_hal_release(&pass->settings.allocator, work.slots);
  return status;
}

/* Lists `wanted` evenly spread views, less those that have been read. Returns their number. */
static int64_t list_unread(cone_view_check *check, int64_t wanted) {
  int64_t count = 0;
  wanted = cone_min(wanted, check->view_count);
  for (int64_t k = 0; k < wanted; ++k) {
    const int64_t view = (2 * k + 1) * check->view_count / (2 * wanted);
    if (!check->wholes[view].is_taken) {
      check->views[count++] = view;
    }
  }
  return count;
}

static cone_status find_typical_view(cone_view_check *check, cone_error *error) {
  const int64_t count = list_unread(check, TYPICAL_VIEWS);
  CONE_TRY(read_views(check, count, check->pass.rows, error));
  for (int64_t k = 0; k < count; ++k) {
    check->numbers[k] = check->wholes[check->views[k]].mean;
  }
  const double median = cone_quantile(check->numbers, count, 0.5);
  for (int64_t k = 0; k < count; ++k) {
    cone_digest *view = &check->wholes[check->views[k]];
    check->typical = k == 0 || view->mean == median ? *view : check->typical;
    view->is_taken = 0; /* which keeps the views that are judged evenly spread */
  }
  return CONE_OK;
}

cone_status cone_view_check_open(cone_view_check *check, const cone_geometry *geometry,
                                 const cone_detector *detector, const cone_source *source,
                                 const cone_fdk_settings *settings, cone_error *error) {
  *check = (cone_view_check){.settings = *settings};
  cone_view_pass *pass = &check->pass;
  const cone_view_pass_settings pass_settings = cone_pass_settings_of(settings);
  CONE_TRY(cone_view_pass_open(pass, geometry, detector, source, &pass_settings, error));
  CONE_TRY(cone_corrections_copy_in(settings->corrections, &check->corrections, error));
  const int64_t count = check->view_count = cone_geometry_view_count(geometry);
  if (!(check->wholes = cone_view_pass_allocate(pass, 2 * count, sizeof(cone_digest), error)) ||
      !(check->margins = cone_view_pass_allocate(pass, count, sizeof(cone_margins), error)) ||
      !(check->faults = cone_view_pass_allocate(pass, count, 1, error)) ||
      !(check->views = cone_view_pass_allocate(pass, count, sizeof(int64_t), error)) ||
      !(check->numbers = cone_view_pass_allocate(pass, 3 * count, sizeof(float), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  check->bands = check->wholes + count;
  return find_typical_view(check, error);
}

/* Half-fan weights take the rays that pass the near end from the opposite views. */
static int find_near_end(const cone_view_check *check, const cone_geometry *geometry) {
  const cone_detector_pose *setup = &check->pass.setup;
  cone_orbit orbit;
  double m[12];
  if (!check->settings.displaced_detector ||
      cone_geometry_get_orbit(geometry, &setup->detector, &orbit, NULL) != CONE_OK ||
      2 * CONE_PI - orbit.arc >= check->settings.short_scan_gap ||
      cone_geometry_get_matrix(geometry, 0, &setup->detector, m, NULL) != CONE_OK) {
    return -1;
  }
  const double *x = orbit.isocentre, *row = m + (ptrdiff_t)4 * setup->across;
  const double place = (row[0] * x[0] + row[1] * x[1] + row[2] * x[2] + row[3]) /
                       (m[8] * x[0] + m[9] * x[1] + m[10] * x[2] + m[11]);
  const double offset = (place + 0.5) / (double)check->pass.columns - 0.5;
  return fabs(offset) > LEAST_OFFSET ? offset > 0 : -1;
}

static int64_t list_taken(cone_view_check *check, const cone_digest *digests) {
  int64_t count = 0;
  for (int64_t view = 0; view < check->view_count; ++view) {
    if (digests[view].is_taken) {
      check->views[count++] = view;
    }
  }
  return count;
}

cone_status cone_view_check_finish(cone_view_check *check, const cone_geometry *geometry,
                                   const cone_logger *logger, cone_error *error) {
  const int64_t all = check->view_count, rows = check->pass.rows;
  if (rows <= BAND_ROWS || list_taken(check, check->wholes) < cone_min(all, MOST_WHOLE_VIEWS)) {
    const int64_t unread = list_unread(check, rows <= BAND_ROWS ? all : MOST_WHOLE_VIEWS);
    CONE_TRY(read_views(check, unread, rows, error));
  }
  cone_content content = {.count = list_taken(check, check->wholes),
                          .views = check->views,
                          .digests = check->wholes,
                          .margins = check->margins,
                          .faults = check->faults,
                          .shifts = check->numbers,
                          .work = check->numbers + all,
                          .angles = check->numbers + 2 * all,
                          .geometry = geometry,
                          .setup = check->pass.setup,
                          .mended = check->mended,
                          .settings = &check->settings,
                          .corrections = &check->corrections,
                          .leans = check->pass.setup.leans,
                          .near_end = find_near_end(check, geometry)};
  content.setup.geometry = geometry;
  for (int64_t place = 0; place < content.count; ++place) {
    check->margins[place] = check->margins[check->views[place]];
  }
  /* Along a helix the object comes and goes, so no view can be judged by the others. */
  if (check->pass.setup.is_helical) {
    if (check->pass.columns >= LEAST_COLUMNS) {
      cone_find_shifts(&content);
      cone_check_margins(&content, logger);
    }
    return CONE_OK;
  }
  cone_find_faulty_views(&content);
  if (check->pass.columns >= LEAST_COLUMNS) {
    cone_check_steps(&content, logger);
    cone_check_margins(&content, logger);
    cone_check_consistency(&content, logger);
  }
  if (content.count == all) {
    return CONE_OK;
  }
  for (int64_t view = 0; view < all; ++view) {
    check->views[view] = view;
  }
  CONE_TRY(read_views(check, all, BAND_ROWS, error));
  content.count = all;
  content.digests = check->bands;
  content.margins = NULL;
  cone_find_faulty_views(&content);
  return CONE_OK;
}

void cone_view_check_close(cone_view_check *check) {
  cone_view_pass_close(&check->pass);
}
