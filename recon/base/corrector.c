#include "recon/base/corrector.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/correct.h"
#include "hal/cpu/rows.h"
#include "hal/os/memory.h"

enum { FARTHEST_REPAIR = 64, MOST_FLATS = 4096 };

static const cone_corrections defaults = {.struct_size = sizeof defaults, .open_beam = 65535};

void cone_default_corrections_sized(cone_corrections *corrections, size_t size) {
  if (corrections && size >= sizeof size) {
    cone_hal_copy_out(corrections, size, &defaults, sizeof defaults);
    corrections->struct_size = size;
  }
}

cone_status cone_corrections_copy_in(const cone_corrections *given, cone_corrections *corrections,
                                     cone_error *error) {
  *corrections = defaults;
  return cone_hal_copy_in(corrections, sizeof *corrections, given ? given : &defaults,
                          CONE_SIZE_THROUGH(cone_corrections, polynomial_terms), "cone_corrections",
                          error);
}

static int in_range(double value) {
  return fabs(value) <= HAL_LARGEST_PIXEL;
}

static cone_status check_levels(const cone_corrections *c, int64_t view_count, cone_error *error) {
  if (!in_range(c->dark_level)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the dark level is %g", c->dark_level);
  }
  if (c->flats && (c->flat_count < 1 || c->flat_count > MOST_FLATS)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "there are %" PRId64 " flats; there must be 1 to %d", c->flat_count,
                          MOST_FLATS);
  }
  if (c->flats && c->flat_count > 1 && !c->flat_positions) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "several flats need flat_positions");
  }
  if (c->flats && c->open_beams && !(c->open_beam > 0 && in_range(c->open_beam))) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the open-beam level of the flats is %g; it must be positive",
                          c->open_beam);
  }
  const double least = c->flats || c->dark ? 0 : c->dark_level;
  for (int64_t view = 0; view < view_count; ++view) {
    const double level = c->open_beams ? c->open_beams[view] : c->open_beam;
    if ((c->open_beams || !c->flats) && !(level > least && in_range(level))) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "the open-beam level of view %" PRId64
                            " is %g; it must be above the dark level, %g",
                            view, level, least);
    }
    const double position = c->flats && c->flat_positions ? c->flat_positions[view] : 0;
    if (c->flats && !(position >= 0 && position < (double)c->flat_count)) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "view %" PRId64 " lies at flat %g, but there are %" PRId64 " flats",
                            view, position, c->flat_count);
    }
  }
  return CONE_OK;
}

static cone_status check(const cone_corrections *c, int64_t pixels, int64_t view_count,
                         cone_error *error) {
  if (!(c->outlier_threshold >= 0 && in_range(c->outlier_threshold))) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the outlier threshold is %g; it must be 0 or positive",
                          c->outlier_threshold);
  }
  if (c->polynomial_terms < 0 || c->polynomial_terms > CONE_MAX_POLYNOMIAL_TERMS ||
      (c->polynomial_terms && !c->polynomial)) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "the polynomial is NULL or has %" PRId64 " terms; the limit is %d",
                          c->polynomial_terms, CONE_MAX_POLYNOMIAL_TERMS);
  }
  for (int64_t k = 0; k < c->polynomial_terms; ++k) {
    if (!in_range(c->polynomial[k])) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT,
                            "term %" PRId64 " of the polynomial is %g", k, c->polynomial[k]);
    }
  }
  for (int64_t pixel = 0; c->rings && pixel < pixels; ++pixel) {
    if (!in_range(c->rings[pixel])) {
      return cone_error_set(error, CONE_INVALID_ARGUMENT, "pixel %" PRId64 " of the ring map is %g",
                            pixel, c->rings[pixel]);
    }
  }
  return c->logarithm ? check_levels(c, view_count, error) : CONE_OK;
}

static void *take(cone_corrector *corrector, int64_t bytes, cone_error *error) {
  corrector->bytes += bytes;
  return cone_hal_allocate_zeros(&corrector->allocator, (size_t)bytes, error);
}

/* Where pixel (i, j) of the corrector lies in one of the caller's images. */
static int64_t stored_at(const cone_corrector *corrector, int64_t i, int64_t j) {
  return corrector->turned ? i * corrector->hal.rows + j : j * corrector->hal.columns + i;
}

static cone_status copy_images(cone_corrector *corrector, const float *images, int64_t count,
                               const float **copy, cone_error *error) {
  if (!images) {
    return CONE_OK;
  }
  const int64_t pixels = (int64_t)corrector->hal.columns * corrector->hal.rows;
  float *to = take(corrector, count * pixels * (int64_t)sizeof *to, error);
  if (!to) {
    return CONE_OUT_OF_MEMORY;
  }
  *copy = to;
  for (int64_t image = 0; image < count; ++image) {
    for (int64_t j = 0; j < corrector->hal.rows; ++j) {
      for (int64_t i = 0; i < corrector->hal.columns; ++i) {
        *to++ = images[image * pixels + stored_at(corrector, i, j)];
      }
    }
  }
  return CONE_OK;
}

/* Steps of (right, down) to the nearest good pixel, or 0 if there is none within reach. */
static uint8_t steps_to_good(const cone_corrector *corrector, const uint8_t *defects, int64_t i,
                             int64_t j, int right, int down) {
  for (int steps = 1; steps <= FARTHEST_REPAIR; ++steps) {
    i += right;
    j += down;
    if (i < 0 || j < 0 || i >= corrector->hal.columns || j >= corrector->hal.rows) {
      return 0;
    }
    if (!defects[stored_at(corrector, i, j)]) {
      return (uint8_t)steps;
    }
  }
  return 0;
}

/* A missing side counts as further than any that was found. */
static int span(hal_repair repair) {
  const int missing = 2 * FARTHEST_REPAIR;
  return (repair.before ? repair.before : missing) + (repair.after ? repair.after : missing);
}

static cone_status plan_repairs(cone_corrector *corrector, const uint8_t *defects,
                                cone_error *error) {
  const int64_t pixels = (int64_t)corrector->hal.columns * corrector->hal.rows;
  hal_repair *repair = take(corrector, pixels * (int64_t)sizeof *repair, error);
  if (!repair) {
    return CONE_OUT_OF_MEMORY;
  }
  corrector->hal.repairs = repair;
  for (int64_t j = 0; j < corrector->hal.rows; ++j) {
    for (int64_t i = 0; i < corrector->hal.columns; ++i, ++repair) {
      if (!defects[stored_at(corrector, i, j)]) {
        continue;
      }
      const hal_repair across = {1, 0, steps_to_good(corrector, defects, i, j, -1, 0),
                                 steps_to_good(corrector, defects, i, j, 1, 0)};
      const hal_repair along = {1, 1, steps_to_good(corrector, defects, i, j, 0, -1),
                                steps_to_good(corrector, defects, i, j, 0, 1)};
      *repair = span(along) < span(across) ? along : across;
      if (repair->vertical) {
        corrector->halo = (int32_t)cone_max(corrector->halo, cone_max(along.before, along.after));
      }
    }
  }
  return CONE_OK;
}

static float level_of(const cone_corrector *corrector, double open_beam) {
  return (float)(corrector->hal.flats ? open_beam / corrector->open_beam : open_beam);
}

static cone_status copy_levels(cone_corrector *corrector, const cone_corrections *c,
                               int64_t view_count, cone_error *error) {
  corrector->hal.logarithm = 1;
  corrector->hal.dark_level = (float)c->dark_level;
  corrector->hal.flat_count = c->flats ? (int32_t)c->flat_count : 0;
  corrector->open_beam = c->open_beam;
  CONE_TRY(copy_images(corrector, c->dark, 1, &corrector->hal.dark, error));
  CONE_TRY(copy_images(corrector, c->flats, c->flat_count, &corrector->hal.flats, error));
  corrector->levels = take(corrector, 2 * view_count * (int64_t)sizeof(float), error);
  if (!corrector->levels) {
    return CONE_OUT_OF_MEMORY;
  }
  corrector->flat_positions = corrector->levels + view_count;
  const float usual = c->flats ? 1.0F : (float)c->open_beam;
  for (int64_t view = 0; view < view_count; ++view) {
    corrector->levels[view] = c->open_beams ? level_of(corrector, c->open_beams[view]) : usual;
    if (c->flats && c->flat_positions) {
      corrector->flat_positions[view] = (float)c->flat_positions[view];
    }
  }
  return CONE_OK;
}

cone_status cone_corrector_open(cone_corrector *corrector, const cone_corrections *corrections,
                                const cone_detector *detector, int64_t view_count, int turned,
                                const cone_allocator *allocator, cone_error *error) {
  *corrector = (cone_corrector){.hal.columns = (int32_t)detector->size[turned ? 1 : 0],
                                .hal.rows = (int32_t)detector->size[turned ? 0 : 1],
                                .turned = turned};
  if (allocator) {
    corrector->allocator = *allocator;
  }
  cone_corrections copy;
  CONE_TRY(cone_corrections_copy_in(corrections, &copy, error));
  const cone_corrections *c = &copy;
  CONE_TRY(check(c, detector->size[0] * detector->size[1], view_count, error));
  if (c->logarithm) {
    CONE_TRY(copy_levels(corrector, c, view_count, error));
  }
  if (c->defects) {
    CONE_TRY(plan_repairs(corrector, c->defects, error));
  }
  corrector->hal.outlier_threshold = (float)c->outlier_threshold;
  corrector->halo += c->outlier_threshold > 0;
  corrector->hal.polynomial_terms = (int32_t)c->polynomial_terms;
  for (int64_t k = 0; k < c->polynomial_terms; ++k) {
    corrector->hal.polynomial[k] = (float)c->polynomial[k];
  }
  return copy_images(corrector, c->rings, 1, &corrector->hal.rings, error);
}

void cone_corrector_close(cone_corrector *corrector) {
  cone_hal_release(&corrector->allocator, (void *)corrector->hal.dark);
  cone_hal_release(&corrector->allocator, (void *)corrector->hal.flats);
  cone_hal_release(&corrector->allocator, (void *)corrector->hal.repairs);
  cone_hal_release(&corrector->allocator, (void *)corrector->hal.rings);
  cone_hal_release(&corrector->allocator, corrector->levels);
  memset(corrector, 0, sizeof *corrector);
}

void cone_corrector_describe(const cone_corrector *corrector, int64_t index, double measured,
                             hal_view *view) {
  if (corrector->hal.logarithm) {
    view->open_beam = measured > 0 ? level_of(corrector, measured) : corrector->levels[index];
    view->flat_position = corrector->flat_positions[index];
  }
}

hal_range cone_rows_near(hal_range rows, int32_t offset, int32_t extra, int32_t count) {
  const int64_t low = cone_min(cone_max(rows.first - offset, 0), count - 1);
  const int64_t high = cone_min(cone_max(rows.first + rows.count - 1 - offset, 0), count - 1);
  const int64_t first = cone_max(low - extra, 0), last = cone_min(high + extra, count - 1);
  return (hal_range){(int32_t)first, (int32_t)(last - first + 1)};
}

hal_range cone_corrector_widen(const cone_corrector *corrector, hal_range rows, int32_t extra) {
  const int64_t first = cone_max(rows.first - extra, 0);
  const int64_t end = cone_min(rows.first + rows.count + extra, corrector->hal.rows);
  return (hal_range){(int32_t)first, (int32_t)(end - first)};
}

cone_region cone_corrector_region(const cone_corrector *corrector, int64_t view, hal_range rows) {
  const int64_t columns = corrector->hal.columns;
  return corrector->turned ? (cone_region){{rows.first, 0, view}, {rows.count, columns, 1}}
                           : (cone_region){{0, rows.first, view}, {columns, rows.count, 1}};
}

hal_raw cone_corrector_packed(const cone_corrector *corrector, const void *data,
                              cone_pixel_type type, hal_range rows) {
  const int64_t columns = corrector->hal.columns;
  return (hal_raw){.data = data,
                   .stride = {corrector->turned ? rows.count : 1, corrector->turned ? 1 : columns,
                              columns * rows.count},
                   .type = type,
                   .rows = rows};
}

hal_counts cone_corrector_apply(const cone_corrector *corrector, const hal_raw *raw, int64_t view,
                                hal_range rows, float *line_integrals) {
  hal_view described = {0};
  cone_corrector_describe(corrector, view, 0, &described);
  const hal_frame frame = {&corrector->hal, raw, &described, 0};
  return cone_hal_cpu_correct_rows(&frame, rows, line_integrals);
}

cone_status cone_corrector_read(const cone_corrector *corrector, const cone_source *source,
                                int64_t view, hal_range rows, void *scratch, float *line_integrals,
                                cone_error *error) {
  const hal_range read = cone_corrector_widen(corrector, rows, corrector->halo);
  const cone_region region = cone_corrector_region(corrector, view, read);
  CONE_TRY(source->read(source->user, &region, scratch, error));
  const hal_raw raw = cone_corrector_packed(corrector, scratch, source->type, read);
  cone_corrector_apply(corrector, &raw, view, rows, line_integrals);
  return CONE_OK;
}
